"""Find the wrong cells of a table, and repair them."""
