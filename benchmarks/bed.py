"""Runs benchmarks/measure on the simulated fabric or the emulated ConnectX, for each transport."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent
OURS = "railweave"
DIRECT = "railweave, direct"
BACKENDS = {"default": OURS, "direct": DIRECT}
LIMIT_SECONDS = 900

# In place of a fabric's name: the emulated ConnectX, with this link layer.
ROCE, INFINIBAND = "roce", "ib"
CONNECTX = ("CONNECTX_NICS=4", "CONNECTX_COPY_LIMIT=4096")

Figures = dict[str, Any]


class BedError(Exception):
    """A measurement could not be made."""


def run_logged(
    command: Sequence[str], environment: dict[str, str] | None = None
) -> tuple[str, str]:
    """Returns what the command wrote to stdout and to stderr."""
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=LIMIT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BedError(str(error)) from error
    if done.returncode:
        raise BedError(
            f"{' '.join(command)}\nended with status {done.returncode}:\n{done.stderr[-3000:]}"
        )
    return done.stdout, done.stderr


def run(command: Sequence[str], environment: dict[str, str] | None = None) -> str:
    return run_logged(command, environment)[0]


def environment(settings: Sequence[str] = ()) -> dict[str, str]:
    """The caller's, with no setting of NCCL, libmlx5 or the bed but the given NAME=VALUE ones."""
    dropped = ("NCCL_", "MLX5_", "CONNECTX_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    kept.update(NCCL_SOCKET_IFNAME="lo", NCCL_CONF_FILE=os.devnull)
    for setting in settings:
        name, _, value = setting.partition("=")
        kept[name] = value
    return kept


def peer_plugin(release: str) -> str:
    """The plugin name for "installed", a release number, or a path of libnccl."""
    if release == "installed":
        return "nccl"
    if "/" in release:
        return f"nccl:{release}"
    return "nccl:" + run([str(SOURCE / "scripts/fetch-nccl"), release]).strip()


def refuse_assertions(build: Path) -> None:
    if "#define RW_ASSERTIONS " in (build / "config.h").read_text():
        raise BedError(
            f"{build} has assertions, whose cost would be measured too. "
            "Use a build configured without --enable-assertions."
        )


def refuse_other_link(link: str, log: str) -> None:
    """Each transport names the link layer of its ports."""
    if ("RoCE" in log) != (link == ROCE):
        raise BedError(f"the transport's ports are not all {link}:\n{log[:3000]}")


def refuse_fallback(log: str) -> None:
    for line in log.splitlines():
        if "so verbs are used instead" in line:
            raise BedError(f"the direct backend fell back: {line}")
    if "posts and polls with direct mlx5 queues" not in log:
        raise BedError("the log does not say that the direct backend was used")


@dataclass(frozen=True)
class Experiment:
    fabric: str
    arguments: str
    settings: tuple[str, ...] = ()
    attempt: int = 0  # tells repeats apart


@dataclass(frozen=True)
class Choice:
    """What the command line narrows the work to."""

    rows: str
    transports: Sequence[str]
    library: Path | None  # in place of the build's plugin


class Bed:
    """Lists of figures have ours first, then NCCL's in the order of the peers."""

    def __init__(self, build: Path, peers: Sequence[str], choice: Choice) -> None:
        self.build = build.resolve()
        refuse_assertions(self.build)
        self.choice = choice
        self.library = (
            choice.library or self.build / "src/abi/.libs/libnccl-net-railweave.so"
        ).resolve()
        self.peers = [peer_plugin(release) for release in peers if "nccl" in choice.transports]
        self.backends = [BACKENDS[name] for name in BACKENDS if name in choice.transports]
        self.plugins = [OURS, *self.peers]
        self.scratch = self.build / "benchmarks/results"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._known: dict[tuple[Experiment, str], Figures] = {}

    def launcher(self, fabric: str) -> list[str]:
        if fabric in (ROCE, INFINIBAND):
            settings = (f"RW_BUILDDIR={self.build}", f"CONNECTX_LINK={fabric}", *CONNECTX)
            return ["env", *settings, "NCCL_DEBUG=INFO", str(SOURCE / "tests/connectx/run")]
        return [str(self.build / "railweave"), "sim", str(HERE / f"fabrics/{fabric}.fabric"), "--"]

    def command(self, experiment: Experiment, plugin: str, tool: Sequence[str] = ()) -> list[str]:
        return [
            *(["env", "NCCL_RAILWEAVE_QUEUES=mlx5"] if plugin == DIRECT else []),
            *self.launcher(experiment.fabric),
            *tool,
            str(self.build / "benchmarks/measure"),
            "--plugin",
            str(self.library) if plugin in (OURS, DIRECT) else plugin,
            *shlex.split(experiment.arguments),
        ]

    def measure(
        self, experiment: Experiment, plugin: str = OURS, tool: Sequence[str] = ()
    ) -> Figures:
        if (experiment, plugin) not in self._known:
            command = self.command(experiment, plugin, tool)
            output, log = run_logged(command, environment(experiment.settings))
            figures = json.loads(output)
            if experiment.fabric in (ROCE, INFINIBAND):
                refuse_other_link(experiment.fabric, log)
            if plugin == DIRECT:
                refuse_fallback(log)
                figures["transport"] += ", direct"
            self._known[experiment, plugin] = figures
        return self._known[experiment, plugin]

    def compare(self, experiment: Experiment) -> list[Figures]:
        return [self.measure(experiment, plugin) for plugin in self.plugins]
