"""Markdown tables of figures."""

from collections.abc import Sequence

from bed import Figures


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
