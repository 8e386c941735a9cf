"""Find a table's header and its data rows in a grid of text."""
