"""The search for rules that hold in every row of a table, and that chance cannot explain."""
