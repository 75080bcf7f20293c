"""Reading single columns and plain tables. Formulas and the schema build on these."""
