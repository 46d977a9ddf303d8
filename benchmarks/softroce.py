"""Bandwidth on kernel verbs in the Soft-RoCE guest, and the simulator's link model against it."""

import json

from bed import SOURCE, Bed, Figures, environment, run
from tables import number, table
from targets import Targets

LINKS = {
    "softroce-plain": "Not shaped",
    "softroce-50": "50 Mbit/s",
    "softroce-40+10": "Fused 40 + 10 Mbit/s",
}
FUSED_MBPS = 5.3


def measure(bed: Bed, plugin: str) -> dict[str, Figures]:
    settings = [
        f"RW_SRCDIR={SOURCE}",
        f"RW_BUILDDIR={bed.build}",
        f"RW_NCCL_LIB={plugin.partition(':')[2]}",
    ]
    report = json.loads(
        run([str(SOURCE / "tests/softroce/bandwidth"), "--json"], environment(settings))
    )
    return {row["link"]: row for row in report["rows"]}


def judge(targets: Targets, link: str, row: Figures) -> None:
    name, ratio = f"{LINKS[link]}, beside {row['peer']}", row["ratio"]
    if link == "softroce-40+10":
        targets.at_least(f"{name}: MB/s", row["railweave_MBps"]["median"], FUSED_MBPS)
    else:
        targets.require(
            ratio["highest"] >= 1 or ratio["median"] >= 0.99,
            f"{name}: slower in every turn, with a median of {ratio['median']:.2f}x",
        )


def line(link: str, rows: dict[str, Figures]) -> list[str | float]:
    row, simulated = rows[link], rows.get(link.replace("softroce", "simulated"))
    sides = ("railweave_MBps", "peer_MBps")
    return [
        LINKS[link],
        row["peer"].removesuffix(" IB"),
        *(row[side]["median"] for side in sides),
        "{median:.2f}x ({lowest:.2f} to {highest:.2f})".format(**row["ratio"]),
        ", ".join(number(simulated[side]["median"]) for side in sides) if simulated else "",
    ]


def bandwidth(bed: Bed, targets: Targets) -> str:
    results = [measure(bed, plugin) for plugin in bed.plugins[1:]]
    for rows in results:
        for link in LINKS:
            judge(targets, link, rows[link])
    headings = [
        "Soft-RoCE link",
        "Peer",
        "Railweave, MB/s",
        "Peer, MB/s",
        "Ratio",
        "Both, simulated",
    ]
    return table(headings, [line(link, rows) for link in LINKS for rows in results])
