"""Turns each section of a config into its part of a loader. `pipeline.py` puts them together."""
