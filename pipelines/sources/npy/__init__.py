"""NumPy array files."""
