"""What every pack adds to an open that matches none of their sets."""

import os
import statistics
from collections import defaultdict

from lab.isolation import CHECKOUT

from .table import duration, ratio, show

ROWS = {"packs": "an open that matches nothing"}
POLICIES = {
    "none": {},
    "all": {"packs": sorted(p.stem for p in (CHECKOUT / "rules/packs").glob("*.json"))},
}
POLICIES["all"]["packs"].remove("anomalies")
DEEP = "project/src/package/module/source.py"


def run(new_lab, rows, options):
    cpu = max(os.sched_getaffinity(0))
    times = defaultdict(list)
    with new_lab() as lab:
        deep = lab.work / DEEP
        deep.parent.mkdir(parents=True)
        deep.write_text("x" * 64)
        paths = {"/etc/passwd": "/etc/passwd", f"{len(deep.parts) - 1} names deep": deep}
        # One daemon has both, so that they take turns under the same hooks.
        daemon = lab.daemon()
        for name, policy in POLICIES.items():
            daemon.command("create", name, "--policy", lab.policy(policy)).succeed()
        for _ in range(options.rounds):
            for title, path in paths.items():
                for name in POLICIES:
                    argv = ["taskset", "-c", cpu, "measure", "open", options.milliseconds, path]
                    job = daemon.command("exec", name, "--", *argv).succeed()
                    times[title, name].append(float(job.out.split()[options.mean]))
        for name in POLICIES:
            daemon.command("rm", name).succeed()
    show(
        "Open, read and close of a file that no set has: median ratio over the rounds (quartiles)",
        ["file", "no pack", "every pack / no pack"],
        *(
            [
                title,
                duration(statistics.median(times[title, "none"])),
                ratio(times[title, "all"], times[title, "none"]),
            ]
            for title in paths
        ),
    )
