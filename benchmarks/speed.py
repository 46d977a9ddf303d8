"""Bandwidth and latency, in simulated time."""

from statistics import mean

from bed import OURS, Bed, Experiment, Figures
from tables import names, size_name, table
from targets import Targets

KINDS = ("ll", "ll128", "ring", "tree", "sendrecv", "alltoall", "registered")
NIC_WORK = ("doorbells", "send_wrs", "completions")
KIB = 1024
ECMP_SEEDS = range(1, 9)


def replay(bed: Bed, kind: str) -> list[Figures]:
    traffic = "" if kind == "plain" else f"--traffic {kind}"
    return bed.compare(Experiment("healthy", f"replay {traffic} --warmup 0.2ms --duration 4ms"))


def rows_by_size(bed: Bed, kind: str) -> list[tuple[Figures, ...]]:
    return list(zip(*(result["rows"] for result in replay(bed, kind)), strict=True))


def payload_share(bed: Bed) -> float:
    """Of a link's rate, what is left after headers: one long write against another, by NCCL."""
    *_, short, long = replay(bed, "registered")[1]["rows"]
    bits = 8 * (long["size"] - short["size"])
    return float(bits / (long["latency_us"] - short["latency_us"]) / 1e3 / 400)


def span(values: list[float]) -> str:
    low, high = f"{min(values):.3f}", f"{max(values):.3f}"
    return f"{low}x" if low == high else f"{low}x to {high}x"


def share_of_link(kind: str, shares: list[float]) -> str:
    if not shares:
        return ""
    return f"{min(shares):.1%}" + (", with one message in flight" if kind == "registered" else "")


def healthy_link(bed: Bed, targets: Targets) -> str:
    payload_rate = 400 * payload_share(bed)
    rows = []
    for kind in KINDS:
        sized = rows_by_size(bed, kind)
        bandwidth = [ours["gbps"] / max(its["gbps"] for its in peers) for ours, *peers in sized]
        latency = [
            ours["latency_us"] / min(its["latency_us"] for its in peers) for ours, *peers in sized
        ]
        large = [row[0]["gbps"] / payload_rate for row in sized if row[0]["size"] >= 128 * KIB]
        targets.at_least(f"{kind}: the lowest ratio of bandwidth", min(bandwidth), 0.99)
        targets.at_most(f"{kind}: the highest ratio of latency", max(latency), 1.01)
        if large and kind != "registered":
            targets.at_least(f"{kind}: the lowest share of the payload rate", min(large), 0.97)
        rows.append(
            [
                f"`{kind}`",
                f"{size_name(sized[0][0]['size'])} to {size_name(sized[-1][0]['size'])}",
                span(bandwidth),
                span(latency),
                share_of_link(kind, large),
            ]
        )
    headings = [
        "Traffic",
        "Sizes",
        "Bandwidth",
        "Latency",
        f"Of the payload rate, {payload_rate:.1f} Gbit/s, from 128 KiB",
    ]
    plots = [
        f"![Simulated {quantity} by message size and traffic](images/replay-{quantity}.svg)"
        for quantity in ("bandwidth", "latency")
    ]
    return "\n\n".join([table(headings, rows), *plots])


def every_size(bed: Bed, _: Targets) -> str:
    """The figures behind the plots; not part of the page."""
    fields = ("gbps", "latency_us", *NIC_WORK)
    rows = [
        [
            kind,
            size_name(row[0]["size"]),
            *(" / ".join(f"{its[field]:.4g}" for its in row) for field in fields),
        ]
        for kind in ("plain", *KINDS)
        for row in rows_by_size(bed, kind)
    ]
    return table(["Traffic", "Size", *fields], rows)


def uneven(bed: Bed, targets: Targets) -> str:
    share = payload_share(bed)
    fused = "throughput --from 0+1 --to 2+3 --duration 10ms"
    cases = [
        ("Fused 400G + 100G", Experiment("slow-rail", f"{fused} --warmup 20ms"), 500, 0.93),
        (
            "The same, polled every 20 us",
            Experiment("slow-rail", f"{fused} --warmup 20ms --poll-interval 0.02ms"),
            500,
            0.93,
        ),
        (
            "The same, 50 ms after it heals",
            Experiment("slow-rail", f"{fused} --warmup 100ms --fault 'rate a:mlx5_1 400G'"),
            800,
            0.9,
        ),
        (
            "Bond of 2 x 200G",
            Experiment("bond", "throughput --warmup 100ms --duration 10ms"),
            400,
            0.9,
        ),
    ]
    rows: list[list[str | float]] = []
    for name, experiment, rate, least in cases:
        rates = [result["gbps"][0] for result in bed.compare(experiment)]
        reached = rates[0] / (rate * share)
        targets.at_least(f"{name}: the share of the summed payload rates", reached, least)
        rows.append([name, *rates, f"{reached:.1%}"])
    return table(
        ["One connection, Gbit/s", *names(bed.compare(cases[0][1])), "Of the summed payload rates"],
        rows,
    )


def ecmp_flows(bed: Bed, plugin: str, to: str, redraw: bool) -> list[Figures]:
    """Paths that stay put need no time to settle, and in incast the hash does not matter."""
    times = "--warmup 60ms --duration 20ms" if redraw else "--warmup 2ms --duration 10ms"
    arguments = f"throughput --count 4 --from left0,left1,left2,left3 --to {to} --poll-interval 0.02ms {times}"
    return [
        bed.measure(
            Experiment(
                "ecmp",
                arguments,
                (f"RAILWEAVE_SIM_SEED={seed}", f"NCCL_RAILWEAVE_REDRAW={redraw:d}"),
            ),
            plugin,
        )
        for seed in (ECMP_SEEDS if "," in to else ECMP_SEEDS[:2])
    ]


def ecmp(bed: Bed, targets: Targets) -> str:
    line_rate = 400 * payload_share(bed)
    runs = [(OURS, True), *((plugin, False) for plugin in bed.plugins)]
    apart = [
        ecmp_flows(bed, plugin, "right0,right1,right2,right3", redraw) for plugin, redraw in runs
    ]
    incast = [ecmp_flows(bed, plugin, "right0", redraw) for plugin, redraw in runs]
    slowest = [mean(min(seed["gbps"]) for seed in seeds) / line_rate for seeds in apart]
    average = [mean(mean(seed["gbps"]) for seed in seeds) / line_rate for seeds in apart]
    together = [mean(sum(seed["gbps"]) for seed in seeds) / line_rate for seeds in incast]
    targets.at_least("the slowest flow's share of a link, redrawing,", slowest[0], 0.85)
    targets.at_most("the cost of redrawing in incast", 1 - together[0] / together[1], 0.02)
    rows = [
        [name, *(f"{value:.1%}" for value in values)]
        for name, values in (
            ("Four flows to four NICs: the slowest", slowest),
            ("The same: their mean", average),
            ("Four flows to one NIC: their sum", together),
        )
    ]
    transports = names([seeds[0] for seeds in apart[1:]])
    return table(["Of a link's payload rate", "Railweave, redrawing", *transports], rows)
