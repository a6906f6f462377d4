"""What ordinary work costs under each condition."""

import os
import statistics
from collections import defaultdict

from lab.dns import RESOLVER
from lab.process import NOBODY

from .table import duration, ratio, show

PORT = 5000
BY_ADDRESS = ("192.0.2.10", PORT)
BY_NAME = ("api.good.test", PORT)
POLICY = {"network": {"allow": ["%s:%d" % BY_ADDRESS, "%s:%d" % BY_NAME], "resolvers": [RESOLVER]}}

# Each is a work of tests/workloads/measure.c.
ROWS = {
    "getppid": ("getppid", ()),
    "open": ("open, read, close", ()),
    "write": ("4 KiB write that grows a file", ()),
    "connect": ("TCP connect cycle", BY_ADDRESS),
    "fork": ("fork and exec", ()),
    "bulk": ("1 MiB of bulk TCP", BY_ADDRESS),
    "lookup": ("DNS lookup and connect", BY_NAME),
}


# A condition sets the host up until its lab ends, and returns the cgroups to measure in.


def unwatched(lab):
    return {"unwatched": lab.unwatched()}


def empty_hook(lab):
    lab.start("empty_hook").wait_for_output("attached")
    return {"hook": lab.unwatched()}


def watched(lab):
    daemon = lab.daemon(POLICY)
    return {"inside": daemon.sandbox(), "outside": lab.unwatched()}


def run(new_lab, rows, options):
    # Client and server share one CPU, so that the cost is work done and not wake-ups.
    cpu = max(os.sched_getaffinity(0))
    times = defaultdict(list)
    with new_lab() as shared:
        disk = shared.filesystem("ext4")
        shared.execute("sysctl", "net.ipv4.tcp_max_tw_buckets=0").succeed()
        servers = [
            shared.start("measure", "serve", 0, "0.0.0.0", PORT, uid=NOBODY).wait_for_output(
                "serving"
            ),
            shared.dnsmasq(f"--host-record={BY_NAME[0]},192.0.2.11", log=False).process,
        ]
        for server in servers:
            os.sched_setaffinity(server.pid, {cpu})

        def measure(row, box):
            argv = ["taskset", "-c", cpu, "measure", row, options.milliseconds, *ROWS[row][1]]
            return float(box.run(*argv, cwd=disk).succeed().out)

        conditions = [unwatched, empty_hook, watched]
        for _ in range(options.rounds):
            for condition in conditions:
                with new_lab() as lab:
                    boxes = condition(lab)
                    for row in rows:
                        for place, box in boxes.items():
                            times[row, place].append(measure(row, box))
            conditions.append(conditions.pop(0))

    pairs = [
        ("hook", "unwatched"),
        ("inside", "unwatched"),
        ("inside", "hook"),
        ("outside", "hook"),
    ]
    show(
        "Cost of work: median ratio over the rounds (quartiles)",
        ["work", "unwatched", *(f"{a} / {b}" for a, b in pairs)],
        *(
            [
                ROWS[row][0],
                duration(statistics.median(times[row, "unwatched"])),
                *(ratio(times[row, a], times[row, b]) for a, b in pairs),
            ]
            for row in rows
        ),
    )
