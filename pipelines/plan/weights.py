"""Weights as whole numbers. Saved states rely on these values never changing."""

import math
from collections.abc import Sequence
from fractions import Fraction

_FINEST_SHARE = 1 << 24


def weights_by_size(sizes: list[int], temperature: float | None) -> list[int]:
    """A temperature above 1 favours the smaller groups."""
    if temperature is None or temperature == 1:
        return sizes
    shares = ((size / max(sizes)) ** (1 / temperature) for size in sizes)
    # Rounded, so that another machine's last digit does not give another order.
    return whole_weights([share and max(1e-6, round(share, 6)) for share in shares])


def whole_weights(weights: Sequence[float | Fraction]) -> list[int]:
    """Whole numbers in the same proportions: exactly for weights such as 0.7 and 0.3."""
    exact = [Fraction(str(weight)) for weight in weights]
    scale = Fraction(math.lcm(*(each.denominator for each in exact)))
    scale = min(scale, Fraction(_FINEST_SHARE) / sum(exact))
    whole = [max(1, round(each * scale)) if each else 0 for each in exact]
    return [each // math.gcd(*whole) for each in whole]
