"""The memory that a connection pins, under the real libmlx5."""

from bed import INFINIBAND, ROCE, Bed, Experiment, Figures
from tables import names, table
from targets import Targets

MOST_KIB = 80
LINKS = {ROCE: "RoCE", INFINIBAND: "InfiniBand"}
PARTS = {
    "qp_kib": "queue pairs",
    "cq_kib": "completion queues and doorbell records",
    "registered_kib": "registered memory",
}


def measure(bed: Bed, plugin: str, link: str) -> Figures:
    return bed.measure(Experiment(link, "pinned --from mlx5_0 --to mlx5_1 --count 400"), plugin)


def kib(bed: Bed, plugin: str, link: str = ROCE) -> float:
    return float(sum(measure(bed, plugin, link)[part] for part in PARTS))


def comparison(bed: Bed, targets: Targets) -> str:
    plugins = bed.backends + bed.peers
    rows: list[list[str | float]] = []
    for link, name in LINKS.items():
        results = [measure(bed, plugin, link) for plugin in plugins]
        for plugin, transport in zip(bed.backends, names(results), strict=False):
            targets.at_most(f"{name}, {transport}: KiB", kib(bed, plugin, link), MOST_KIB)
        rows.append([f"{name}, in all", *(kib(bed, plugin, link) for plugin in plugins)])
        rows += [
            [f"Of that, {what}", *(result[part] for result in results)]
            for part, what in PARTS.items()
        ]
    return table(["KiB pinned for each connection, both ends", *names(results)], rows)
