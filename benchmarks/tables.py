"""Markdown tables of figures and the targets that they meet or miss."""

from collections.abc import Sequence

from bed import Figures

MISSED = "**missed**"


def number(value: float) -> str:
    """Three significant digits, or a whole number."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 0.001 else f"{value:.4f}".rstrip("0").rstrip(".")


def size_name(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size} B"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else MISSED}"


def names(results: Sequence[Figures]) -> list[str]:
    return [result["transport"].removesuffix(" IB") for result in results]


def table(headings: Sequence[str], rows: Sequence[Sequence[str | float]]) -> str:
    def line(cells: Sequence[str | float]) -> str:
        return (
            "| "
            + " | ".join(cell if isinstance(cell, str) else number(cell) for cell in cells)
            + " |"
        )

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def against_best(values: Sequence[float], limit: float) -> str:
    """Ours, the first, over the lowest of the others."""
    ratio = values[0] / min(values[1:])
    return verdict(f"{ratio:.2f}x; at most {limit:g}x", ratio <= limit)
