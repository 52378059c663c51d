"""What each source of a mix will come to, for `inspect` and for a notice."""

from typing import Any, NamedTuple

import numpy as np

from pipelines.assembly.mixing import by_source
from pipelines.core.context import Context
from pipelines.core.errors import listed
from pipelines.core.protocols import Indices
from pipelines.plan.mixture import Mixture
from pipelines.sources.mix import Mix


class SourceShare(NamedTuple):
    name: str
    samples: int
    tokens: int | None
    """Known where lengths were measured, and for windows."""
    share: float
    """Of the draws."""
    token_share: float | None
    passes: float
    """In an epoch."""


class StageShares(NamedTuple):
    at: int
    sources: list[SourceShare]


def shares_of(
    mix: Mix, samples: Mixture, drawn: Mixture, lengths: Indices | None
) -> list[StageShares]:
    """`drawn` is the mixture of rows if there is one, and else `samples` again."""
    counts, tokens = list(map(len, samples.groups)), _tokens(mix, samples, lengths)
    draws = np.maximum(list(map(len, drawn.groups)), 1)
    unknown: list[Any] = [None] * len(counts)
    stages = []
    for at, weights in drawn.schedule.stages:
        shares = np.array(weights, float) / sum(weights)
        of_tokens = unknown
        if tokens and (expected := shares * tokens / draws).any():
            of_tokens = (expected / expected.sum()).tolist()
        passes = (shares * len(drawn) / draws).tolist()
        columns = mix.names, counts, tokens or unknown, shares.tolist(), of_tokens
        stages.append(StageShares(at, list(map(SourceShare, *columns, passes))))
    return stages


def tell_of_token_shares(stage: StageShares, context: Context) -> None:
    shares = [
        f"{each.name} {percent(each.token_share or 0)}" for each in stage.sources if each.share
    ]
    if len(shares) > 1:
        context.doubt(
            f"The mix draws samples, whose lengths differ, so its shares of the tokens will be: "
            f"{listed(shares)}.\nSet source.by=tokens for weights that count tokens, or "
            "source.by=samples if this is meant."
        )


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _tokens(mix: Mix, samples: Mixture, lengths: Indices | None) -> list[int] | None:
    if lengths is not None:
        return [int(own[own > 0].sum()) for own in by_source(samples, lengths)]
    pairs = zip(mix.parts, samples.groups, strict=True)
    known = [p.windows.length * len(g) for p, g in pairs if p.windows and "tokens" in p.facts]
    return known if len(known) == len(mix.parts) else None
