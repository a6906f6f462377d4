"""picket, driven from outside: `picket run` and `picket daemon`."""

import json
import signal
import socket

from .process import NOBODY, Process
from .waiting import wait_until


class Run(Process):
    """One `picket run`."""

    report_path = None

    def __repr__(self):
        report = self.report_path.read_text() if self.report_path.exists() else None
        return f"{super().__repr__()} report {report}"

    @property
    def report(self):
        return json.loads(self.report_path.read_bytes().decode())

    @property
    def alerts(self):
        return [alert["rule"] for alert in self.report["alerts"]]

    def assert_survived(self, status=0, alerts=()):
        assert self.finish().returncode == status, self
        report = self.report
        assert (report["outcome"], report["killed_for"]) == ("exited", None), self
        assert report["exit_code"] == status, self
        assert set(self.alerts) == set(alerts), self
        return self

    def assert_killed(self, rule):
        assert self.finish().returncode == 137, self
        report = self.report
        assert (report["outcome"], report["killed_for"]) == ("killed", rule), self
        assert report["reason"], self
        return self


class Sandbox:
    """A cgroup for a daemon to watch, or one below such a cgroup."""

    def __init__(self, lab, cgroup):
        self.lab = lab
        self.cgroup = cgroup
        self.name = cgroup.name

    def child(self, name):
        return Sandbox(self.lab, self.cgroup.child(name))

    def start(self, *argv, uid=NOBODY, **options):
        return self.lab.start(*argv, cgroup=self.cgroup, uid=uid, **options)

    def run(self, *argv, **options):
        return self.start(*argv, **options).finish()


class Daemon:
    """`picket daemon` on a --watch directory and a --state-dir of its own."""

    # They come first, so that `flags` override them.
    default_flags = ()

    def __init__(self, lab, flags, state_dir=None):
        self.lab = lab
        self.watched = lab.cgroup.child(lab.unique("watched")).delegate()
        self.state_dir = state_dir or lab.dir / lab.unique("state")
        self.journal_dir = self.state_dir / "journal"
        self.flags = ["--watch", self.watched, "--state-dir", self.state_dir, *flags]
        self.process = None

    def start(self, **options):
        """Return once it is enforcing."""
        flags = *self.default_flags, *self.flags
        self.process = self.lab.start("picket", "daemon", *flags, **options)
        wait_until(lambda: not self.process.alive or self._answers(), "ps")
        assert self.process.alive, self.process
        return self

    def _answers(self):
        """In a guest, a `ps` for each try would take half of the time that the start needs."""
        with socket.socket(socket.AF_UNIX) as control:
            try:
                control.connect(str(self.state_dir / "control.sock"))
            except (FileNotFoundError, ConnectionRefusedError):
                return False
            except OSError:
                pass  # The path may be too long for an address, which `ps` can cope with.
        return self.command("ps").returncode == 0

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        return self.process.finish()

    def close(self):
        try:
            if self.process and self.process.alive:
                assert self.stop().returncode == 0, self.process
        finally:
            self.watched.destroy()
            self.command("detach")

    def command(self, name, *argv, **options):
        return self.lab.execute("picket", name, "--state-dir", self.state_dir, *argv, **options)

    def sandbox(self, name="job"):
        return Sandbox(self.lab, self.watched.child(name))

    def ps(self):
        """The rows of `picket ps --json`, by name."""
        return {row["name"]: row for row in json.loads(self.command("ps", "--json").succeed().out)}

    def status(self):
        """The daemon's own figures, which the exporter makes its metrics of."""
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.state_dir / "control.sock"))
            control.sendall(b'{"command":"status"}\n')
            with control.makefile() as reply:
                return json.load(reply)["result"]

    def records(self, type=None, sandbox=None, **fields):
        """The journal's records of this type, for the sandbox of this name, with these fields."""
        output = self.command("events", "--json").succeed().out
        # Encoding fails on what was not UTF-8.
        records = [json.loads(line) for line in output.encode().split(b"\n")[:-1]]
        return [
            record
            for record in records
            if type in (None, record["type"])
            and sandbox in (None, record.get("sandbox", {}).get("name"))
            and all(record.get(key) == value for key, value in fields.items())
        ]

    def wait_for(self, type, sandbox=None, **fields):
        """The first such record, once there is one."""
        what = f"a record of type {type} for {sandbox or 'any sandbox'} {fields or ''}"
        return wait_until(lambda: self.records(type, sandbox, **fields), what)[0]

    def verdicts(self, sandbox=None):
        return [
            r for r in self.records(sandbox=sandbox) if r["type"] in ("alert", "freeze", "kill")
        ]

    def assert_no_verdict(self, sandbox=None):
        """The journal lags, so this first waits for the record of something that came later."""
        later = self.sandbox(self.lab.unique("later"))
        later.run("true")
        self.wait_for("start", later.name)
        assert [v for v in self.verdicts(sandbox) if v["sandbox"]["name"] != later.name] == []

    def assert_killed(self, sandbox, rule):
        record = self.wait_for("kill", sandbox.name)
        assert (record["rule"], record["confirmed"]) == (rule, True), record
        assert not sandbox.cgroup.populated()
        return record
