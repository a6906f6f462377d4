"""The last release, built from the repository's history and kept under build/."""

import fcntl
import os
import subprocess
from contextlib import suppress

import pytest

from .isolation import CHECKOUT
from .waiting import GUEST

COMMIT = "41cc922"
TREE = CHECKOUT / f"build/release-{COMMIT}"
BINARY = TREE / "build/picket"


def _build():
    sources = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if sources.returncode:
        pytest.skip(f"the history lacks {COMMIT}: {sources.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", TREE], input=sources.stdout, check=True)
    # Not optimized, which is three times as quick. The hooks are compiled as they were.
    flags = [f"-j{os.cpu_count()}", "CFLAGS=-O0", "HARDEN=-fPIE", "WARNINGS="]
    subprocess.run(["make", "-sC", TREE, *flags], env={"PATH": os.environ["PATH"]}, check=True)


def release():
    """The path of its binary."""
    if GUEST and not BINARY.exists():
        pytest.skip(f"a guest is too slow to build {COMMIT}: run this test on the host first")
    if not GUEST:
        TREE.mkdir(parents=True, exist_ok=True)
        with open(TREE / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not BINARY.exists():
                _build()
    return BINARY


if __name__ == "__main__":
    with suppress(pytest.skip.Exception):
        release()
