"""The names that data sets give their splits."""

SPELLINGS = (
    ("train", "training"),
    ("val", "valid", "validation", "dev", "eval"),
    ("test", "testing"),
)


def is_split(name: str) -> bool:
    return any(name.lower() in group for group in SPELLINGS)


def spellings_of(split: str) -> tuple[str, ...]:
    return next((group for group in SPELLINGS if split.lower() in group), (split.lower(),))
