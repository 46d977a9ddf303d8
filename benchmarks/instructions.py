"""The cost of a message on the emulated ConnectX, with libibverbs and libmlx5 included."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product

import callgrind
import rows
from bed import DIRECT, OURS, Bed, BedError, Figures
from rows import NEIGHBOURS, Row
from tables import names, number, table
from targets import Targets

MOST_WORK = 1.02  # doorbells, completions and locked instructions, against NCCL's
CROWD = 1000
FLAT = 1.05


@dataclass(frozen=True)
class Count:
    transport: str
    operations: int
    window: Figures
    profile: callgrind.Profile

    @property
    def instructions(self) -> float:
        return self.profile.instructions.total() / self.operations

    @property
    def locked(self) -> float:
        return self.profile.locked.total() / self.operations


def check_way(row: Row, result: Figures) -> None:
    if why := rows.wrong_way(row, result):
        raise BedError(f"{row.name}, {names([result])[0]}: {why}")


def check_backend(row: Row, plugin: str, counted: Count) -> None:
    """Only the direct backend goes around the driver."""
    if row.pattern != "idle-isend" and bool(counted.profile.in_driver) == (plugin == DIRECT):
        raise BedError(
            f"{row.name}, {counted.transport}: {counted.profile.path} has "
            f"{counted.profile.in_driver} instructions in libibverbs and libmlx5"
        )


@cache
def count(bed: Bed, plugin: str, row: Row, neighbours: int = NEIGHBOURS) -> Count:
    """The median window: in some, a call meets a service thread at a lock."""
    column = [OURS, DIRECT, *bed.peers].index(plugin)
    stem = bed.scratch / f"callgrind-{rows.ROWS.index(row)}-{column}-{neighbours}"
    result = bed.measure(row.experiment(neighbours=neighbours), plugin, callgrind.command(stem))
    check_way(row, result)
    counts = [
        Count(
            names([result])[0],
            result["operations"],
            window,
            callgrind.read(stem.with_suffix(f".{index}")),
        )
        for index, window in enumerate(result["windows"], start=2)
    ]
    median = sorted(counts, key=lambda each: each.instructions)[len(counts) // 2]
    if not median.instructions:
        raise BedError(f"{median.profile.path} has no instructions")
    check_backend(row, plugin, median)
    return median


def measure_ahead(bed: Bed, measure: Callable[[Bed, str, Row], object]) -> None:
    """Counts do not depend on load, so every core may work on them. The bed keeps the results."""
    jobs = product([bed], bed.backends + bed.peers, rows.named(bed.choice.rows))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda job: measure(*job), jobs))


def comparison(bed: Bed, targets: Targets) -> str:
    measure_ahead(bed, count)
    lines: list[list[str | float]] = []
    for row in rows.named(bed.choice.rows):
        ours = {plugin: count(bed, plugin, row) for plugin in bed.backends}
        theirs = [count(bed, plugin, row) for plugin in bed.peers]
        cells = []
        for plugin, its in ours.items():
            cells.append(number(its.instructions))
            if theirs:
                ratio = its.instructions / theirs[0].instructions
                cells[-1] += f" ({ratio:.2f}x)"
                if row.limits:
                    what = f"{row.name}, {its.transport}: the ratio to {theirs[0].transport}"
                    targets.at_most(what, ratio, row.limits[plugin == DIRECT])
        lines.append([row.name, *cells, *(its.instructions for its in theirs)])
    return table(["Instructions", *(its.transport for its in (*ours.values(), *theirs))], lines)


def work(bed: Bed, plugin: str, row: Row) -> dict[str, float]:
    """The NIC's counts come from a run of their own, as valgrind cannot trap doorbells."""
    result = bed.measure(row.experiment("--exact-doorbells"), plugin)
    check_way(row, result)
    (window,) = result["windows"]
    return {
        "fetches": window["fetches"] / result["operations"],
        "doorbells": window["doorbells"] / result["operations"],
        "completions": window["cqes"] / result["operations"],
        "locked instructions": count(bed, plugin, row).locked,
    }


def nic_work(bed: Bed, targets: Targets) -> str:
    measure_ahead(bed, work)
    plugins = bed.backends + bed.peers
    lines = []
    for row in rows.named(bed.choice.rows):
        done = {plugin: dict(work(bed, plugin, row)) for plugin in plugins}
        transports = {plugin: count(bed, plugin, row).transport for plugin in plugins}
        fetches = {plugin: done[plugin].pop("fetches") for plugin in plugins}
        for plugin in bed.backends if row.name == "64 B" else ():
            what = f"{row.name}, {transports[plugin]}: the count of payloads fetched"
            targets.at_most(what, fetches[plugin], 0)
        for plugin in bed.backends if bed.peers else ():
            for kind, value in done[plugin].items():
                what = f"{row.name}, {transports[plugin]}: the count of {kind}"
                targets.at_most(what, value, MOST_WORK * done[bed.peers[0]][kind])
        cells = [
            ", ".join(f"{round(value, 2):g}" for value in its.values()) for its in done.values()
        ]
        lines.append([row.name, *cells])
    return table(["Doorbells, completions, locked instructions", *transports.values()], lines)


def neighbours(bed: Bed, targets: Targets) -> str:
    lines: list[list[str | float]] = []
    for name in ("64 B", "An isend that finds no receive", "A test that finds nothing"):
        (row,) = rows.named(name)
        few, many = (count(bed, OURS, row, idle).instructions for idle in (NEIGHBOURS, CROWD))
        targets.at_most(f"{name}: the growth in instructions", many / few, FLAT)
        lines.append([name, few, many])
    return table(["Instructions, beside idle connections", f"{NEIGHBOURS}", f"{CROWD:,}"], lines)


def by_function(row: Row, counted: Count) -> str:
    profile, operations = counted.profile, counted.operations
    lines: list[list[str | float]] = [
        [
            f"{function} ({library})",
            cost / operations,
            profile.locked[library, function] / operations,
        ]
        for (library, function), cost in profile.instructions.most_common()
        if cost >= operations / 2
    ]
    lines += [
        ["In all", counted.instructions, counted.locked],
        ["Of that, in and below libibverbs and libmlx5", profile.in_driver / operations, ""],
        ["Calls in vain", counted.window["vain_calls"] / operations, ""],
        ["Work requests", counted.window["wqes"] / operations, ""],
        ["Payloads that the NIC fetched", counted.window["fetches"] / operations, ""],
    ]
    text = table([f"{row.name}: {counted.transport}", "Instructions", "Locked"], lines)
    return f"{text}\n\nBy line: callgrind_annotate --threshold=100 {profile.path}"


def hottest(bed: Bed, _: Targets) -> str:
    """Railweave's instructions by function, or NCCL's if it alone is chosen."""
    return "\n\n".join(
        by_function(row, count(bed, plugin, row))
        for row in rows.named(bed.choice.rows)
        for plugin in bed.backends or bed.peers
    )
