"""Instructions on the data path, counted by callgrind."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from bed import OURS, Bed, BedError, Experiment
from tables import against_best, names, table, verdict

FLAT = 1.05


@dataclass(frozen=True)
class Setup:
    """A kind of connection, and the parts of instructions.c that are reported for it."""

    name: str
    devices: str
    data_qps: int
    limits: dict[str, float | None]  # against NCCL, by part; None: no target
    settings: tuple[str, ...] = ()


ONE_PORT = Setup(
    "One port",
    "--from 0 --to 1",
    1,
    {"64 B": 0.5, "512 KiB": 0.5, "64 B, in batches": None, "idle isend": 1.0, "idle test": 1.0},
)
SETUPS = (
    ONE_PORT,
    Setup("Two fused ports", "--from 0+1 --to 2+3", 2, {"64 B": 0.8, "512 KiB": 1.0}),
    Setup(
        "Two queue pairs",
        "--from 0 --to 1",
        2,
        {"64 B": 1.0, "512 KiB": 1.0},
        ("NCCL_IB_QPS_PER_CONNECTION=2",),
    ),
)
ROWS = {f"{setup.name}, {part}": (setup, part) for setup in SETUPS for part in setup.limits}


def rows_with(text: str) -> dict[str, tuple[Setup, str]]:
    return {name: row for name, row in ROWS.items() if text.lower() in name.lower()}


def read_profile(profile: Path, library: str) -> Counter[str]:
    """The library's functions, and whatever they call in other libraries but the verbs one."""
    ours = Path(library).resolve().name
    costs: Counter[str] = Counter()
    state = {"ob": "", "fn": ""}
    for line in profile.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if not line[:1].isdigit():
            state[key] = Path(value).name if key in ("ob", "cob") else value
            continue
        cost = int([*line.split(), "0"][1])
        callee = state.pop("cob", state["ob"]) if state.pop("calls", None) else None
        if state["ob"] != ours or callee == ours or (callee or "").startswith("libibverbs"):
            continue
        costs[f"{state['cfn']} ({callee})" if callee else state["fn"]] += cost
    return costs


@dataclass
class Count:
    transport: str
    profile: Path
    costs: dict[str, float]  # instructions for each operation, by function

    @property
    def total(self) -> float:
        return sum(self.costs.values())


def count(bed: Bed, plugin: str, setup: Setup, part: str, neighbours: int = 1) -> Count:
    """One run under callgrind serves every part of a setup."""
    stem = f"callgrind-{bed.plugins.index(plugin)}-{SETUPS.index(setup)}-{neighbours}"
    callgrind = [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--fair-sched=yes",
        "--collect-atstart=no",
        "--toggle-collect=counted_*",
        "--dump-after=end_of_part",
        "--compress-strings=no",
        "--compress-pos=no",
        f"--callgrind-out-file={bed.scratch / stem}",
    ]
    arguments = f"instructions {setup.devices} --count {neighbours}"
    result = bed.measure(Experiment("distant", arguments, setup.settings), plugin, callgrind)
    transport = names([result])[0]
    if result["data_qps"] != setup.data_qps:
        raise BedError(
            f"{setup.name}: {transport} sent data on {result['data_qps']} QPs, not {setup.data_qps}"
        )

    runs = []
    for index, run in enumerate(result["parts"], start=1):
        if run["name"] == part:
            profile = bed.scratch / f"{stem}.{index}"
            costs = read_profile(profile, result["library"])
            if not costs:
                raise BedError(f"{profile} has nothing from {result['library']}")
            each = {name: cost / run["operations"] for name, cost in costs.most_common()}
            runs.append(Count(transport, profile, each))

    # A run that meets a service thread at a lock spins for as long as valgrind keeps that one off.
    return min(runs, key=lambda run: run.total)


def comparison(bed: Bed, only: str = "") -> str:
    rows: list[list[str | float]] = []
    for name, (setup, part) in rows_with(only).items():
        counts = [count(bed, plugin, setup, part) for plugin in bed.plugins]
        totals = [each.total for each in counts]
        limit = setup.limits[part]
        judged = against_best(totals, limit) if limit else f"{totals[0] / min(totals[1:]):.2f}x"
        rows.append([name, *totals, judged])
    return table(["Instructions", *(each.transport for each in counts), "Against the lower"], rows)


def neighbours(bed: Bed) -> str:
    rows = []
    for part in (part for part, limit in ONE_PORT.limits.items() if limit):
        alone, crowded = (count(bed, OURS, ONE_PORT, part, idle).total for idle in (1, 1000))
        ratio = crowded / alone
        rows.append([part, verdict(f"{ratio:.3f}x; at most {FLAT}x", ratio <= FLAT)])
    return table(["Instructions", "Beside 1,000 idle connections, against 1"], rows)


def hottest(bed: Bed, only: str = "") -> str:
    """Railweave's instructions by function; not part of the page."""
    tables = []
    for name, (setup, part) in rows_with(only).items():
        ours = count(bed, OURS, setup, part)
        rows: list[list[str | float]] = [
            [function, cost] for function, cost in ours.costs.items() if cost >= 0.5
        ]
        tables.append(table([name, "Instructions"], [*rows, ["In all", ours.total]]))
        tables.append(f"By line: callgrind_annotate --threshold=100 {ours.profile}")
    return "\n\n".join(tables)
