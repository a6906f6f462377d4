"""What a harness pays for a sandbox and for a call, beside one `picket run` for each."""

import statistics

from lab.requests import ALICE, as_user, serving

from .startup import elapsed
from .table import duration, ratio, show

ROWS = {"calls": "picket create, exec, set and rm"}
POLICY = {"phases": {"one": {}, "two": {"limits": {"processes": 99}}}, "phase": "one"}


def run(new_lab, rows, options):
    with new_lab() as lab:
        daemon = serving(lab)
        member = " ".join(map(str, as_user(ALICE)))

        def command(name, rest=""):
            return f"{member} picket {name} --state-dir {daemon.state_dir} box {rest}"

        # With none, the hooks on syscalls would come and go.
        daemon.command("create", "other").succeed()
        steps = {
            "true, unwatched": f"{member} true",
            "picket create": command("create", f"--policy {lab.policy(POLICY)}"),
            "its first exec": command("exec", "true"),
            "a later exec": command("exec", "true"),
            "picket set --phase": command("set", "--phase two"),
            "picket rm": command("rm"),
            "picket run -- true": "picket run -- true",
        }
        times = {name: [] for name in steps}
        for _ in range(options.rounds):
            for name, words in steps.items():
                times[name].append(elapsed(lab, words))
    show(
        "From start to exit, with the move into a cgroup that launches it",
        ["command", "median", "to picket run"],
        *(
            [name, duration(statistics.median(t)), ratio(t, times["picket run -- true"])]
            for name, t in times.items()
        ),
    )
