"""The kinds of traffic whose instructions are counted, their targets, and the proof of each."""

from dataclasses import dataclass

from bed import INFINIBAND, ROCE, Experiment, Figures

# libmlx5 gives a NIC's first four queue pairs a doorbell register each. The rest, which are most of
# a job's, share theirs under a lock.
NEIGHBOURS = 4
SENDS_OUTSTANDING = 8
LEAST_ON_THE_WIRE = 6  # on average; one that lands out of turn waits for the oldest
FUSED = "--from mlx5_0+mlx5_1 --to mlx5_2+mlx5_3"


@dataclass(frozen=True)
class Row:
    name: str
    pattern: str  # of exchange.c
    size: str
    limits: tuple[float, float] | None = None  # against NCCL: the default backend, and direct
    link: str = ROCE
    ports: int = 1
    qps: int = 1  # on each port
    spreads: bool = True  # False: lone messages need not use every path, so a load shows them

    def experiment(self, options: str = "", neighbours: int = NEIGHBOURS) -> Experiment:
        devices = "--from mlx5_0 --to mlx5_1" if self.ports == 1 else FUSED
        return Experiment(
            self.link,
            f"instructions --pattern {self.pattern} --size {self.size} {devices} "
            f"--count {neighbours} {options}{'' if self.spreads else ' --then-load'}",
            (f"NCCL_IB_QPS_PER_CONNECTION={self.qps}",) * (self.qps > 1)
            + ("CONNECTX_GPU=peermem",) * (self.pattern == "flushed"),
        )

    @property
    def is_idle(self) -> bool:
        return self.pattern.startswith("idle")


ROWS = (
    Row("64 B", "stream", "64", (0.72, 0.33)),
    Row("512 KiB", "stream", "512K", (0.72, 0.33)),
    Row("128 KiB in groups of 8", "groups", "128K", (1.0, 0.6)),
    Row("128 KiB in groups of 8, InfiniBand", "groups", "128K", (1.0, 0.6), INFINIBAND),
    Row("512 KiB on 4 queue pairs", "stream", "512K", (1.0, 0.5), qps=4, spreads=False),
    Row("512 KiB on two fused ports", "stream", "512K", (0.9, 0.5), ports=2),
    Row("16 MiB", "stream", "16M", (1.0, 0.5)),
    Row("512 KiB of GPU memory, with a flush", "flushed", "512K", (0.9, 0.5)),
    Row("A test that finds nothing", "idle-test", "64", (0.9, 0.5)),
    Row("An isend that finds no receive", "idle-isend", "64"),
    Row("64 B in batches", "batches", "64"),
    Row("64 B on two fused ports", "stream", "64", ports=2, spreads=False),
    Row("512 KiB, InfiniBand", "stream", "512K", link=INFINIBAND),
    Row("16 to 128 KiB in groups of 8", "uneven-groups", "128K"),
    Row("512 KiB on 4 queue pairs, 8 outstanding", "pipelined", "512K", qps=4),
    Row("512 KiB on two fused ports, 8 outstanding", "pipelined", "512K", ports=2),
)


def named(text: str) -> list[Row]:
    exactly = [row for row in ROWS if text.lower() == row.name.lower()]
    return exactly or [row for row in ROWS if text.lower() in row.name.lower()]


def sent(row: Row, window: Figures) -> list[Figures]:
    """The queue pairs with work from the sender's NICs, which are the first, to the receiver's."""
    return [qp for qp in window["writers"] if qp["from"] < row.ports <= qp["to"]]


def wrong_paths(row: Row, window: Figures, least: float) -> str:
    """A path counts if it has work, and at least that part of an even share of the bytes."""
    paths = row.ports * row.qps
    carriers = [qp for qp in sent(row, window) if qp["bytes"] >= least * window["bytes"] / paths]
    ports = {qp["from"] for qp in carriers}
    if (len(carriers), len(ports)) != (paths, row.ports):
        return f"the data went over {len(carriers)} queue pairs on {len(ports)} ports"
    return ""


def wrong_window(row: Row, window: Figures, operations: int) -> str:
    if window["qps_created"] or window["rnr_waits"]:
        return "a queue pair was made, or a write found no receive"
    if row.is_idle:
        return "the NICs had work" if window["wqes"] or window["cqes"] else ""
    written = sum(qp["bytes"] for qp in sent(row, window))
    earlier = SENDS_OUTSTANDING / operations if row.pattern == "pipelined" else 0
    if written < window["bytes"] * (1 - earlier):
        return f"the sender's NICs wrote {written} bytes of {window['bytes']}"
    if row.pattern == "flushed" and window["gpu_bytes"] < window["bytes"]:
        return "the data did not land in GPU memory"
    if row.pattern == "flushed" and window["gpu_reads"] < operations:
        return f"only {window['gpu_reads']} of {operations} messages were flushed"
    if row.pattern == "pipelined" and window["on_the_wire"] < LEAST_ON_THE_WIRE * window["rounds"]:
        return f"only {window['on_the_wire'] / window['rounds']:.1f} sends were on the wire"
    return wrong_paths(row, window, 0.25) if row.spreads else ""


def wrong_way(row: Row, result: Figures) -> str:
    """Why a run's traffic was not the row's, or nothing."""
    for window in result["windows"]:
        if why := wrong_window(row, window, result["operations"]):
            return why
    return "" if row.spreads else wrong_paths(row, result["loaded"], 0)
