"""What connections cost, and what that comes to on a large job."""

from bed import OURS, Bed, Experiment, Figures
from tables import against_best, names, number, table, verdict

ATTEMPTS = range(3)
OPENED = 1000
FLAT = 1.25
RANKS = 16384
RANKS_ON_A_HOST = 8


def opening(count: int, attempt: int = 0) -> Experiment:
    return Experiment("free-commands", f"connections --count {count}", attempt=attempt)


def fanout(bed: Bed) -> list[Figures]:
    return bed.compare(Experiment("fanout", f"fanout --count {OPENED}"))


def unit_costs(bed: Bed) -> str:
    results, opened = bed.compare(opening(400)), fanout(bed)
    ours = results[0]
    seconds = [result["seconds"] for result in opened]
    more_descriptors = bed.measure(opening(1000))["descriptors_in_all"] - ours["descriptors_in_all"]
    commands = [result["commands"] for result in opened]
    descriptors = [result["descriptors"] for result in opened]

    def row(name: str, field: str, judged: str = "") -> list[str | float]:
        return [name, *(round(result[field], 2) for result in results), judged]

    rows = [
        row(
            "Resident memory, KiB",
            "resident_kib",
            verdict("at most 64", ours["resident_kib"] <= 64),
        ),
        row("Registered memory, KiB", "registered_kib"),
        row("Queues that the driver would pin besides, KiB", "queue_kib"),
        row(
            "Create, modify and register commands",
            "commands",
            verdict("at most 9", ours["commands"] <= 9),
        ),
        row("Queue pairs", "qps"),
        row(
            "Descriptors",
            "descriptors",
            verdict("600 more connections add none", round(more_descriptors) <= 0),
        ),
        [
            f"{OPENED:,} connections to 16 peers: seconds to open",
            *seconds,
            against_best(seconds, 0.6),
        ],
        ["The same: commands at the sender", *commands, f"{commands[0] / min(commands[1:]):.2f}x"],
        [
            "The same: descriptors at the sender",
            *descriptors,
            verdict("fewer than two for each peer", descriptors[0] < 2 * opened[0]["peers"]),
        ],
    ]
    return table(["For each connection, both ends", *names(results), "Target"], rows)


def flatness(bed: Bed) -> str:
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
        rows.append(
            [name, *values, verdict(f"grows less than {FLAT}x", max(values) <= FLAT * values[0])]
        )
    return table(
        ["For each connection, out of", *(f"{count:,}" for count in counts), "Target"], rows
    )


def projection(bed: Bed) -> str:
    costs, opened = bed.compare(opening(400)), fanout(bed)
    direct, through_pxn = RANKS - RANKS_ON_A_HOST, RANKS // RANKS_ON_A_HOST - 1

    # A rank sends to each peer and receives from it: two ends, or the cost of one connection.
    for_each_peer = {
        "Queue pairs": [cost["qps"] for cost in costs],
        "Descriptors": [1, *(round(cost["descriptors"]) for cost in costs[1:])],
        "Pinned memory, MiB": [
            (cost["registered_kib"] + cost["queue_kib"]) / 1024 for cost in costs
        ],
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
