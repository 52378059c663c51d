import gzip
import os

import pipelines
from tests.helpers import column, write


def test_machines_with_other_cache_folders_share_the_index_of_an_unpacked_file():
    path = write("a.jsonl.gz", gzip.compress(b"".join(b'{"n": %d}\n' % n for n in range(9))))
    config = {"source": {"type": "jsonl", "path": path}, "storage": {"index_dir": "shared"}}
    shared = []
    for cache in ("one", "other"):
        loader = pipelines.build(config, f"cache_dir={cache}", "loader.workers=0")
        assert column(loader, "n") == list(range(9))
        shared.append(sorted(os.listdir("shared")))
    assert shared[0] == shared[1] != []
