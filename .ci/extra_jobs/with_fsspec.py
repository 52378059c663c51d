import fsspec

import pipelines

fsspec.filesystem("memory").pipe("/rows/a.csv", b"n\n1\n2\n3\n")
config = {"source": {"type": "csv", "path": "memory://rows"}, "loader": {"progress": False}}
with pipelines.build(config) as loader:
    rows = [batch["n"] for batch in loader]
assert rows == [["1", "2", "3"]], rows
