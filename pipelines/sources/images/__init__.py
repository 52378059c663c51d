"""Pictures, with labels and masks."""
