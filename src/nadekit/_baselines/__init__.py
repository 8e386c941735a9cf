"""The models that NADE is compared with. All of them take complete binary data."""
