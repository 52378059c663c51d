"""Feeds give the loader its steps: from the plan of a source, or from a stream."""
