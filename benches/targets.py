#!/usr/bin/env python3
"""Prints the tables of docs/performance.md. Run it with the Python that suite/setup.sh installs.

Every contestant's results are checked before it is timed. Contestants take turns, and each time is
the best of 3 medians of 5 calls, with compilation, planning and files left out. A ratio is axloom's
speed over the best peer's. The compile time is that of `axloom build` with no cache.

Exits with 1 if a result is wrong, a peer is missing, or a bar that a flag asks for is missed.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from suite.processes import restart_with_settings

# The peers take seconds to import, so the restart comes first.
if __name__ == "__main__":
    restart_with_settings()

from suite.peers import WORKLOADS
from suite.tables import ONE, SECTIONS, SPLIT, Run, check
from suite.workloads import SETS

GROUPS = {"workloads": list(WORKLOADS), **SETS, **{name: [name] for name in WORKLOADS}}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("axloom", type=Path, help="the command line to time")
    add(
        "--only",
        action="append",
        choices=SECTIONS | GROUPS,
        metavar="NAME",
        help=f"a section ({', '.join(SECTIONS)}), a set ({', '.join(SETS)}) or a workload "
        f"({', '.join(WORKLOADS)}); may be repeated",
    )
    add(
        "--mesh",
        action="append",
        help=f"for the workloads, in place of {SPLIT} and {ONE}; may be repeated",
    )
    add("--json", type=Path, metavar="FILE", help="write the raw figures of all but `traffic`")
    add("--check", action="store_true", help="check the workloads' results, and time nothing")
    add("--at-least", type=float, default=0.0, metavar="R", help="a bar for each workload's ratios")
    add("--mean-at-least", type=float, default=0.0, metavar="R", help="a bar for each set's means")
    add("--targets", action="store_true", help="hold `mpi`, `sizes` and `calls` to their bars")
    options = parser.parse_args()

    only = options.only or (["workloads"] if options.check else list(SECTIONS))
    options.names = list(dict.fromkeys(name for word in only for name in GROUPS.get(word, [])))
    options.sections = list(dict.fromkeys("workloads" if word in GROUPS else word for word in only))
    if not shutil.which(options.axloom):
        parser.error(f"cannot run {options.axloom}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    if options.check and options.sections != ["workloads"]:
        parser.error("--check is for workloads alone")
    if (options.at_least or options.mean_at_least) and (options.check or not options.names):
        parser.error("--at-least and --mean-at-least need workloads that are timed")
    if options.targets and not {"mpi", "sizes", "calls"} & set(options.sections):
        parser.error("--targets needs one of mpi, sizes and calls")
    return options


def main() -> int:
    options = parse_options()
    meshes = list(dict.fromkeys(options.mesh or [SPLIT, ONE]))
    bars = options.at_least, options.mean_at_least, options.targets
    run = Run(options.axloom, options.names, meshes, *bars)
    for section in [check] if options.check else [SECTIONS[name] for name in options.sections]:
        section(run)
        if options.json:
            report = run.figures | {"faults": run.faults}
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    for fault in run.faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if run.faults else 0


if __name__ == "__main__":
    sys.exit(main())
