"""Looks into a pipeline: what its data holds, what is wrong with it, and where its time goes."""
