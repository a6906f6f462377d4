"""What one daemon holds as its sandboxes grow in number."""

import subprocess
import time

from lab.footprint import Footprint
from lab.waiting import wait_until

from .table import show

ROWS = {"capacity": "up to 10,000 sandboxes"}
STEPS = [0, 1000, 5000, 10000]
MIB = 1 << 20
# Each has run a command, and waits for the end of its input.
AGENT = "/bin/true; exec 9>&-; read line"
# The daemon looks at an idle sandbox ever less often, down to once in 8 s.
SETTLE_SECONDS, IDLE_SECONDS = 14, 8


def run(new_lab, rows, options):
    table = []
    with new_lab() as lab:
        daemon = lab.daemon("agent")
        footprint = Footprint(daemon)
        for before, count in zip([0, *STEPS], STEPS):
            argv = [daemon.watched, before, count - before, "sh", "-c", AGENT]
            lab.own(lab.start("crowd", *argv, stdin=subprocess.PIPE))
            wait_until(lambda: daemon.status()["sandboxes"] == count, "the sandboxes", 600)
            time.sleep(SETTLE_SECONDS)
            idle = footprint.share_of_a_core(IDLE_SECONDS)
            held = footprint.memory(), footprint.memory("RssAnon"), footprint.map_memory()
            table.append([f"{count:,}", *(f"{size / MIB:.1f} MiB" for size in held), f"{idle:.2%}"])
        assert not daemon.records("gap")
    show(
        "What a daemon holds, under the policy agent",
        ["sandboxes", "resident", "of that, its own", "maps", "of a core, idle"],
        *table,
    )
