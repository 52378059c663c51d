from tests.helpers import column, numbers


class Draw:
    def __init__(self, into: str = "drawn") -> None:
        self.into = into

    def __call__(self, sample, rng):
        return {**sample, self.into: rng.random()}


def drawn(name="draw", epoch=0, others=None, **options):
    loader = numbers(
        20, transforms={**(others or {}), name: {"_target_": f"{__name__}.Draw"}}, **options
    )
    loader.set_epoch(epoch)
    batches = list(loader)
    return sorted(zip(column(batches, "value"), column(batches, "drawn"), strict=True))


def test_randomness_depends_on_seed_epoch_sample_repeat_and_name_alone():
    usual = drawn()
    other = {"other": {"_target_": f"{__name__}.Draw", "into": "other"}}
    assert usual == drawn(batch_size=3, shuffle=True) == drawn(others=other)
    padded = drawn(batch_size=60, sharding={"tail": "pad"})
    assert set(usual) < set(padded)
    everything = padded + drawn(seed=1) + drawn(epoch=1) + drawn(name="x")
    assert len({number for _, number in everything}) == 120
