"""The figures of README.md, from the same runs as those of docs/contributing/benchmarks.md."""

import textwrap

import pinned
from bed import DIRECT, OURS, Bed
from instructions import count
from rows import ROWS, Row
from tables import number, table
from targets import Targets

PAGE_WIDTH = 112


def summary(bed: Bed, _: Targets) -> str:
    peer = bed.peers[0]

    def ratio(plugin: str, row: Row) -> float:
        return count(bed, plugin, row).instructions / count(bed, peer, row).instructions

    def worst(plugin: str) -> str:
        row = max(ROWS, key=lambda row: ratio(plugin, row))
        return f'"{row.name}", at {ratio(plugin, row):.2f}x'

    lines: list[list[str | float]] = [
        [
            row.name,
            count(bed, peer, row).instructions,
            *(f"{ratio(plugin, row):.2f}x" for plugin in (OURS, DIRECT)),
        ]
        for row in ROWS
        if row.limits
    ]
    headings = ["Traffic", count(bed, peer, ROWS[0]).transport, "Railweave", "Railweave, direct"]
    ours, theirs = (max(pinned.kib(bed, it, link) for link in pinned.LINKS) for it in (OURS, peer))
    text = (
        f"Of the {len(ROWS)} kinds of traffic measured, the worst is {worst(OURS)}. "
        f"Direct, it is {worst(DIRECT)}. "
        f"Among many, a connection pins {ours:.0f} KiB, and NCCL's {number(theirs)} KiB."
    )
    return f"{table(headings, lines)}\n\n{textwrap.fill(text, PAGE_WIDTH)}"
