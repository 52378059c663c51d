import pytest

from tests.helpers import column, numbers


class Append:
    def __init__(self, digit: int) -> None:
        self.digit = digit

    def __call__(self, sample, rng):
        return {"value": sample["value"] * 10 + self.digit}


@pytest.mark.parametrize(("split", "expected"), [("train", 4312), ("val", 4315)])
def test_before_only_and_null_decide_what_runs(split, expected):
    def append(digit, **placing):
        return {"_target_": f"{__name__}.Append", "digit": digit, **placing}

    chain = {
        "one": append(1),
        "gone": None,
        "two": append(2, only="train"),
        "four": append(4, before="three"),
        "three": append(3, before="one"),
        "five": append(5, only="eval"),
    }
    assert column(numbers(1, transforms=chain, split=split), "value") == [expected]
