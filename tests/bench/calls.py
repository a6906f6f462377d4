"""What a harness pays for a sandbox and for a call, beside a command that only starts another."""

import statistics

from lab.requests import ALICE, as_user, serving

from .startup import elapsed
from .table import duration, ratio, show

ROWS = {"calls": "picket create, exec, set and rm"}
POLICY = {
    "extends": "agent",
    "phases": {"one": {}, "two": {"limits": {"processes": 99}}},
    "phase": "one",
}


def run(new_lab, rows, options):
    with new_lab() as lab:
        daemon = serving(lab, "--policy", "agent")

        def picket(command, *rest):
            return ["picket", command, "--state-dir", daemon.state_dir, *rest]

        # With none, the hooks on syscalls would come and go.
        daemon.command("create", "other").succeed()
        steps = {
            "env true": ["env", "true"],
            "picket create": picket("create", "box", "--policy", lab.policy(POLICY)),
            "its first exec": picket("exec", "box", "true"),
            "a later exec": picket("exec", "box", "true"),
            "picket set --phase": picket("set", "box", "--phase", "two"),
            "picket rm": picket("rm", "box"),
            "picket run --daemon": picket("run", "--daemon", "true"),
        }
        times = {name: [] for name in steps}
        for _ in range(options.rounds):
            for name, argv in steps.items():
                times[name].append(elapsed(lab, *argv, within=as_user(ALICE)))
    show(
        "From start to exit, for a user who is not root",
        ["command", "median", "to env true"],
        *(
            [name, duration(statistics.median(t)), ratio(t, times["env true"])]
            for name, t in times.items()
        ),
    )
