"""What `picket run` adds to a command, beside the first release."""

import statistics

from lab.release import COMMIT, release

from .table import duration, ratio, show

ROWS = {"start": "picket run -- true"}


def elapsed(lab, *argv, within=()):
    """Nanoseconds from the fork to the wait. `within` is a command that execs the timer."""
    return float(lab.execute(*within, "measure", "command", 0, *argv).succeed().out.split()[-1])


def run(new_lab, rows, options):
    first = f"the same of {COMMIT}"
    commands = {
        ROWS["start"]: ["picket", "run", "--", "true"],
        "on one CPU": ["taskset", "-c", 0, "picket", "run", "--", "true"],
        "with --policy agent": ["picket", "run", "--policy", "agent", "--", "true"],
        first: [release(), "run", "--", "true"],
    }
    times = {name: [] for name in commands}
    with new_lab() as lab:
        for _ in range(options.rounds):
            for name, argv in commands.items():
                times[name].append(elapsed(lab, *argv))
    show(
        "From start to exit",
        ["command", "median", "fastest", f"to {COMMIT}"],
        *(
            [name, duration(statistics.median(t)), duration(min(t)), ratio(t, times[first])]
            for name, t in times.items()
        ),
    )
