"""The guest, as its operator sees it."""

import json
import re
import shlex
import subprocess
import tarfile
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

PATIENCE = 600
# Its first act is a denied connection, which the policy `jobs` kills for. There is no network card.
OFFENCE = "nc 192.0.2.1 80"
JOBS = {
    "version": 1,
    "limits": {"processes": 64},
    "network": {"allow": ["web:8080"]},
    "rules": [{"id": "dialled", "on": "connect", "where": {"denied": True}, "action": "kill"}],
}
# Where test_image.py leaves what deploy/Dockerfile made.
RECIPES_IMAGE = Path("/var/tmp/picket-image.tar")
PROGRAMS = "/usr/bin/picket", "/usr/bin/nsenter", *glob("/usr/libexec/picket/*")
APPLETS = "sh nslookup nc sleep true echo ls cat wget httpd mount".split()


def run(command, status=0, timeout=PATIENCE, **options):
    """The output of a command, which must end with `status` unless that is None."""
    done = subprocess.run(
        shlex.split(command), capture_output=True, text=True, timeout=timeout, **options
    )
    assert status in (None, done.returncode), done
    return done.stdout.strip()


def until(condition, what):
    """The first true value of condition(). Asking more often would starve an emulated guest."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        time.sleep(1)
    return value


def wait_for_a_held_start(count=1):
    """Only a selected container's exec is held for so long."""
    since = {}

    def held():
        ages = []
        for path in Path("/proc").glob("[0-9]*/wchan"):
            with suppress(OSError):
                if path.read_text().startswith("fanotify"):
                    ages.append(time.monotonic() - since.setdefault(path, time.monotonic()))
        return sum(age > 6 for age in ages) >= count

    until(held, "a start to be held")


def configure(**containers):
    """An emulated guest can take minutes to start a daemon."""
    path = Path("/etc/picket/config.json")
    settings = {"containers": {"start_timeout": f"{PATIENCE}s"} | containers}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    run("systemctl reload picket")


def gate_pids():
    return Path("/sys/fs/cgroup/picket-start-gate/cgroup.procs").read_text().split()


def main_pid():
    return run("systemctl show -P MainPID picket")


def records(name, *types):
    journal = map(json.loads, run("picket events --json").splitlines())
    return [
        record
        for record in journal
        if record.get("sandbox", {}).get("name") == name and (not types or record["type"] in types)
    ]


def kill_of(name):
    return until(lambda: records(name, "kill"), f"the kill of {name}")[0]


def assert_blameless(name):
    """It was watched from its first instruction to its end, and nothing was held against it."""
    until(lambda: records(name, "end"), f"the end of {name}")
    assert [record["type"] for record in records(name)] == ["start", "end"], records(name)


def row(name):
    return next(row for row in json.loads(run("picket ps --json")) if row["name"] == name)


def root_archive(path, *programs):
    """A root with busybox, and with these programs and their libraries."""
    libraries = re.findall(r"(/\S+) \(0x", run(f"ldd {' '.join(programs)}")) if programs else []
    with tarfile.open(path, "w", dereference=True) as archive:
        for directory in ("tmp", "etc", "var/lib"):
            archive.add(f"/{directory}", recursive=False)
        for file in {"/bin/busybox", *programs, *libraries}:
            archive.add(file)
        for applet in APPLETS:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return Path(path)
