"""Instructions on the data path, counted by callgrind."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from bed import OURS, Bed, BedError, Experiment
from tables import against_best, names, table, verdict

LIMITS = {"64 B": 0.5, "512 KiB": 0.5, "idle isend": 1.0, "idle test": 1.0}
FLAT = 1.05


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
    parts: dict[str, dict[str, float]]  # instructions for each operation, by part and function

    def total(self, part: str) -> float:
        return sum(self.parts[part].values())


def count(bed: Bed, plugin: str, neighbours: int = 1) -> Count:
    profile = bed.scratch / f"callgrind-{bed.plugins.index(plugin)}-{neighbours}"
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
        f"--callgrind-out-file={profile}",
    ]
    result = bed.measure(
        Experiment("distant", f"instructions --count {neighbours}"), plugin, callgrind
    )
    runs: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
    for index, part in enumerate(result["parts"], start=1):
        if part["name"]:
            costs = read_profile(Path(f"{profile}.{index}"), result["library"])
            if not costs:
                raise BedError(f"{profile}.{index} has nothing from {result['library']}")
            runs[part["name"]].append(
                {name: cost / part["operations"] for name, cost in costs.most_common()}
            )

    # A run that meets a service thread at a lock spins for as long as valgrind keeps that one off.
    parts = {name: min(its, key=lambda run: sum(run.values())) for name, its in runs.items()}
    return Count(names([result])[0], parts)


def comparison(bed: Bed) -> str:
    counts = [count(bed, plugin) for plugin in bed.plugins]
    rows: list[list[str | float]] = []
    for part in counts[0].parts:
        totals = [each.total(part) for each in counts]
        judged = (
            against_best(totals, LIMITS[part])
            if part in LIMITS
            else f"{totals[0] / min(totals[1:]):.2f}x"
        )
        rows.append([part, *totals, judged])
    return table(["Instructions", *(each.transport for each in counts), "Against the lower"], rows)


def neighbours(bed: Bed) -> str:
    alone, crowded = count(bed, OURS), count(bed, OURS, 1000)
    rows = []
    for part in LIMITS:
        ratio = crowded.total(part) / alone.total(part)
        rows.append([part, verdict(f"{ratio:.3f}x; at most {FLAT}x", ratio <= FLAT)])
    return table(["Instructions", "Beside 1,000 idle connections, against 1"], rows)


def hottest(bed: Bed) -> str:
    """Where ours go; not part of the page."""
    return "\n\n".join(
        table(
            [part, "Instructions"],
            [[name, cost] for name, cost in list(costs.items())[:12] if cost >= 0.5],
        )
        for part, costs in count(bed, OURS).parts.items()
    )
