"""The figures of README.md, from the same runs as those of docs/contributing/benchmarks.md."""

import textwrap

import pinned
from bed import OURS, Bed
from instructions import count
from rows import ROWS, Row
from tables import number
from targets import Targets

PAGE_WIDTH = 112
TYPICAL_ROW = "512 KiB"


def summary(bed: Bed, _: Targets) -> str:
    peer = bed.peers[0]

    def ratio(row: Row) -> float:
        return count(bed, OURS, row).instructions / count(bed, peer, row).instructions

    typical = next(row for row in ROWS if row.name == TYPICAL_ROW)
    ours, theirs = (max(pinned.kib(bed, it, link) for link in pinned.LINKS) for it in (OURS, peer))
    text = (
        f"On an emulated ConnectX-7, a {typical.name} message takes {ratio(typical):.2f}x the CPU instructions "
        f"of {count(bed, peer, typical).transport}, driver included. "
        f"The worst of {len(ROWS)} kinds of traffic takes {max(map(ratio, ROWS)):.2f}x. "
        f"A connection pins {ours:.0f} KiB, and NCCL's {number(theirs)} KiB."
    )
    return textwrap.fill(text, PAGE_WIDTH)
