"""The cache folder: files that are costly to make and safe to lose."""
