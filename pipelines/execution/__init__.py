"""Turns the steps of a plan into batches, in order: inline, on threads or in processes."""
