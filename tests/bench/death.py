"""From an offence to the death of a sandbox's last process, beside a bare write to cgroup.kill."""

import os
import shutil
import statistics
from collections import defaultdict

from lab.isolation import BIN

from .table import duration, ratio, show

ROWS = {"kill": "idle", "kill-busy": "every core busy"}
TRIALS = 20
BARE = "bare write to cgroup.kill"


def ways_to_die(lab, daemon):
    """For each cause, a function that makes so many trials, and returns their nanoseconds."""

    def timer(program, parent, denials):
        def time(trials):
            lines = lab.execute(program, parent.path / "job", trials, denials).succeed().lines
            return [int(line) for line in lines]

        return time

    # Under this name, its first connection is an offence.
    grep = shutil.copy(BIN / "time_death", lab.work / "grep")
    return {
        BARE: timer("time_death", lab.unwatched().cgroup, 0),
        "unexpected-network": timer(grep, daemon.watched, 1),
        "denied-connection-burst": timer("time_death", daemon.watched, 20),
    }


def run(new_lab, rows, options):
    for row in rows:
        with new_lab() as lab:
            ways = ways_to_die(lab, lab.daemon())
            rounds = defaultdict(list)
            for _ in range(options.rounds):
                cores = len(os.sched_getaffinity(0)) if row == "kill-busy" else 0
                hogs = [lab.start("hog", "cpu", 60000) for _ in range(cores)]
                for way, time in ways.items():
                    rounds[way].append(time(TRIALS))
                for hog in hogs:
                    hog.close()

        def cells(way):
            trials = sum(rounds[way], [])
            p99 = statistics.quantiles(trials, n=100, method="inclusive")[-1]
            medians = (map(statistics.median, rounds[name]) for name in (way, BARE))
            return [way, duration(statistics.median(trials)), duration(p99), ratio(*medians)]

        show(
            f"From offence to the death of four processes, {ROWS[row]}",
            ["cause", "median", "p99", "ratio to bare"],
            *map(cells, ways),
        )
