"""Single columns and plain tables, which formulas and the schema build on."""
