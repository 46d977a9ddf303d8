#!/usr/bin/env python3
"""Runs each fault on the plugin and on NCCL's own IB transport, and prints a Markdown table.

    table.py [CASE...]     by number; default all

Needs RW_SRCDIR and RW_BUILDDIR. RW_NCCL_LIB names a libnccl other than the installed one. Each
run's output is kept in tests/parity/logs.

Both transports run the same test, and the plugin is held to every check that NCCL's is. So it can
do worse only by failing. The status is 1 if it fails a row, or if a test did not run.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(os.environ["RW_SRCDIR"])
BUILD = Path(os.environ["RW_BUILDDIR"])
LOGS = BUILD / "tests/parity/logs"
LIBRARY = os.environ.get("RW_NCCL_LIB")
NCCL = f"nccl:{LIBRARY}" if LIBRARY else "nccl"

NUMBER = r"\d+(?:\.\d+)?"
PASSED = r"^\[ +OK \]|^PASS: "
FAILED = r"^\[ +FAILED +\]|^FAIL: "
# A failed check, a failed assertion, an end that crashed, or a failed scenario.
CAUSE = r"(?:\w\.c:\d+: |^\[ +ERROR +\] --- (?!\[)|^(?=end \d+ died)|^ +FAILED: )(.+)"


def parity(pattern):
    return lambda nccl: [BUILD / "tests/parity/parity_test", pattern]


def field(pattern):
    return lambda nccl: [BUILD / "tests/field/field_test", pattern]


def contract(pattern, beyond=False):
    command = [BUILD / "tests/contract/contract_test", "--cover", "once", "--case", pattern]
    return lambda nccl: command + (["--beyond"] if beyond and nccl else [])


def scenario(name):
    return lambda nccl: [SOURCE / "tests/nccl/scenarios", "sim", name]


# fmt: off
ROWS = [
    (1, "A 0.5 s flap; the neighbouring NIC cannot reach the GPU",
     parity("a_broken_neighbour*a flap*")),
    (1, "The same with a 0.5 s pause", parity("a_broken_neighbour*a pause*")),
    (1, "Either, with a third NIC that is sound", parity("a_sound_nic*")),
    (1, "An access error on a spare port during an outage", parity("an_access_error*")),
    (2, "A firewall rejects TCP for 12 s while data flows", parity("a_firewall*")),
    (3, "The peer is killed", parity("a_killed_peer*")),
    (3, "The same with `NCCL_RAILWEAVE_PEER_EXIT_SECONDS=0`", parity("a_setting_makes*")),
    (3, "A rank is killed, and the rest call `ncclCommShrink` (real NCCL)",
     scenario("shrink-after-a-rank-is-killed")),
    (4, "`isend` or `irecv` just after the far end has closed", parity("a_post_after*")),
    (5, "A fused device is used after the last `finalize` and a new `init`",
     contract("fused_devices_outlive_the_last*")),
    (5, "A second communicator over a fused device (real NCCL)",
     scenario("second-communicator-over-a-fused-device")),
    (6, "A port is down at that new `init`", contract("a_port_that_is_down*")),
    (7, "A sender polls `isend`, nothing is posted, and the only port is down for 200 s",
     parity("an_outage_that_holds*")),
    (8, "`NCCL_IB_TIMEOUT=0`, and the only port is down for 600 s under traffic",
     parity("a_timeout_of_0*")),
    (9, "`regMr` near the memlock limit, after an outage", parity("a_borrowed_port_is_given*")),
    (9, "The same during the outage, under traffic", parity("a_borrowed_port_in_use*")),
    (9, "The same during the outage, while idle", parity("a_borrowed_port_that_is_idle*")),
    (10, "More dma-buf buffers than `ulimit -n` allows descriptors",
     contract("dmabufs_leave_the_application_its_descriptors")),
    (10, "A forked child must inherit no dma-buf", contract("a_forked_child_inherits_no_dmabuf")),
    (11, "A forked child calls `init` and moves data [1]",
     contract("a_forked_child_can_init_and_move_data", beyond=True)),
    (12, "Queues must be made where the proxy thread runs",
     contract("queues_are_made_where_the_proxy_runs")),
    (13, "Four ports lead nowhere, and one beside the GPU works", field("f39_the_port*")),
    (13, "The planes of a fused device are in another order at the peer", field("f40_members*")),
    (13, "The provider refuses a verb now and then", field("f44*")),
]
# fmt: on

NOTES = """
Times are the simulated fabric's. A range spans a row's runs, such as a fault at either end.

