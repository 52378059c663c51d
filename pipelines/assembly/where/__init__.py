"""`subset.where`: which samples a condition keeps."""
