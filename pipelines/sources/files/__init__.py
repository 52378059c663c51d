"""The `files` source: a sample for each set of partner files, with a path in each field."""
