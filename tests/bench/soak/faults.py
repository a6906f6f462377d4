"""Reloads, pauses and restarts of the daemon, from a thread."""

import itertools
import json
import signal
import threading
import time
from collections import Counter

from lab.requests import serving

from .jobs import policy

INTERVAL_SECONDS = 6
DOWN_SECONDS = 2
# glibc counts the blocks in each thread's cache as in use, and they would hide a small leak.
NO_CACHES = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


class Faults:
    def __init__(self, lab, rng):
        self._rng = rng
        self._editions = itertools.count()
        self._policy = lab.dir / "policy.json"
        self._write_policy()
        self.daemon = serving(lab, "--policy", self._policy, start=False).start(env=NO_CACHES)
        self.counts = Counter()
        self.crashes = []  # when each SIGKILL was sent
        self._failure = self._thread = None
        self._stop = threading.Event()

    def _write_policy(self):
        draft = self._policy.with_suffix(".new")
        draft.write_text(json.dumps(policy(next(self._editions))))
        draft.rename(self._policy)

    def reload(self):
        self._write_policy()
        self.daemon.command("reload").succeed()

    def pause(self):
        """The daemon keeps up with one flooder, unless it is held back."""
        self.daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(DOWN_SECONDS)
        self.daemon.process.send_signal(signal.SIGCONT)

    def restart(self, how=signal.SIGTERM, status=0):
        assert self.daemon.stop(how).returncode == status, self.daemon.process
        self.daemon.process.close()
        time.sleep(self._rng.uniform(0, DOWN_SECONDS))
        self.daemon.start(env=NO_CACHES)

    def crash(self):
        self.crashes.append(time.monotonic())
        self.restart(signal.SIGKILL, -signal.SIGKILL)

    def _run(self, seconds):
        # A restart would hide a leak in the process, so the second half has one daemon.
        halfway = time.monotonic() + seconds / 2
        gentle = [self.reload, self.pause]
        rough = itertools.cycle([self.crash, *gentle, self.restart, *gentle * 2])
        gentle = itertools.cycle(gentle)
        try:
            while not self._stop.wait(INTERVAL_SECONDS * self._rng.uniform(0.5, 1.5)):
                assert self.daemon.process.alive, f"the daemon died: {self.daemon.process}"
                fault = next(rough if time.monotonic() < halfway else gentle)
                fault()
                self.counts[fault.__name__] += 1
        except Exception as failure:
            self._failure = failure

    def begin(self, seconds):
        self._thread = threading.Thread(target=self._run, args=(seconds,))
        self._thread.start()

    def check(self):
        if self._failure:
            raise self._failure

    def close(self):
        self._stop.set()
        if self._thread:
            self._thread.join()
