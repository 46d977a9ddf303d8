"""What a proxy thread keeps of a core that it shares with a spinning thread."""

from bed import Bed, BedError, Experiment, Figures
from tables import names, table
from targets import Targets

CONNECTIONS = (1, 64, 256)
SECONDS = 3
LEAST_SHARE = 0.9


def proxy_share(result: Figures) -> float:
    return float(result["proxy_ns"] / result["spinner_ns"])


def others_share(result: Figures) -> float:
    others = result["process_ns"] - result["proxy_ns"] - result["spinner_ns"]
    return float(max(others, 0) / result["spinner_ns"])


def check_control(result: Figures, count: int) -> None:
    """NCCL's transport never waits, so only the machine or the fabric can upset its share."""
    if not LEAST_SHARE <= proxy_share(result) <= 1 / LEAST_SHARE:
        raise BedError(
            f"the control failed: on {count} connections, {result['transport']} got "
            f"{proxy_share(result):.2f} of the spinner's CPU time. Try a quieter machine."
        )


def shares(bed: Bed, targets: Targets) -> str:
    rows: list[list[str | float]] = []
    for count in CONNECTIONS:
        arguments = f"shared-core --count {count} --warmup 300ms --duration {SECONDS}s"
        results = bed.compare(Experiment("shared-core", arguments))
        for control in results[1:]:
            check_control(control, count)
        ours = results[0]
        name = f"{count} connection{'s' * (count > 1)}: the proxy thread's CPU time"
        targets.at_least(name, proxy_share(ours), LEAST_SHARE)
        targets.require(ours["messages"] > 0, f"no message arrived on {count} connections")
        rows += [
            [name, *(f"{proxy_share(result):.2f}x" for result in results)],
            [
                "The same: the transport's own threads",
                *(f"{others_share(result):.3f}x" for result in results),
            ],
            [
                f"The same: messages in {SECONDS} s",
                *(f"{result['messages']:,}" for result in results),
            ],
        ]
    return table(["Against the spinner's CPU time", *names(results)], rows)
