"""Makes sources and streams of the objects that people already have."""
