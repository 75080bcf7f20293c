"""A folder or file for each R package: its arguments, fields, printouts and own growers."""
