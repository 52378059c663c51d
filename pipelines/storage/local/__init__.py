"""The store for local and mounted files."""
