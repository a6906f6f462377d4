"""What `picket run` adds to a command."""

import statistics
import time

from .table import duration, show

ROWS = {"start": "picket run -- true"}


def run(new_lab, rows, options):
    times = {"env true": [], ROWS["start"]: []}
    with new_lab() as lab:
        for _ in range(options.rounds):
            for command, samples in times.items():
                start = time.monotonic_ns()
                # With a timeout, wait() would poll.
                assert lab.start(*command.split()).wait() == 0, command
                samples.append(time.monotonic_ns() - start)
    show(
        "From start to exit, with the move into a cgroup that launches it",
        ["command", "median", "fastest"],
        *(
            [command, duration(statistics.median(t)), duration(min(t))]
            for command, t in times.items()
        ),
    )
