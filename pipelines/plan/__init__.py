"""Decides which sample numbers make up each batch. Arithmetic only: no files, no torch."""
