"""The `cache` step: stores what the steps before it make of each sample."""
