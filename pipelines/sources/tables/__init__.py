"""Delimited text: TSV and CSV."""
