"""Rules and conditions on a table's rows: parsing, evaluating and finding them."""
