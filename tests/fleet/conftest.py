"""These tests start container runtimes, so they run only in the guest of `make test-fleet`."""

import json
from pathlib import Path

import pytest

pytest.register_assert_rewrite("node")

from node import JOBS, configure, root_archive, run  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def archive():
    if not Path("/mnt/job/command").exists():
        pytest.exit("run these with `make test-fleet`", 2)
    Path("/etc/picket/policies/jobs.json").write_text(json.dumps(JOBS))
    listed = {"version": 1, "exec": {"allow": ["sleep", "true"]}}
    Path("/etc/picket/policies/listed.json").write_text(json.dumps(listed))
    # Nothing but the reboot has started the service.
    configure()
    return root_archive("/var/tmp/root.tar")


@pytest.fixture
def pause():
    """A file. For as long as it is there, systemd does not get to start the next daemon."""
    file, drop_in = Path("/run/pause"), Path("/run/systemd/system/picket.service.d/pause.conf")
    drop_in.parent.mkdir(exist_ok=True)
    wait = f"sh -c 'while test -e {file}; do sleep 1; done'"
    drop_in.write_text(f"[Service]\nTimeoutStartSec=infinity\nExecStartPre={wait}\n")
    file.touch()
    run("systemctl daemon-reload")
    yield file
    file.unlink(missing_ok=True)
    drop_in.unlink()
    run("systemctl daemon-reload")


@pytest.fixture(scope="module")
def wide_hook():
    """For the daemons that start from now on. An emulated guest is slow to attach the narrow hooks,
    which picket forgoes if it cannot read debugfs."""
    drop_in = Path("/run/systemd/system/picket.service.d/wide.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text("[Service]\nInaccessiblePaths=/sys/kernel/debug\n")
    run("systemctl daemon-reload")
    yield
    drop_in.unlink()
    run("systemctl daemon-reload")


def pytest_runtest_logreport(report):
    """A run takes an hour, so a failure is shown at once."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
