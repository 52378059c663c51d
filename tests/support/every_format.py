"""A small data set in each format that ships."""

import h5py
import numpy as np
import pandas
import webdataset

from tests.helpers import noise, write

FORMATS = {kind: f"a.{kind}" for kind in ("csv", "tsv", "jsonl", "parquet", "npy", "tar")}
FORMATS |= {"text": "a.txt", "hdf5": "a.h5"}


def write_every_format():
    frame = pandas.DataFrame({"n": range(60), "text": [f"row {n}" for n in range(60)]})
    frame.to_csv("a.csv", index=False)
    frame.to_csv("a.tsv", index=False, sep="\t")
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet", row_group_size=7)
    write("a.txt", "\n".join(frame["text"]))
    write("a.npy", np.arange(120).reshape(60, 2))
    with h5py.File("a.h5", "w") as file:
        file["n"] = np.arange(60)
    with webdataset.TarWriter("a.tar") as writer:
        for n in range(20):
            write(f"{n % 2}/{n}.png", noise(5, 5 + n, n))
            writer.write({"__key__": str(n), "png": noise(5, 5, n), "cls": n})
