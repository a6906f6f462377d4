"""Starts the sandboxes at a steady pace, and removes each when it has ended."""

import shutil
import time

from .harness import RequestedRun
from .jobs import LINGER

OFFENDER_SHARE = 0.2
NESTED_SHARE = 0.2
STAY_SECONDS = 20
# If the host cannot keep up, the run takes longer and not more.
LIVE_MAX = 500


class Run:
    """One sandbox, and what was seen of it from outside."""

    def __init__(self, daemon, name, job, directory, stay, nested):
        self.name, self.job = name, job
        self.began, self.ended = time.monotonic(), None
        self._sandbox = daemon.sandbox(name)
        place = self._sandbox.child("inner") if nested else self._sandbox
        script = f"{job.script}; exec sleep {LINGER if job.rule else stay:.2f}"
        self._process = place.start("sh", "-ec", script, cwd=directory)

    def has_ended(self):
        """An offender has when nothing is left of it, without our help."""
        overdue = time.monotonic() > self.began + 5 * LINGER
        if not overdue and (self._process.alive or self._sandbox.cgroup.populated()):
            return False
        self.status = "overdue" if overdue else self._process.returncode
        self._process.close()
        self.output, self.errors = self._process.out, self._process.err
        self._sandbox.cgroup.destroy()
        self._sandbox.lab.processes.remove(self._process)
        self.ended = time.monotonic()
        return True


class Load:
    def __init__(self, lab, daemon, jobs, rng):
        self._daemon, self._rng = daemon, rng
        self._honest, self._offenders, self._flooder = jobs
        self._disks = [lab.filesystem(kind, 512) for kind in ("ext4", "tmpfs")]
        self._live = {}  # each with its directory
        self.runs = []
        self.most_live = 0

    def start(self, job, stay=0):
        name = f"{job.name}-{len(self.runs)}"
        disk, nested = self._rng.choice(self._disks), self._rng.random() < NESTED_SHARE
        directory = disk / name
        directory.mkdir()
        directory.chmod(0o777)
        terms = self._daemon, name, job, directory, stay
        self.runs.append(RequestedRun(*terms) if job.on_request else Run(*terms, nested))
        self._live[self.runs[-1]] = directory
        self.most_live = max(self.most_live, len(self._live))

    def _reap(self):
        time.sleep(0.02)
        for run in [run for run in self._live if run.has_ended()]:
            shutil.rmtree(self._live.pop(run))

    def finish(self):
        while self._live:
            self._reap()

    def warm_up(self):
        """Each job once, so that what the daemon sets up at first use is there."""
        for job in *self._honest, *self._offenders:
            self.start(job)
        self.finish()

    def sustain(self, count, seconds, check):
        """One sandbox floods at all times. `check` is called often, and may raise."""
        began, first = time.monotonic(), len(self.runs)
        while (started := len(self.runs) - first) < count:
            check()
            if not any(run.job is self._flooder for run in self._live):
                self.start(self._flooder)
            elif (
                len(self._live) >= LIVE_MAX or time.monotonic() < began + seconds * started / count
            ):
                self._reap()
            else:
                offends = self._rng.random() < OFFENDER_SHARE
                job = self._rng.choice(self._offenders if offends else self._honest)
                self.start(job, self._rng.uniform(0, STAY_SECONDS))
