"""What the gate at an interface costs: the same work through two veths, of which one is gated."""

import os
import statistics
from collections import defaultdict

from lab.network_stack import Namespace, gate

from .overhead import BY_ADDRESS, BY_NAME, POLICY, start_servers
from .table import duration, ratio, show

ROWS = {
    "veth-bulk": ("1 MiB of bulk TCP", ("bulk", *BY_ADDRESS)),
    "veth-connect": ("TCP connect cycle", ("connect", *BY_ADDRESS)),
    "veth-lookup": ("DNS lookup and connect", ("lookup", *BY_NAME)),
}


def run(new_lab, rows, options):
    cpu = max(os.sched_getaffinity(0))
    times = defaultdict(list)
    with new_lab() as lab:
        start_servers(lab, cpu)
        stacks = [Namespace(lab, subnet=subnet) for subnet in (77, 78)]
        plain, gated = stacks
        gate(gated, lab.daemon(), POLICY)
        for stack in stacks:
            stack.run("sysctl", "net.ipv4.tcp_max_tw_buckets=0").succeed()
        for _ in range(options.rounds * 4):
            for row in rows:
                work, *argv = ROWS[row][1]
                for stack in stacks:
                    job = stack.run(
                        "taskset", "-c", cpu, "measure", work, options.milliseconds, *argv
                    )
                    times[row, stack].append(float(job.succeed().out.split()[options.mean]))
            stacks.reverse()

    show(
        "Through a veth: median ratio over the rounds (quartiles)",
        ["work", "ungated", "gated / ungated"],
        *(
            [
                ROWS[row][0],
                duration(statistics.median(times[row, plain])),
                ratio(times[row, gated], times[row, plain]),
            ]
            for row in rows
        ),
    )
