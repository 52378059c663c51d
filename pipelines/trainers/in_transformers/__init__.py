"""The parts of `transformers.py`."""
