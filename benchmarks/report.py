#!/usr/bin/env python3
"""Measures Railweave beside NCCL's own IB transport, and prints the tables that the docs show.

Exit status: 0 every target is met, 1 one is missed or cannot be measured, 2 wrong usage.
Each miss is named on stderr.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

import connections
import events
import headline
import instructions
import pinned
import rows
import shared_core
import sharing
import softroce
import speed
from bed import BACKENDS, SOURCE, Bed, BedError, Choice
from targets import Targets

# A table goes to whichever of these has its marks.
PAGES = ("README.md", "docs/performance.md", "docs/contributing/benchmarks.md")

SECTIONS: dict[str, Callable[[Bed, Targets], str]] = {
    "instructions": instructions.comparison,
    "nic-work": instructions.nic_work,
    "neighbours": instructions.neighbours,
    "sharing": sharing.shared_lines,
    "shared-core": shared_core.shares,
    "healthy-link": speed.healthy_link,
    "uneven": speed.uneven,
    "ecmp": speed.ecmp,
    "softroce": softroce.bandwidth,
    "pinned": pinned.comparison,
    "connections": connections.unit_costs,
    "flatness": connections.flatness,
    "projection": connections.projection,
    "events": events.merging,
    "headline": headline.summary,
}

# For tuning; printed only when named.
DETAILS: dict[str, Callable[[Bed, Targets], str]] = {
    "hottest": instructions.hottest,
    "every-size": speed.every_size,
}

# The sections that --rows and --transports narrow.
BY_ROW = ("instructions", "nic-work", "hottest")
BY_TRANSPORT = (*BY_ROW, "pinned")
TRANSPORTS = (*BACKENDS, "nccl")


def make_parser() -> argparse.ArgumentParser:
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
        help="'installed', releases to download, or paths of libnccl (%(default)s). "
        "Ratios of counts are to the first",
    )
    parser.add_argument(
        "--write", action="store_true", help=f"put the tables and plots into {', '.join(PAGES)}"
    )
    parser.add_argument(
        "--rows",
        default="",
        metavar="TEXT",
        help=f"in {', '.join(BY_ROW)}: only the row of this name, or else those with it in theirs",
    )
    parser.add_argument(
        "--transports",
        type=lambda text: text.split(","),
        default=TRANSPORTS,
        metavar="LIST",
        help=f"in {', '.join(BY_TRANSPORT)}: only some of {','.join(TRANSPORTS)}. "
        "Without nccl there are no ratios to judge",
    )
    parser.add_argument(
        "--plugin", type=Path, metavar="PATH", help="another build of Railweave's library"
    )
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args()
    for option, given, sections in (
        ("--rows", arguments.rows, BY_ROW),
        ("--transports", arguments.transports != TRANSPORTS, BY_TRANSPORT),
    ):
        if given and (arguments.write or not set(arguments.sections or SECTIONS) <= {*sections}):
            parser.error(f"{option} goes with {', '.join(sections)}, and without --write")
    if not rows.named(arguments.rows):
        known = "; ".join(row.name for row in rows.ROWS)
        parser.error(f"no row has '{arguments.rows}'. They are: {known}")
    for name in arguments.transports:
        if name not in TRANSPORTS:
            parser.error(f"there is no transport '{name}'. They are: {', '.join(TRANSPORTS)}")
    if arguments.plugin and arguments.write:
        parser.error("--plugin goes without --write")
    for name in arguments.sections:
        if name not in SECTIONS | DETAILS:
            parser.error(f"there is no section '{name}'")
    if not (arguments.build / "benchmarks/measure").exists():
        parser.error(
            f"{arguments.build}/benchmarks/measure is missing. Give --build, and run 'make benchmarks/measure connectx-nic' there"
        )
    return arguments


def write_section(bed: Bed, name: str, text: str) -> None:
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    pages = [SOURCE / page for page in PAGES if block.search((SOURCE / page).read_text())]
    if len(pages) != 1:
        raise BedError(
            f"exactly one of {', '.join(PAGES)} needs the lines "
            f"'<!-- {name} -->' and '<!-- end -->'"
        )
    page = pages[0]
    page.write_text(block.sub(lambda _: f"\n{text}\n\n", page.read_text(), count=1))
    if name == "healthy-link":
        import plots  # only this needs matplotlib

        plots.draw_all(bed, page.parent / "images")


def report_section(bed: Bed, name: str, write: bool) -> bool:
    print(f"## {name}\n", flush=True)
    targets = Targets()
    try:
        text = (SECTIONS | DETAILS)[name](bed, targets)
        print(text + "\n", flush=True)
        if write and name in SECTIONS:
            write_section(bed, name, text)
    except BedError as error:
        print(f"report.py: cannot measure {name}: {error}", file=sys.stderr)
        return False
    for miss in targets.misses:
        print(f"report.py: missed in {name}: {miss}", file=sys.stderr)
    return not targets.misses


def main() -> int:
    arguments = parse_arguments()
    choice = Choice(arguments.rows, arguments.transports, arguments.plugin)
    try:
        bed = Bed(arguments.build, arguments.nccl.split(","), choice)
    except BedError as error:
        print(f"report.py: {error}", file=sys.stderr)
        return 1
    bad = [
        name
        for name in arguments.sections or SECTIONS
        if not report_section(bed, name, arguments.write)
    ]
    if bad:
        print(f"report.py: missed or not measured: {', '.join(bad)}", file=sys.stderr)
    return 1 if bad else 0


if __name__ == "__main__":
    sys.exit(main())
