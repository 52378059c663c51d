"""Transforms that change a picture's colours, and RandAugment, which also warps it."""
