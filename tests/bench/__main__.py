import argparse
import os
import platform

from lab.isolation import isolated
from lab.lab import Lab

from . import (
    calls,
    capacity,
    death,
    export,
    interface,
    journal,
    neighbours,
    overhead,
    packs,
    replay,
    scale,
    startup,
    task,
)

# Each has ROWS, and run(new_lab, rows, options), which prints its table.
PARTS = [
    overhead,
    task,
    interface,
    packs,
    death,
    neighbours,
    startup,
    calls,
    scale,
    capacity,
    export,
    journal,
    replay,
]


def main():
    names = [row for part in PARTS for row in part.ROWS]
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {' '.join(names)}")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--milliseconds", type=int, default=50, help="for each measurement")
    parser.add_argument("--mean", action="store_true", help="of the batches, and not their median")
    parser.add_argument("--wide", action="store_true", help="also picket with its other hooks")
    parser.add_argument("--profile", action="store_true", help="where the cost of work goes")
    parser.add_argument(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "READY", "COMMAND"),
        help="another monitor: its shell command, which is to watch the cgroup $SANDBOX, "
        "and what it prints once it does",
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no row {unknown.pop()}: choose from {' '.join(names)}")
    if options.rounds < 2:
        parser.error("a spread needs at least 2 rounds")

    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, {options.rounds} rounds", flush=True)
    with isolated() as top:
        for part in PARTS:
            if rows := [row for row in part.ROWS if row in (options.rows or names)]:
                part.run(lambda: Lab(top), rows, options)


main()
