"""All bytes come through a `Store`. Sources see file numbers and offsets, never a handle."""
