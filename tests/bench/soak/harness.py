"""Sandboxes on request: a harness that is not root makes each, calls into it, and removes it."""

import signal
import time

from lab.requests import ALICE, as_user

from .jobs import ALLOWED, LINGER, Job

API = ("192.0.2.11", ALLOWED[1])
RULE = "secret-then-send"
KILLED = 128 + signal.SIGKILL
POLICY = {
    "files": {"watch": {"secret": ["**/.env"]}},
    "phases": {
        "setup": {"network": {"allow": ["%s:%d" % ALLOWED]}},
        "agent": {"network": {"allow": ["%s:%d" % API]}},
    },
    "phase": "setup",
    "rules": [
        {
            "id": RULE,
            "within": "5m",
            "action": "kill",
            "sequence": [
                {"on": "file", "where": {"set": "secret"}},
                {"on": "connect", "where": {"loopback": False}},
            ],
        }
    ],
}

# A request that finds no daemon has done nothing, so it is made again.
SCRIPT = """
box() {{
    verb=$1; shift
    while picket "$verb" --state-dir "$STATE" "$NAME" "$@" 2>errors; status=$?
        grep -q 'no daemon' errors
    do sleep 0.2; done
    cat errors >&2
    return $status
}}
trap 'box rm >/dev/null' EXIT
box create --policy {policy} >/dev/null
box exec -- dial tcp {mirror}
box set --phase agent >/dev/null
box exec -- dial tcp {mirror}
box exec -- cat {file}
box exec -- sh -c "dial tcp {api}; sleep $STAY"
"""


def make_jobs(lab):
    """The honest job and the offender, which differ in the file that they read."""
    files = lab.directory("project")
    words = {"policy": lab.policy(POLICY), "mirror": "%s %d" % ALLOWED, "api": "%s %d" % API}
    scripts = []
    for name in "notes", ".env":
        (files / name).write_text("text\n")
        scripts.append(SCRIPT.format(**words, file=files / name))
    return (
        Job("harness", scripts[0], output="ok\nEPERM\ntext\nok\n", on_request=True),
        Job("leak", scripts[1], RULE, on_request=True),
    )


class RequestedRun:
    """As load.Run. `picket exec` returns once the call's processes are gone."""

    def __init__(self, daemon, name, job, directory, stay):
        self.name, self.job, self._lab = name, job, daemon.lab
        self.began, self.ended = time.monotonic(), None
        stay = LINGER if job.rule else stay
        env = {"STATE": str(daemon.state_dir), "NAME": name, "STAY": f"{stay:.2f}"}
        argv = [*as_user(ALICE), "sh", "-c", job.script]
        self._process = self._lab.start(*argv, cwd=directory, env=env)

    def has_ended(self):
        overdue = time.monotonic() > self.began + 5 * LINGER
        if not overdue and self._process.alive:
            return False
        status = "overdue" if overdue else self._process.returncode
        self.status = -signal.SIGKILL if status == KILLED else status
        self._process.close()
        self.output, self.errors = self._process.out, self._process.err
        self._lab.processes.remove(self._process)
        self.ended = time.monotonic()
        return True
