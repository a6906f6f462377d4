"""A journal written by a test, for the commands that need no daemon."""

import gzip
import json
from datetime import datetime, timedelta

from .waiting import wait_until

START = datetime(2026, 3, 1, 12)
# Markup, a mention, a terminal escape, a newline, a C1 control, a bidi override, and quotes.
HOSTILE = "<img src=x onerror=alert(1)><!channel>`\x1b]0;owned\x07\n\x9b2J\u202e\"'\\\ufffd"
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CALL = {"id": "c1", "tool": "pytest", "traceparent": f"00-{TRACE}-{SPAN}-01"}


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


def sandbox(name="job"):
    identity = str(int.from_bytes(name.encode()[-6:], "big"))
    return {"id": identity, "name": name, "cgroup": f"/agents/{name}", "policy": "default"}


def process(program="curl", pid=40, ppid=30):
    return {"pid": pid, "ppid": ppid, "program": program, "exe": f"/bin/{program}"} | {
        "argv": [program, "-s"]
    }


def summarized(archive):
    """Whether it ends with an empty gzip member."""
    return archive.read_bytes().endswith(b"\3" + bytes(9))


class Journal:
    """Record N is stamped N seconds after START."""

    def __init__(self, lab):
        self.lab = lab
        self.state_dir = lab.dir / lab.unique("state")
        self.dir = self.state_dir / "journal"
        self.state_dir.mkdir(mode=0o700)
        self.dir.mkdir(mode=0o750)
        self.seq = 0
        self.active = None
        self.rotate()

    def rotate(self):
        old, self.active = self.active, self.dir / f"{self.seq + 1:020}.jsonl"
        self.active.touch()
        if old:
            old.with_suffix(".jsonl.gz").write_bytes(gzip.compress(old.read_bytes()))
            old.unlink()

    def summarize(self):
        """Has a daemon pack each complete segment and give it its summary."""
        daemon = self.lab.daemon(state_dir=self.state_dir)
        for name in sorted({path.name[:20] for path in self.dir.glob("*.jsonl*")})[:-1]:
            archive = self.dir / f"{name}.jsonl.gz"
            wait_until(lambda: archive.exists() and summarized(archive), f"the summary of {name}")
        daemon.close()

    def expire(self):
        for segment in self.dir.glob("*.gz"):
            segment.unlink()

    def add(self, type, name="job", **members):
        self.seq += 1
        record = {"v": 1, "seq": self.seq, "time": stamp(self.seq), "type": type}
        record |= {"sandbox": sandbox(name), **members}
        with self.active.open("a") as file:
            print(json.dumps(record, separators=(",", ":")), file=file)
        return record

    def verdict(self, type="kill", name="job", rule="canary", program="curl", **members):
        members = {"reason": f"{program} read a canary", "process": process(program), **members}
        if type == "kill":
            members = {"confirmed": True, "latency_us": 800, **members}
        return self.add(type, name, id=f"v{self.seq + 1:04}x", rule=rule, **members)

    def call_kill(self, call=CALL, **members):
        return self.verdict(**{"rule": "slow-search", "scope": "call", "call": call, **members})

    def returned(self, call=CALL, name="job", **members):
        report = {"outcome": "exited", "exit_code": 0, "killed_for": None, "denied": []}
        return self.add("call", name, call=call, **report | members)

    def kills(self, count):
        return [self.verdict(name=f"job-{i}") for i in range(count)]

    def start(self, command, *argv, **options):
        return self.lab.start("picket", command, "--state-dir", self.state_dir, *argv, **options)

    def run(self, command, *argv, **options):
        return self.start(command, *argv, **options).finish()
