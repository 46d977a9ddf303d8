"""Runs benchmarks/measure on the simulated fabric, for each transport."""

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
LIMIT_SECONDS = 900

Figures = dict[str, Any]


class BedError(Exception):
    """A measurement could not be made."""


def run(command: Sequence[str], environment: dict[str, str] | None = None) -> str:
    """Returns what the command wrote to stdout."""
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
    return done.stdout


def environment(settings: Sequence[str] = ()) -> dict[str, str]:
    """The caller's, with no NCCL setting but the given NAME=VALUE ones."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NCCL_")}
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


@dataclass(frozen=True)
class Experiment:
    fabric: str
    arguments: str
    settings: tuple[str, ...] = ()
    attempt: int = 0  # tells repeats apart


class Bed:
    """Lists of figures have ours first, then NCCL's in the order of the peers."""

    def __init__(self, build: Path, peers: Sequence[str]) -> None:
        self.build = build.resolve()
        refuse_assertions(self.build)
        self.plugins = [OURS, *(peer_plugin(release) for release in peers)]
        self.scratch = self.build / "benchmarks/results"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._known: dict[tuple[Experiment, str], Figures] = {}

    def command(self, experiment: Experiment, plugin: str, tool: Sequence[str] = ()) -> list[str]:
        if plugin == OURS:
            plugin = str(self.build / "src/abi/.libs/libnccl-net-railweave.so")
        return [
            str(self.build / "railweave"),
            "sim",
            str(HERE / f"fabrics/{experiment.fabric}.fabric"),
            "--",
            *tool,
            str(self.build / "benchmarks/measure"),
            "--plugin",
            plugin,
            *shlex.split(experiment.arguments),
        ]

    def measure(
        self, experiment: Experiment, plugin: str = OURS, tool: Sequence[str] = ()
    ) -> Figures:
        if (experiment, plugin) not in self._known:
            output = run(self.command(experiment, plugin, tool), environment(experiment.settings))
            self._known[experiment, plugin] = json.loads(output)
        return self._known[experiment, plugin]

    def compare(self, experiment: Experiment) -> list[Figures]:
        return [self.measure(experiment, plugin) for plugin in self.plugins]
