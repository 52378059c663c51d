"""The parts of `lightning.py`, and what keeps any loader exact under `fit`."""
