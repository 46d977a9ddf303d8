"""The pictures of docs/performance.md."""

# mypy: disable-error-code="import-not-found, import-untyped"

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

import speed
from bed import Bed
from tables import names, size_name

KINDS = speed.KINDS[:6]
STYLES = (("#0072b2", "o", "-"), ("#d55e00", "s", "--"), ("#555555", "x", ":"))
QUANTITIES = {"gbps": ("bandwidth", "Gbit/s"), "latency_us": ("latency", "microseconds, one way")}


def draw(bed: Bed, field: str, path: Path) -> None:
    quantity, unit = QUANTITIES[field]
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    for index, kind in enumerate(KINDS):
        axes = figure.add_subplot(
            2, 3, index + 1, title=kind, xscale="log", ylabel="" if index % 3 else unit
        )
        results = speed.replay(bed, kind)
        sizes = [row["size"] for row in results[0]["rows"]]
        for result, name, (colour, marker, line) in zip(
            results, names(results), STYLES, strict=False
        ):
            values = [row[field] for row in result["rows"]]
            axes.plot(
                sizes,
                values,
                color=colour,
                marker=marker,
                linestyle=line,
                fillstyle="none",
                label=name,
            )
        axes.set_xticks(sizes[::-1][::2])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: size_name(int(size))))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(f"Simulated 400G link, not hardware: {quantity} by message size")

    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "railweave"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_all(bed: Bed, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for field, (quantity, _) in QUANTITIES.items():
        draw(bed, field, folder / f"replay-{quantity}.svg")
