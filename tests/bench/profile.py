"""Where the time goes that a watched unit of work takes beyond an unwatched one."""

import re
import subprocess
from collections import Counter

from lab.waiting import wait_until

from .table import show

PERIOD_NS = 50_000
SHOWN = 24
# While a guest that counts instructions waits for the host's files, its clock races.
PATIENCE = 100_000


class Profiler:
    """Samples the whole host until it is stopped."""

    def __init__(self, lab):
        self.lab, self.data = lab, lab.dir / lab.unique("perf")
        flags = "--all-cpus --no-buildid --no-bpf-event --synth no --event cpu-clock".split()
        flags += ["--count", PERIOD_NS, "--output", self.data]
        self.perf = lab.start(
            "perf", "record", *flags, "sh", "-c", "echo up; read _", stdin=subprocess.PIPE
        )
        wait_until(lambda: self.perf.out or not self.perf.alive, "perf", PATIENCE)

    def stop(self, total):
        """Divides `total` among the functions, by their samples."""
        self.perf.tell()
        assert self.perf.finish(PATIENCE).returncode == 0, self.perf
        script = self.lab.start("perf", "script", "--input", self.data, "--fields", "comm,ip,sym")
        assert script.finish(PATIENCE).returncode == 0, script
        samples = Counter(
            name_of(program, symbol)
            for program, *_, symbol in map(str.split, script.lines)
            if not program.startswith(("swapper", "perf", "python"))
        )
        return {name: total * count / samples.total() for name, count in samples.items()}


def name_of(program, symbol):
    if program.startswith(("picket", "pk-")):
        return "the daemon"
    return re.sub(r"^bpf_prog_[0-9a-f]+_|^bpf_(?=trampoline)|_\d+$", "", symbol)


def show_excess(title, watched, unwatched):
    whole = sum(unwatched.values())
    excess = Counter({name: time - unwatched.get(name, 0) for name, time in watched.items()})
    show(
        f"{title}: what watching adds, as a part of the unwatched cost",
        ["function", "adds"],
        *([name, f"{time / whole:.2%}"] for name, time in excess.most_common(SHOWN)),
        ["all", f"{sum(watched.values()) / whole - 1:.2%}"],
    )
