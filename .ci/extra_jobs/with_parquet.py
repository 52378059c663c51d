from pathlib import Path

import pyarrow
import pyarrow.parquet

import pipelines

table = pyarrow.table({"x": [[1, 2], [3, 4], [5, 6]], "text": ["a", "b", "c"]})
pyarrow.parquet.write_table(table, "rows.parquet", row_group_size=2)
Path("job.yaml").write_text("""
source: {type: parquet, path: rows.parquet}
loader: {batch_size: 2, workers: 1, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    rows = [(batch["x"].tolist(), batch["text"]) for batch in loader]
assert rows == [([[1, 2], [3, 4]], ["a", "b"]), ([[5, 6]], ["c"])], rows
