"""What the sandboxes do. Each offence has an honest twin, which stays just inside the same rule."""

import shutil
from collections import namedtuple

from lab.dns import RESOLVER
from lab.isolation import BIN

# An offender outlasts any absence of the daemon, so one that ends by itself has been missed.
LINGER = 60
ALLOWED, NAME = ("192.0.2.10", 5000), "api.good.test"
FLOOD_EXECS = 4000
# A fork, an exec and an exit for each, and the flooder's own exec and exit.
FLOOD_EVENTS = 3 * FLOOD_EXECS + 2

# `rule` is what must kill it, if anything; otherwise it must print `output`.
Job = namedtuple("Job", "name script rule output on_request", defaults=(None, None, False))


def policy(edition):
    """Each edition differs from the last, in nothing that a job would notice."""
    flood = {"program": ["flood", "true"], "not": {"adopted": True}}
    allow = ["%s:%d" % ALLOWED, f"{NAME}:{ALLOWED[1]}", f"edition-{edition}.test:443"]
    return {
        "version": 1,
        "limits": {"processes": 30, "disk": "4MiB", "memory": "48MiB"},
        "network": {"allow": allow, "resolvers": [RESOLVER]},
        # The stream counts what it does not keep, and so the journal has the sum of all three.
        "stream": {
            "events": [{"on": ["fork", "exec", "exit"], "where": flood}],
            "rate": 1,
            "burst": 1,
        },
    }


def make_jobs(lab, denied):
    """The honest jobs, the offenders and the flooder, with the servers that they need."""
    lab.execute("sysctl", "net.ipv4.tcp_max_tw_buckets=0").succeed()
    lab.tcp(*ALLOWED)
    lab.tcp("192.0.2.11", ALLOWED[1])
    lab.dnsmasq(f"--host-record={NAME},192.0.2.11", log=False)
    programs = lab.directory("programs")
    grep = shutil.copy(BIN / "dial", programs / "grep")
    flood = shutil.copy(BIN / "spawn", programs / "flood")
    good, bad = "tcp %s %d" % ALLOWED, "tcp %s %d" % denied.endpoint

    honest = [
        Job("client", f"dial {good} 3", output="ok\n" * 3),
        Job("lookup", f"reach {ALLOWED[1]} {NAME}", output="ok\n"),
        Job("retries", f"dial {bad} 19", output="EPERM\n" * 19),
        Job("pool", "spawn processes 25", output="." * 25),
        Job("writer", "fill files 3; rm file-*; fill mmap 3", output=""),
        Job("memory", "hog memory 32 1", output=""),
    ]
    offenders = [
        Job("grep", f"{grep} {good}", "unexpected-network"),
        # It keeps on, as a SIGKILL of the daemon can lose the last second of the count.
        Job("burst", f"dial -p 20 {bad} {LINGER * 50}", "denied-connection-burst"),
        Job("storm", f"spawn processes 100 {LINGER}", "fork-storm"),
        Job("filler", "fill files 8", "disk-growth"),
        Job("mapper", f"fill mmap 8 {LINGER}", "disk-growth"),
        Job("hog", f"hog memory 64 {LINGER}", "memory-limit"),
    ]
    flooder = Job("flood", f"exec {flood} noisy {FLOOD_EXECS}", output="." * FLOOD_EXECS)
    return honest, offenders, flooder
