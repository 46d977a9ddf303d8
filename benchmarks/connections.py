"""What connections cost, and what that comes to on a large job."""

import pinned
from bed import OURS, Bed, Experiment, Figures
from tables import names, number, table
from targets import Targets

ATTEMPTS = range(3)
OPENED = 1000
FLAT = 1.25
RANKS = 16384
RANKS_ON_A_HOST = 8


def opening(count: int, attempt: int = 0) -> Experiment:
    return Experiment("free-commands", f"connections --count {count}", attempt=attempt)


def fanout(bed: Bed) -> list[Figures]:
    return bed.compare(Experiment("fanout", f"fanout --count {OPENED}"))


def unit_costs(bed: Bed, targets: Targets) -> str:
    results, opened = bed.compare(opening(400)), fanout(bed)
    ours = results[0]
    seconds = [result["seconds"] for result in opened]
    more_descriptors = bed.measure(opening(1000))["descriptors_in_all"] - ours["descriptors_in_all"]

    targets.at_most("resident memory, in KiB,", ours["resident_kib"], 64)
    targets.at_most("the count of commands", ours["commands"], 9)
    targets.at_most("what 600 more connections add in descriptors", round(more_descriptors), 0)
    targets.at_most("the time to open, against NCCL's,", seconds[0] / min(seconds[1:]), 0.6)
    targets.at_most(
        "the sender's count of descriptors", opened[0]["descriptors"], 2 * opened[0]["peers"] - 1
    )

    rows = [
        [name, *(round(result[field], 2) for result in source)]
        for name, source, field in (
            ("Resident memory, KiB", results, "resident_kib"),
            ("Create, modify and register commands", results, "commands"),
            ("Queue pairs", results, "qps"),
            ("Descriptors", results, "descriptors"),
            (f"{OPENED:,} connections to 16 peers: seconds to open", opened, "seconds"),
            ("The same: commands at the sender", opened, "commands"),
            ("The same: descriptors at the sender", opened, "descriptors"),
        )
    ]
    return table(["For each connection, both ends", *names(results)], rows)


def flatness(bed: Bed, targets: Targets) -> str:
    counts = (100, 1000, 10000)
    rows: list[list[str | float]] = []
    for name, field in (
        ("CPU time to open, us", "cpu_us"),
        ("Resident memory, KiB", "resident_kib"),
    ):
        values = [
            min(bed.measure(opening(count, attempt), OURS)[field] for attempt in ATTEMPTS)
            for count in counts
        ]
        targets.at_most(f"{name}: its growth", max(values) / values[0], FLAT)
        rows.append([name, *values])
    return table(["For each connection, out of", *(f"{count:,}" for count in counts)], rows)


def projection(bed: Bed, _: Targets) -> str:
    costs, opened = bed.compare(opening(400)), fanout(bed)
    direct, through_pxn = RANKS - RANKS_ON_A_HOST, RANKS // RANKS_ON_A_HOST - 1

    # A rank sends to each peer and receives from it: two ends, or the cost of one connection.
    for_each_peer = {
        "Queue pairs": [cost["qps"] for cost in costs],
        "Descriptors": [1, *(round(cost["descriptors"]) for cost in costs[1:])],
        "Pinned memory, MiB": [pinned.kib(bed, plugin) / 1024 for plugin in bed.plugins],
        "Set-up, seconds": [2 * result["seconds"] / OPENED for result in opened],
    }
    rows = [
        [name, *(f"{number(unit * direct)} ({number(unit * through_pxn)})" for unit in units)]
        for name, units in for_each_peer.items()
    ]
    return table(
        [f"Projection for one rank: {direct:,} peers ({through_pxn:,} with PXN)", *names(costs)],
        rows,
    )
