"""A daemon with many live sandboxes: what it holds, what it uses idle, and what an event costs."""

import os
import statistics
import subprocess
import time
from collections import defaultdict

from lab.footprint import Footprint
from lab.process import NOBODY
from lab.waiting import wait_until

from .replay import idle_rules
from .table import duration, ratio, show

ROWS = {"scale": "many sandboxes"}
ROUNDS_MAX = 3
MIB = 1 << 20

SERVER = ("192.0.2.10", 5000)
CONNECTS = 5
EVENTS = CONNECTS + 3  # with a fork, an exec and an exit
# Each sandbox holds a log open, and runs a command for each line that it gets. They share one
# pipe, whose readers the kernel wakes in turn.
COMMAND = "dial tcp %s %d %d >&3" % (*SERVER, CONNECTS)
AGENT = f"exec 3>$$.log; {COMMAND}; echo; exec 9>&-; while read line; do {COMMAND}; echo; done"
# After each of a sandbox's first 16 execs, the daemon looks for a new resolv.conf.
WARM_UP = "/bin/true; " * 16
COMMANDS, COMMANDS_A_SECOND = 1000, 250
# The daemon looks at an idle sandbox ever less often, down to once in 8 s.
SETTLE_SECONDS, IDLE_SECONDS = 8, 8

NETWORK = {"extends": "agent", "network": {"allow": ["%s:%d" % SERVER]}}
FEW, FEW_RULES = "100 sandboxes", "100, with 10 rules"
# Each has its sandboxes that work, those that stand by, a policy, and what it is compared with.
CONDITIONS = {
    FEW: (100, 0, NETWORK, FEW),
    "1,000, of which 100 work": (100, 900, NETWORK, FEW),
    "1,000, which all work": (1000, 0, NETWORK, FEW),
    "the same, with limits.memory": (1000, 0, {**NETWORK, "limits": {"memory": "1GiB"}}, FEW),
    FEW_RULES: (100, 0, {**NETWORK, "extends": None, "rules": idle_rules(10)}, FEW_RULES),
    "100, with 100 rules": (
        100,
        0,
        {**NETWORK, "extends": None, "rules": idle_rules(100)},
        FEW_RULES,
    ),
}


class Fleet:
    """A daemon, and sandboxes that have each run one command."""

    def __init__(self, lab, workers, bystanders, policy):
        self.daemon = lab.daemon(policy)
        self.footprint = Footprint(self.daemon)
        self.empty = self.held()
        self.count = self.commands = workers + bystanders
        self.crowds = [
            lab.start("crowd", self.daemon.watched, *span, "sh", "-c", agent, stdin=subprocess.PIPE)
            for *span, agent in ((0, workers, WARM_UP + AGENT), (workers, bystanders, AGENT))
        ]
        for crowd in self.crowds:
            lab.own(crowd)
        self.wait()
        assert [row["state"] for row in self.daemon.ps().values()] == ["running"] * self.count

    def held(self):
        return self.footprint.memory(), self.footprint.map_memory()

    def wait(self):
        wait_until(lambda: sum(len(c.out) for c in self.crowds) == self.commands, "commands", 300)

    def cost_of_an_event(self, idle):
        """The daemon's CPU time under a steady load, sampling included, beyond its idle share."""
        before = self.daemon.status()
        began, used = time.monotonic(), self.footprint.cpu()
        for i in range(COMMANDS):
            time.sleep(max(began + i / COMMANDS_A_SECOND - time.monotonic(), 0))
            self.crowds[0].tell()
        self.commands += COMMANDS
        self.wait()
        used = self.footprint.cpu() - used - idle * (time.monotonic() - began) * 1e9
        self.daemon.ps()
        after = self.daemon.status()
        assert after["events"] - before["events"] >= COMMANDS * EVENTS, (before, after)
        assert (after["lost_events"], after["kills"]) == (before["lost_events"], 0), after
        return used / (COMMANDS * EVENTS)


def measure(lab, fleet, cpu, milliseconds):
    time.sleep(SETTLE_SECONDS)
    figures = {"idle": fleet.footprint.share_of_a_core(IDLE_SECONDS)}
    figures["event"] = fleet.cost_of_an_event(figures["idle"])
    figures["resident"], figures["maps"] = fleet.held()
    figures["each"] = (sum(fleet.held()) - sum(fleet.empty)) / fleet.count

    # Against a neighbour that is measured at the same moment, as the host's speed drifts.
    argv = ["taskset", "-c", cpu, "measure", "connect", milliseconds, *SERVER]
    boxes = fleet.daemon.sandbox(), lab.unwatched()
    pairs = [[float(box.run(*argv).succeed().out.split()[0]) for box in boxes] for _ in range(5)]
    figures["hooks"] = statistics.median(inside / outside for inside, outside in pairs)
    return figures


def run(new_lab, rows, options):
    cpu = max(os.sched_getaffinity(0))
    results = defaultdict(list)
    order = list(CONDITIONS)
    with new_lab() as shared:
        shared.execute("sysctl", "net.ipv4.tcp_max_tw_buckets=0").succeed()
        server = shared.start("measure", "serve", 0, *SERVER, uid=NOBODY).wait_for_output("serving")
        os.sched_setaffinity(server.pid, {cpu})
        for _ in range(min(options.rounds, ROUNDS_MAX)):
            for name in order:
                with new_lab() as lab:
                    fleet = Fleet(lab, *CONDITIONS[name][:-1])
                    figures = measure(lab, fleet, cpu, options.milliseconds)
                for key, value in figures.items():
                    results[name, key].append(value)
            order.append(order.pop(0))

    def median(name, key):
        return statistics.median(results[name, key])

    def relative(name, key):
        return ratio(results[name, key], results[CONDITIONS[name][-1], key])

    show(
        "What a daemon holds, and what it uses while its sandboxes are idle",
        ["condition", "resident", "maps", "of both, for each sandbox", "share of a core"],
        *(
            [
                name,
                *(f"{median(name, key) / MIB:.1f} MiB" for key in ("resident", "maps")),
                f"{median(name, 'each') / 1024:.1f} KiB",
                f"{median(name, 'idle'):.2%}",
            ]
            for name in CONDITIONS
        ),
    )
    show(
        f"The cost of an event, at {COMMANDS_A_SECOND * EVENTS:,} a second",
        ["condition", "compared with", "daemon's CPU", "ratio", "TCP cycle inside, ratio"],
        *(
            [
                name,
                base,
                duration(median(name, "event")),
                *(relative(name, key) for key in ("event", "hooks")),
            ]
            for name, (*_, base) in CONDITIONS.items()
        ),
    )
