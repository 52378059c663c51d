import errno
import os

import pytest

from pipelines.fetcher import disk_cache
from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.objects import Object
from pipelines.storage.settings import StorageSettings

MB = 10**6


@pytest.fixture
def new_cache(tmp_path):
    settings = StorageSettings(cache_gb=0.0025).for_fetcher(tmp_path, "data")
    return lambda: DiskCache(settings, pytest.fail)


def whole(name):
    return Object(f"s3://bucket/{name}", MB, 1), 0, MB


def stored(cache, name):
    (claim,) = cache.claim([whole(name)])
    assert cache.write(claim.own[0], [bytes(MB)])
    return claim.own[0]


def test_an_entry_stays_until_all_who_hold_it_have_released_it(new_cache):
    first, second = new_cache(), new_cache()
    entry, _ = stored(first, "a"), stored(second, "b")
    second.release(second.find(*whole("a")))
    assert second.claim([whole("c")]) == [None]
    first.release([entry])
    stored(second, "c")
    assert not os.path.exists(first.path_of(entry))


def test_a_claim_that_was_not_booked_cannot_be_written(new_cache, monkeypatch):
    cache, create, drafts = new_cache(), os.open, []

    def fails_at_the_second_draft(path, *arguments, **options):
        drafts.extend([path] * str(path).endswith(".partial"))
        if len(drafts) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", fails_at_the_second_draft)
        claim, _ = cache.claim([whole("a"), whole("b")])
    assert not cache.write(claim.own[0], [bytes(MB)])


def test_what_was_written_just_before_the_machine_went_down_is_dropped(new_cache, monkeypatch):
    cache = new_cache()
    old, recent = stored(cache, "a"), stored(cache, "b")
    cache.close()
    os.utime(cache.path_of(old), (1, 1))
    monkeypatch.setattr(disk_cache, "_boot", lambda: "the next boot")
    new_cache()
    assert [os.path.exists(cache.path_of(entry)) for entry in (old, recent)] == [True, False]
