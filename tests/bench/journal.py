"""How the time to read the end of a journal grows with the journal."""

import json
import resource
import statistics
import subprocess
from datetime import datetime, timedelta, timezone

from lab.isolation import BIN
from lab.journal import Journal, process

from .table import duration, ratio, show

ROWS = {
    "events-last": ["events", "-n", "10"],
    "events-since": ["events", "--since", "1m"],
    "explain": ["explain", "job-last"],
    "explain-oldest": ["explain", "job-0"],
}
SEGMENT = 4 << 20
EVENTS = 20


def lines_of_task(journal, name, when):
    """A sandbox's life, with a call for each event. It ends with a kill."""
    ident = f"{hash(name) % 2**64:016x}"
    sandbox = {"id": ident, "name": name, "cgroup": f"/agents/{name}", "policy": "agent"}
    event = {"summary": "curl tried to reach example.com:443", "event": "connect"}
    event |= {"addr": "192.0.2.7", "port": 443, "protocol": "tcp", "process": process()}
    kill = {"id": ident[::-1], "rule": "canary", "reason": "curl read a canary", "confirmed": True}
    events = [("event", event | {"call": {"id": f"{ident}-{i // 4}"}}) for i in range(EVENTS)]
    for type, members in [("start", {}), *events, ("kill", kill), ("end", {"outcome": "killed"})]:
        journal.seq += 1
        record = {"v": 1, "seq": journal.seq, "time": when, "type": type, "sandbox": sandbox}
        yield json.dumps(record | members, separators=(",", ":")) + "\n"


def make(lab, segments):
    """So many archives of yesterday, and an empty segment. Returns their bytes too."""
    journal, tasks, total = Journal(lab), 0, 0
    yesterday = f"{datetime.now(timezone.utc) - timedelta(days=1):%Y-%m-%dT%H:%M:%S.%f000Z}"
    for segment in range(segments):
        with journal.active.open("w") as file:
            while file.tell() < SEGMENT - 32768:
                file.writelines(lines_of_task(journal, f"job-{tasks}", yesterday))
                tasks += 1
            total += file.tell()
        journal.active = journal.dir / f"{journal.seq + 1:020}.jsonl"
        journal.active.touch()
        # In parts, or the journal's cap would take the oldest before they are packed.
        if segment % 25 == 24 or segment == segments - 1:
            journal.summarize()
    return journal, total


def add_last_task(journal):
    """An hour ahead, so that it stays within the last minute however long the rounds take."""
    soon = f"{datetime.now(timezone.utc) + timedelta(hours=1):%Y-%m-%dT%H:%M:%S.%f000Z}"
    journal.seq = json.loads(journal.run("events", "--json", "-n", 1).out)["seq"]
    with journal.active.open("a") as file:
        file.writelines(lines_of_task(journal, "job-last", soon))


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1e9


def took(journal, argv):
    """CPU time, as the files are in memory. The lab's launcher would add its own to both sides."""
    argv = [BIN / "picket", *argv, "--state-dir", journal.state_dir]
    start = cpu_of_children()
    done = subprocess.run(argv, capture_output=True)
    nanoseconds = cpu_of_children() - start
    assert done.returncode == 0 and done.stdout.count(b"\n") >= 10, done
    return nanoseconds


def run(new_lab, rows, options):
    with new_lab() as lab:
        (small, little), (large, much) = make(lab, 1), make(lab, 100)
        for journal in (small, large):
            add_last_task(journal)
        table = [["picket", f"{little / 2**20:.0f} MiB", f"{much / 2**20:.0f} MiB", "ratio"]]
        for row in rows:
            pairs = [[took(j, ROWS[row]) for j in (small, large)] for _ in range(options.rounds)]
            before, after = zip(*pairs)
            medians = (duration(statistics.median(times)) for times in (before, after))
            table.append([" ".join(ROWS[row]), *medians, ratio(after, before)])
    show("CPU time to read a journal, and one 100 times as large", *table)
