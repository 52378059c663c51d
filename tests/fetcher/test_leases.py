from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.leases import Leases
from pipelines.fetcher.objects import GroupWish, Object
from pipelines.storage.settings import StorageSettings


def test_a_row_group_that_is_seldom_used_is_held_until_much_else_has_been_decoded(tmp_path):
    settings = StorageSettings(cache_gb=0.008).for_fetcher(tmp_path, "data")
    leases = Leases(cache := DiskCache(settings, print), print)

    def decode(name, size):
        leases.lease([GroupWish(name, 1, [0])], 256)
        leases.keep_piece(name, 0, bytes(size))

    def survives_a_full_cache(name):
        for _ in range(100):
            leases.lease([GroupWish("other", 1, [])], 256)
        pieces = [(Object("s3://b/k", 10**9, 1), n << 16, (n + 1) << 16) for n in range(200)]
        cache.give_up(list(filter(None, cache.claim(pieces))))
        return leases.lease([GroupWish(name, 1, [0])], 256).places != [None]

    decode("seldom", 200_000)
    decode("next", 500_000)
    assert survives_a_full_cache("seldom")
    decode("large", 1_100_000)
    assert not survives_a_full_cache("seldom")
