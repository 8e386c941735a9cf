"""Files to typed tables, and tables to files."""
