"""Results as a Markdown table and as a chart."""

from pathlib import Path

from benchmarks.harness import LIMIT, OURS, Result, spread


def table(results: list[Result]) -> str:
    lines = ["| Job | Contender | Median (range) | Pipelines' speed over it |", "|---|---|--:|--:|"]
    for result in results:
        for name, rates in result.rates.items():
            job = result.job if name == OURS else ""
            setting = f" ({result.settings[name]})" if result.settings[name] else ""
            ratio = (
                ""
                if name == OURS
                else "{:.2f} x ({:.2f}-{:.2f})".format(*spread(result.ratios(name)))
            )
            lines.append(f"| {job} | {name}{setting} | {_figure(rates, result.unit)} | {ratio} |")
        if result.remark:
            lines.append(f"| | {result.remark} | | |")
    return "\n".join(lines)


def _figure(rates: list[float], unit: str) -> str:
    if unit == "s":
        return "{:.2f} s ({:.2f}-{:.2f})".format(*spread([1 / rate for rate in rates]))
    return "{:,.0f}/s ({:,.0f}-{:,.0f})".format(*spread(rates))


def chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    bars = [
        (f"{result.job}  |  {name}", *spread(result.ratios(name)))
        for result in results
        for name in result.rates
        if name not in (OURS, LIMIT, "best fixed choice")
    ]
    labels, medians, lows, highs = zip(*bars, strict=True)
    figure = Figure((9, 0.3 * len(bars) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b6cb0" if median >= 1 else "#c05621" for median in medians]
    axes.barh(labels, [median - 1 for median in medians], 0.6, left=1, color=colours)
    axes.hlines(labels, lows, highs, color="black", linewidth=1)
    for row, (median, high) in enumerate(zip(medians, highs, strict=True)):
        axes.text(max(high, 1) * 1.05, row, f"{median:.1f} x", verticalalignment="center")
    axes.set(xscale="log", xlim=(min(0.9, *lows), max(highs) * 1.6), ylim=(len(bars) - 0.5, -0.5))
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < max(highs) * 1.6]
    axes.set_xticks(ticks, [f"{tick} x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("Pipelines' speed over the peer's: median and range")
    axes.axvline(1, color="black", linewidth=1)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    figure.savefig(path, dpi=110)
