"""Cache lines that the data paths of several threads share, from a trace of every memory access."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from bed import LIMIT_SECONDS, OURS, Bed, BedError, Experiment, environment
from tables import table
from targets import Targets

THREADS = 8
LINE_BYTES = 64
SWITCH = re.compile(r"SCHED\[(\d+)\]: +acquired lock")

# What these do is charged to their caller.
HELPERS = ("libc.so", "ld-linux", "libgcc", "libpthread")


class Trace:
    """The lines that each worker thread touches while the plugin, not the verbs library, runs."""

    def __init__(self) -> None:
        self.mappings: list[tuple[int, int, str]] = []
        self.file_of_page: dict[int, str] = {}
        self.touched: defaultdict[int, set[int]] = defaultdict(set)
        self.written: set[int] = set()
        self.workers: set[int] = set()
        self.in_plugin: defaultdict[int, bool] = defaultdict(bool)
        self.thread = 0

    def file_at(self, address: int) -> str:
        page = address >> 12
        if page not in self.file_of_page:
            self.file_of_page[page] = next(
                (name for low, high, name in self.mappings if low <= address < high), ""
            )
        return self.file_of_page[page]

    def note_mark(self, line: str) -> None:
        if line.startswith("@map "):
            fields = line.split(maxsplit=6)
            low, high = (int(bound, 16) for bound in fields[1].split("-"))
            self.mappings.append(
                (low, high, Path(fields[6].strip()).name if len(fields) > 6 else "")
            )
        elif line.rstrip().endswith("@worker"):
            self.workers.add(self.thread)
        elif switch := SWITCH.search(line):
            self.thread = int(switch[1])

    def note_access(self, line: str) -> None:
        address_text, _, size = line[3:].partition(",")
        address = int(address_text, 16)
        if line[0] == "I":
            name = self.file_at(address)
            if name and not name.startswith(HELPERS):
                self.in_plugin[self.thread] = name.startswith("libnccl")
        elif self.in_plugin[self.thread]:
            for cache_line in range(
                address // LINE_BYTES, (address + int(size) - 1) // LINE_BYTES + 1
            ):
                self.touched[cache_line].add(self.thread)
                if line[1] != "L":
                    self.written.add(cache_line)

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            if not line.startswith(("I  ", " L ", " S ", " M ")):
                self.note_mark(line)
            elif self.thread in self.workers:
                self.note_access(line)

    def shared(self) -> list[int]:
        return sorted(line for line in self.written if len(self.touched[line]) > 1)


def trace(bed: Bed, options: str = "") -> Trace:
    lackey = [
        "valgrind",
        "--tool=lackey",
        "--trace-mem=yes",
        "--trace-sched=yes",
        "--basic-counts=no",
        "--fair-sched=yes",
    ]
    command = bed.command(
        Experiment("free-commands", f"sharing --count {THREADS} {options}"), OURS, lackey
    )
    result = Trace()
    with tempfile.TemporaryFile(dir=bed.scratch) as log:
        traced = subprocess.run(
            command,
            env=environment(),
            stdout=subprocess.DEVNULL,
            stderr=log,
            timeout=LIMIT_SECONDS,
            check=False,
        )
        log.seek(0)
        with subprocess.Popen(
            ["sed", "-n", "/^@begin/,/^@end/p"],
            stdin=log,
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as cut:
            result.read(cut.stdout or ())
    if traced.returncode or len(result.workers) != THREADS or not result.written:
        raise BedError(
            f"{' '.join(command)}\nended with status {traced.returncode} after {len(result.workers)} threads"
        )
    return result


def shared_lines(bed: Bed, targets: Targets) -> str:
    apart, together = trace(bed), trace(bed, "--one-pool")
    if not together.shared():
        raise BedError("the control failed: threads that share a pool shared no cache line")
    shared = apart.shared()
    where = ", ".join(sorted({apart.file_at(line * LINE_BYTES) or "the heap" for line in shared}))
    targets.require(not shared, f"threads share {len(shared)} written cache lines, in {where}")
    rows: list[list[str | float]] = [
        [name, len(traced.written), len(traced.shared())]
        for name, traced in (
            ("Each thread makes its own connection, as in NCCL", apart),
            ("Control: one thread makes them all, so they share a pool", together),
        )
    ]
    headings = [
        f"{THREADS} threads on one pair of ports",
        "Cache lines written",
        "Of those, used by two threads",
    ]
    return table(headings, rows)
