"""The `cache` step: stores what the transforms before it make of each sample."""