[1] NCCL's transport goes on with its parent's verbs contexts, which the simulator does not carry
into a child. A failure here is the simulator's doing, and shows nothing about hardware."""


@dataclass
class Result:
    verdict: str
    detail: str
    versions: set

    def __str__(self):
        text = f"{self.verdict}: {self.detail}" if self.detail else self.verdict
        return text.replace("|", "\\|")


def span(numbers):
    least, most = min(numbers, key=float), max(numbers, key=float)
    return least if least == most else f"{least} to {most}"


def merge(outcomes):
    """Outcomes that differ only in their numbers become one, with ranges."""
    kinds = {}
    for outcome in outcomes:
        kinds.setdefault(re.sub(NUMBER, "{}", outcome), []).append(re.findall(NUMBER, outcome))
    return " / ".join(kind.format(*map(span, zip(*numbers))) for kind, numbers in kinds.items())


def judge(status, output):
    def find(pattern):
        return re.findall(pattern, output, re.MULTILINE)

    versions = {int(code) for code in find(r"^NCCL (\d+) over")}
    if status == 0 and find(PASSED):
        return Result("passes", merge(find(r"^outcome: (.+)")), versions)
    if status != 0 and find(FAILED):
        return Result("**fails**", "".join(find(CAUSE)[:1]).strip(), versions)
    return Result("**did not run**", "".join(output.strip().splitlines()[-1:]), versions)


def run(command, nccl, log):
    environment = dict(os.environ)
    if nccl:
        environment.update(RW_TEST_PLUGIN=NCCL, RW_TEST_NET="IB")
    with log.open("w") as out:
        status = subprocess.call(command(nccl), env=environment, stdout=out, stderr=out)
    return judge(status, log.read_text(errors="replace"))


def nccl_heading(results):
    codes = sorted(set().union(*(result.versions for result in results)))
    names = [f"{code // 10000}.{code // 100 % 100}.{code % 100}" for code in codes]
    return " ".join(["NCCL", *names])


def main():
    wanted = [row for row in ROWS if len(sys.argv) == 1 or str(row[0]) in sys.argv[1:]]
    if not wanted:
        sys.exit(__doc__)
    LOGS.mkdir(parents=True, exist_ok=True)
    ours, theirs = [], []
    for row in wanted:
        case, story, command = row
        name = f"row{ROWS.index(row) + 1}-case{case}"
        if sys.stderr.isatty():
            print(f"{case}: {story}", file=sys.stderr)
        ours.append(run(command, False, LOGS / f"{name}-railweave.log"))
        theirs.append(run(command, True, LOGS / f"{name}-nccl.log"))

    print(f"| Case | What happens | Railweave | {nccl_heading(ours + theirs)} |")
    print("|---|---|---|---|")
    for (case, story, _), our, their in zip(wanted, ours, theirs):
        print(f"| {case} | {story} | {our} | {their} |")
    print(NOTES)

    failed = sum(result.verdict != "passes" for result in ours)
    missing = sum(result.verdict == "**did not run**" for result in theirs)
    if failed or missing:
        sys.exit(
            f"Rows that Railweave did not pass: {failed}. Rows with no control: {missing}. "
            f"See {LOGS}."
        )


if __name__ == "__main__":
    main()
