#!/usr/bin/env python3
"""Measures Railweave beside NCCL's own IB transport, and prints the tables of docs/performance.md.

Exit status: 0 every target is met, 1 one is missed or cannot be measured, 2 wrong usage.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

import connections
import instructions
import shared_core
import sharing
import softroce
import speed
from bed import SOURCE, Bed, BedError
from tables import MISSED

PAGE = SOURCE / "docs/performance.md"

SECTIONS: dict[str, Callable[[Bed], str]] = {
    "instructions": instructions.comparison,
    "neighbours": instructions.neighbours,
    "sharing": sharing.shared_lines,
    "shared-core": shared_core.shares,
    "nic-work": speed.nic_work,
    "healthy-link": speed.healthy_link,
    "uneven": speed.uneven,
    "ecmp": speed.ecmp,
    "softroce": softroce.bandwidth,
    "connections": connections.unit_costs,
    "flatness": connections.flatness,
    "projection": connections.projection,
}

# For tuning; printed only when named.
DETAILS: dict[str, Callable[[Bed], str]] = {
    "hottest": instructions.hottest,
    "every-size": speed.every_size,
}

BY_ROW: dict[str, Callable[[Bed, str], str]] = {
    "instructions": instructions.comparison,
    "hottest": instructions.hottest,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"{', '.join(SECTIONS)} (the default); {', '.join(DETAILS)}",
    )
    parser.add_argument(
        "--build", type=Path, default=Path("."), help="the build folder (the current one)"
    )
    parser.add_argument(
        "--nccl",
        default="installed,2.32.3",
        metavar="LIST",
        help="'installed', releases to download, or paths of libnccl (%(default)s)",
    )
    parser.add_argument(
        "--write", action="store_true", help="put the tables and plots into the page"
    )
    parser.add_argument(
        "--rows",
        default="",
        metavar="TEXT",
        help=f"in {' and '.join(BY_ROW)}, only the rows with this in their name, such as 'fused'",
    )
    arguments = parser.parse_args()
    if arguments.rows and (arguments.write or not set(arguments.sections or SECTIONS) <= {*BY_ROW}):
        parser.error(f"--rows goes with the sections {' and '.join(BY_ROW)}, and without --write")
    if not instructions.rows_with(arguments.rows):
        parser.error(f"no row has '{arguments.rows}'. They are: {'; '.join(instructions.ROWS)}")
    for name in arguments.sections:
        if name not in SECTIONS | DETAILS:
            parser.error(f"there is no section '{name}'")
    if not (arguments.build / "benchmarks/measure").exists():
        parser.error(
            f"{arguments.build}/benchmarks/measure is missing. Give --build, and run 'make benchmarks/measure' there"
        )
    return arguments


def write_section(bed: Bed, name: str, text: str) -> None:
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, found = block.subn(lambda _: f"\n{text}\n\n", PAGE.read_text(), count=1)
    if found != 1:
        raise BedError(f"{PAGE} needs one pair of lines '<!-- {name} -->' and '<!-- end -->'")
    PAGE.write_text(page)
    if name == "healthy-link":
        import plots  # only this needs matplotlib

        plots.draw_all(bed, PAGE.parent / "images")


def report_section(bed: Bed, name: str, rows: str, write: bool) -> bool:
    print(f"## {name}\n", flush=True)
    try:
        text = BY_ROW[name](bed, rows) if rows else (SECTIONS | DETAILS)[name](bed)
        print(text + "\n", flush=True)
        if write and name in SECTIONS:
            write_section(bed, name, text)
    except BedError as error:
        print(f"report.py: cannot measure {name}: {error}", file=sys.stderr)
        return False
    return MISSED not in text


def main() -> int:
    arguments = parse_arguments()
    try:
        bed = Bed(arguments.build, arguments.nccl.split(","))
    except BedError as error:
        print(f"report.py: {error}", file=sys.stderr)
        return 1
    bad = [
        name
        for name in arguments.sections or SECTIONS
        if not report_section(bed, name, arguments.rows, arguments.write)
    ]
    if bad:
        print(f"report.py: missed or not measured: {', '.join(bad)}", file=sys.stderr)
    return 1 if bad else 0


if __name__ == "__main__":
    sys.exit(main())
