"""Turns each section of a config into its part of a loader. `build.py` puts them together."""
