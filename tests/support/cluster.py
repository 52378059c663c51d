"""Fixtures for loaders whose workers are Ray actors."""
