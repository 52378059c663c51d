from pathlib import Path

import h5py

import pipelines

with h5py.File("rows.h5", "w") as file:
    file.create_dataset("x", data=[[1, 2], [3, 4], [5, 6]], compression="gzip")
Path("job.yaml").write_text("""
source: {type: hdf5, path: rows.h5}
loader: {batch_size: 2, workers: 1, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    rows = [batch["x"].tolist() for batch in loader]
assert rows == [[[1, 2], [3, 4]], [[5, 6]]], rows
