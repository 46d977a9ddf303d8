"""The time and memory that `railweave events` takes to merge a fleet's records."""

import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bed import Bed, BedError, run_logged
from tables import table
from targets import Targets

HOSTS, EVENTS_A_HOST, PORTS = 2000, 500, 8
MOST_SECONDS, MOST_MIB = 10, 500
MOST_FOR_A_TENTH = 0.15
HOSTS_FOR_A_BAD_PORT = 20
START, SPAN = 1_800_000_000, 7 * 86400
RUNS = 3


class Cost(NamedTuple):
    seconds: float
    mib: float


def bad_ports(hosts: int) -> list[tuple[int, int]]:
    return [(host, host // HOSTS_FOR_A_BAD_PORT % PORTS) for host in range(0, hosts, HOSTS_FOR_A_BAD_PORT)]


def events_of(host: int, hosts: int, chance: random.Random) -> Iterator[dict[str, Any]]:
    """Half of the bad ports go down. The others lose packets, which blames neither end."""
    peers = [port for port in bad_ports(hosts) if port[0] != host]
    for time in sorted(chance.uniform(0, SPAN) for _ in range(EVENTS_A_HOST)):
        peer, rail = chance.choice(peers)
        goes_down = peer // HOSTS_FOR_A_BAD_PORT % 2
        port = f"mlx5_{rail}:1"
        yield {
            "version": 1,
            "time": round(START + time, 3),
            "event": chance.choice(("outage", "return")) if goes_down else "lossy",
            "cause": "port_down" if goes_down else "loss",
            "blame": "peer" if goes_down else None,
            "host": f"node{host}",
            "boot": f"{host:08x}-0000-4000-8000-000000000000",
            "port": port,
            "peer_host": f"node{peer}",
            "peer_port": port,
            "direction": "send",
            "seconds": round(chance.uniform(0, 9), 3),
            "job": str(4000 + int(time) // 3600),
            "rank": str(host * PORTS + rail),
            "pid": 4100 + rail,
            "counters": {"local_ack_timeout_err": chance.randint(1, 9), "packet_seq_err": 2},
            "dropped": 0,
            "text": f"remote port {port} is down" if goes_down else "it keeps losing packets",
        }


def write_records(folder: Path, hosts: int) -> int:
    """Returns their size in bytes."""
    chance, size = random.Random(hosts), 0
    encode = json.JSONEncoder(separators=(",", ":")).encode
    for host in range(hosts):
        own = folder / f"node{host}/railweave-1000"
        own.mkdir(parents=True)
        lines = (encode(event) + "\n" for event in events_of(host, hosts, chance))
        size += (own / f"events.node{host}.0.jsonl").write_text("".join(lines))
    return size


def merge(bed: Bed, folder: Path, hosts: int) -> Cost:
    """GNU time measures it, as the peak memory of a child of Python includes Python's."""
    timed = ["time", "--quiet", "--format=%U %S %M", str(bed.build / "railweave")]
    names_a_port = ["sh", "-c", 'env "$@"; [ $? = 1 ]', "sh"]
    output, log = run_logged([*names_a_port, *timed, "events", "--json", str(folder)])
    report = json.loads(output)
    named = {(port["host"], port["port"]) for port in report["ports"]}
    if named != {(f"node{host}", f"mlx5_{rail}:1") for host, rail in bad_ports(hosts)}:
        raise BedError(f"{len(named)} ports were named, which are not the bad ones")
    if report["read"]["events"] != hosts * EVENTS_A_HOST:
        raise BedError(f"not every event was read: {report['read']}")
    user, system, kib = map(float, log.split())
    return Cost(user + system, kib / 1024)


def merging(bed: Bed, targets: Targets) -> str:
    rows: list[list[str | float]] = []
    costs = []
    for hosts in (HOSTS // 10, HOSTS):
        with tempfile.TemporaryDirectory() as name:
            size = write_records(Path(name), hosts)
            costs.append(min(merge(bed, Path(name), hosts) for _ in range(RUNS)))
        rows.append([hosts, hosts * EVENTS_A_HOST, size / (1 << 20), *costs[-1]])
    tenth, whole = costs
    targets.at_most("a million events: seconds", whole.seconds, MOST_SECONDS)
    targets.at_most("a million events: MiB", whole.mib, MOST_MIB)
    targets.at_most("a tenth's share of the time", tenth.seconds / whole.seconds, MOST_FOR_A_TENTH)
    targets.at_most("a tenth's share of the memory", tenth.mib / whole.mib, MOST_FOR_A_TENTH)
    return table(["Hosts", "Events", "MiB of records", "CPU seconds", "Peak MiB"], rows)
