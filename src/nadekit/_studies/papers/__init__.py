"""The papers' experiments and their published figures."""
