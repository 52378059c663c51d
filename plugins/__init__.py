"""Formats written against the public API alone, as anyone else would write them."""
