"""A whole task of an agent: a clone, packages from a mirror, a build and its tests."""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

from lab import usual_task
from lab.dns import RESOLVER

from .table import duration, ratio, show

# How many run at once, and the most rounds that each is given.
ROWS = {"task": (1, 15), "tasks": (50, 3)}
PATIENCE = 1800


def busy_time():
    """Nanoseconds of all the host's CPUs, so with the daemon's and the kernel's."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:8])
    user, nice, system, _, _, interrupts, soft_interrupts = ticks
    return (user + nice + system + interrupts + soft_interrupts) * 1e9 / os.sysconf("SC_CLK_TCK")


def measure(boxes, argv, disk):
    began, used = time.monotonic_ns(), busy_time()
    for job in [box.start(*argv, cwd=disk, env={"TMPDIR": str(disk)}) for box in boxes]:
        job.finish(PATIENCE).succeed()
    return {"wall": time.monotonic_ns() - began, "cpu": busy_time() - used}


def run(new_lab, rows, options):
    times = defaultdict(list)
    with new_lab() as shared:
        served = shared.directory("served")
        usual_task.publish_packages(served)
        web = shared.web(served)
        shared.dnsmasq(f"--address=/{usual_task.MIRROR}/{web.host}", log=False)
        mirror = f"{usual_task.MIRROR}:{web.port}"
        argv = ["sh", "-c", usual_task.JOB, "job", f"http://{mirror}"]
        argv += usual_task.publish_project(served, seed=1)
        policy = {"extends": "agent", "network": {"allow": [mirror], "resolvers": [RESOLVER]}}

        def turn(count, watched):
            with new_lab() as lab:
                daemon = watched and lab.daemon(policy)
                make = daemon.sandbox if watched else lab.unwatched
                boxes = [make(f"task-{i}") for i in range(count)]
                figures = measure(boxes, argv, lab.filesystem("ext4", 1024))
                assert not watched or not daemon.records("kill") + daemon.records("gap")
                return figures

        # It fills the caches.
        turn(1, False)
        for row in rows:
            count, most = ROWS[row]
            for i in range(min(options.rounds, most)):
                for watched in (False, True) if i % 2 else (True, False):
                    for key, value in turn(count, watched).items():
                        times[row, key, watched].append(value)

    def cells(row, key):
        unwatched = times[row, key, False]
        return duration(statistics.median(unwatched)), ratio(times[row, key, True], unwatched)

    show(
        "A whole task, under the policy agent",
        ["at once", "unwatched", "watched, as a multiple", "the host's CPU time", "watched"],
        *([str(ROWS[row][0]), *cells(row, "wall"), *cells(row, "cpu")] for row in rows),
    )
