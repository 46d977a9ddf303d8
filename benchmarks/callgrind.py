"""Runs callgrind on the counted_ functions of benchmarks/measure, and reads its profiles."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

DRIVER = ("libibverbs.so", "libmlx5")
CALLER = "measure"


def command(stem: Path) -> list[str]:
    """Each end_of_window writes a profile: STEM.1, STEM.2 and so on."""
    return [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--fair-sched=yes",
        "--collect-atstart=no",
        "--collect-bus=yes",
        "--toggle-collect=counted_*",
        "--dump-after=end_of_window",
        "--compress-strings=no",
        "--compress-pos=no",
        f"--callgrind-out-file={stem}",
    ]


@dataclass
class Profile:
    """All that ran inside the transport's calls. Functions are keyed by library and name."""

    path: Path
    instructions: Counter[tuple[str, str]] = field(default_factory=Counter)
    locked: Counter[tuple[str, str]] = field(default_factory=Counter)
    in_driver: int = 0  # instructions, with what the driver calls in libc


def read(path: Path) -> Profile:
    profile = Profile(path)
    library = function = callee = ""
    is_call = False
    for line in path.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            library = Path(value).name
        elif key == "fn":
            function = "unnamed functions" if value.startswith("0x") else value.partition("@")[0]
        elif key == "cob":
            callee = Path(value).name
        elif key == "calls":
            is_call = True
        elif line[:1].isdigit():
            _, instructions, locked, *_ = (*map(int, line.split()), 0, 0)
            if is_call:
                if callee.startswith(DRIVER) and not library.startswith(DRIVER):
                    profile.in_driver += instructions
            elif library != CALLER:
                profile.instructions[library, function] += instructions
                profile.locked[library, function] += locked
            is_call, callee = False, ""
    return profile
