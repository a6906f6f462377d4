"""The guest, as its operator sees it."""

import json
import re
import shlex
import subprocess
import tarfile
from pathlib import Path

from lab.waiting import wait_until

PATIENCE = 600
# Its first act is a denied connection, which the policy `jobs` kills for. There is no network card.
OFFENCE = "nc 192.0.2.1 80"
JOBS = {
    "version": 1,
    "limits": {"processes": 64},
    "network": {"allow": ["web:8080"]},
    "rules": [{"id": "dialled", "on": "connect", "where": {"denied": True}, "action": "kill"}],
}
APPLETS = "sh nc sleep true echo ls cat wget httpd mount".split()


def run(command, status=0, **options):
    """The output of a command, which must end with `status` unless that is None."""
    done = subprocess.run(
        shlex.split(command), capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert status in (None, done.returncode), done
    return done.stdout.strip()


def until(condition, what):
    return wait_until(condition, what, PATIENCE)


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
