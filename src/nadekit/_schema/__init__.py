"""Each column's type, and how its cells are encoded."""
