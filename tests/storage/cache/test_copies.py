import gzip

import pytest

from pipelines import DataError
from pipelines.storage.cache import copies
from tests.helpers import column, write
from tests.support.loaders import table


def test_a_copy_is_made_again_when_it_or_its_original_changes(cache):
    for word in ("one", "two"):
        write("t.tsv.gz", gzip.compress(f"a\n{word}\n".encode()))
        assert column(table(), "a") == [word]
    (copy,) = [path for path in cache.glob("copies/*") if not path.suffix]
    copy.write_text("a\nbad\n")
    assert column(table(), "a") == ["two"]


def test_unpacking_stops_at_the_limit_and_before_the_disk_is_full(monkeypatch):
    write("t.tsv.gz", gzip.compress(b"a\n" * 10**6))
    with pytest.raises(DataError, match="max_unpacked_gb"):
        table(max_unpacked_gb=0.001)
    monkeypatch.setattr(copies, "KEPT_FREE_BYTES", 10**18)
    with pytest.raises(DataError, match=r"(?s)nearly full.*cache_dir"):
        table()
