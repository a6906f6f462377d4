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


def run(new_lab, rows, options):
    for row in rows:
        with new_lab() as lab:
            daemon = lab.daemon()
            # Under this name, its first connection is an offence.
            grep = shutil.copy(BIN / "time_death", lab.work / "grep")
            ways = {
                BARE: ("time_death", lab.unwatched().cgroup, 0),
                "unexpected-network": (grep, daemon.watched, 1),
                "denied-connection-burst": ("time_death", daemon.watched, 20),
            }
            rounds = defaultdict(list)
            for _ in range(options.rounds):
                cores = len(os.sched_getaffinity(0)) if row == "kill-busy" else 0
                hogs = [lab.start("hog", "cpu", 60000) for _ in range(cores)]
                for way, (program, parent, denials) in ways.items():
                    timer = lab.execute(program, parent.path / "job", TRIALS, denials).succeed()
                    rounds[way].append([int(line) for line in timer.lines])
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
