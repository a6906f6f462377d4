"""What ordinary work costs under each condition."""

import os
import re
import shutil
import statistics
import time
from collections import defaultdict
from pathlib import Path

from lab.dns import RESOLVER
from lab.isolation import CHECKOUT, STAGE
from lab.process import NOBODY
from lab.waiting import GUEST, wait_until

from . import profile
from .table import duration, ratio, show

PORT = 5000
BY_ADDRESS = ("192.0.2.10", PORT)
BY_NAME = ("api.good.test", PORT)
POLICY = {
    "extends": "agent",
    "network": {"allow": ["%s:%d" % BY_ADDRESS, "%s:%d" % BY_NAME], "resolvers": [RESOLVER]},
}
TRUE = STAGE / "true" if GUEST else "/bin/true"
ENGINE = [f"build/userspace/engine/{c.stem}.o" for c in CHECKOUT.glob("userspace/engine/*.c")]

# Each is a work of tests/workloads/measure.c.
ROWS = {
    "getppid": ("getppid", ()),
    "filtered": ("getppid under seccomp", ()),
    "open": ("open, read, close", ()),
    "write": ("4 KiB write that grows a file", ()),
    "connect": ("TCP connect cycle", BY_ADDRESS),
    "fork": ("fork and exec", (TRUE,)),
    "bulk": ("1 MiB of bulk TCP", BY_ADDRESS),
    "lookup": ("DNS lookup and connect", BY_NAME),
    "writer": ("a file of 500 MiB", ()),
    "build": ("parallel C build", ("make", "-Bs", f"-j{os.cpu_count()}", "Q=@", "V=1", *ENGINE)),
}


# A condition sets the host up until its lab ends. It returns the cgroups to measure in, each with
# the process that watches it.


def unwatched(lab):
    return {"unwatched": (lab.unwatched(), None)}


def empty_hook(lab):
    lab.start("empty_hook").wait_for_output("attached")
    return {"hook": (lab.unwatched(), None)}


def watched(lab):
    daemon = lab.daemon(POLICY)
    return {"inside": (daemon.sandbox(), daemon.process), "outside": (lab.unwatched(), None)}


def watched_wide(lab):
    daemon = lab.daemon(POLICY, ["--syscall-hooks", "wide"])
    return {"picket, wide": (daemon.sandbox(), daemon.process)}


def watched_without_refusals(lab):
    daemon = lab.daemon(POLICY | {"seccomp_refusals": False})
    return {"picket, no seccomp_refusals": (daemon.sandbox(), daemon.process)}


def peer(name, ready, command):
    def condition(lab):
        box = lab.unwatched()
        monitor = lab.start("sh", "-c", f"exec {command}", env={"SANDBOX": str(box.cgroup.path)})
        wait_until(lambda: ready in monitor.out + monitor.err or not monitor.alive, name, 600)
        assert monitor.alive, monitor
        return {name: (box, monitor)}

    return condition


def resident_mib(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def wait_until_unhooked(lab):
    """The kernel takes its time to let go of the last condition's programs."""

    def hooked():
        return re.search("narrow|syscall_exit", lab.execute("bpftool", "prog").succeed().out)

    deadline = time.monotonic() + (60 if GUEST else 2)
    while hooked() and time.monotonic() < deadline:
        time.sleep(0.1)


def start_servers(lab, cpu):
    lab.execute("sysctl", "net.ipv4.tcp_max_tw_buckets=0").succeed()
    servers = [
        lab.start("measure", "serve", 0, "0.0.0.0", PORT, uid=NOBODY).wait_for_output("serving"),
        lab.dnsmasq(f"--host-record={BY_NAME[0]},192.0.2.11", log=False).process,
    ]
    for server in servers:
        os.sched_setaffinity(server.pid, {cpu})


def furnish(lab):
    """Returns the directory to work in."""
    disk = lab.filesystem("ext4", 640)
    for part in "Makefile", "deploy", "userspace", "bpf":
        lab.execute("cp", "-r", CHECKOUT / part, disk).succeed()
    # A guest would wait for its host at each open of the host's files, libraries too.
    if GUEST:
        lab.mount("/etc/passwd", "--bind", shutil.copy("/etc/passwd", lab.dir))
        shutil.copy("/bin/busybox", TRUE)
    return disk


def run(new_lab, rows, options):
    # Client and server share one CPU, so that the cost is work done and not wake-ups.
    cpu = max(os.sched_getaffinity(0))
    conditions = [
        unwatched,
        empty_hook,
        watched,
        *[watched_wide, watched_without_refusals] * options.wide,
    ]
    conditions += [peer(*given) for given in options.peer]
    times, resident = defaultdict(list), {}

    def measure(row, box):
        argv = ["measure", row, options.milliseconds, *ROWS[row][1]]
        job = box.run(*["taskset", "-c", cpu] * (row != "build"), *argv, cwd=disk).succeed()
        return float(job.out.split()[options.mean])

    with new_lab() as shared:
        disk = furnish(shared)
        if options.profile:
            show_profiles(new_lab, rows, cpu, measure)
            return
        start_servers(shared, cpu)
        for _ in range(options.rounds):
            for condition in conditions:
                with new_lab() as lab:
                    wait_until_unhooked(lab)
                    boxes = condition(lab)
                    for row in rows:
                        for place, (box, _) in boxes.items():
                            times[row, place].append(measure(row, box))
                    resident |= {at: resident_mib(by) for at, (_, by) in boxes.items() if by}
            conditions.append(conditions.pop(0))

    show_costs(rows, times)
    if len(resident) > 1:
        show_monitors(rows, times, resident)


def show_profiles(new_lab, rows, cpu, measure):
    shares = {}
    for condition, place in (unwatched, "unwatched"), (watched, "inside"):
        with new_lab() as lab:
            box, _ = condition(lab)[place]
            for row in rows:
                profiler = profile.Profiler(lab)
                # Servers that had to wait for perf would give up.
                with new_lab() as brief:
                    start_servers(brief, cpu)
                    cost = measure(row, box)
                shares[row, place] = profiler.stop(cost)
    for row in rows:
        profile.show_excess(ROWS[row][0], shares[row, "inside"], shares[row, "unwatched"])


def show_costs(rows, times):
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


def show_monitors(rows, times, resident):
    show(
        "Each monitor, as a multiple of the unwatched cost",
        ["monitor", *rows, "resident"],
        *(
            [
                "picket" if place == "inside" else place,
                *(ratio(times[row, place], times[row, "unwatched"]) for row in rows),
                f"{mib:.0f} MiB",
            ]
            for place, mib in resident.items()
        ),
    )
