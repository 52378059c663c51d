"""Finds components by name, and makes them from the options in a config."""
