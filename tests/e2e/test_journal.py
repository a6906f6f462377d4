"""The journal under a running daemon: rotation, crashes and disks that fail."""

import gzip
import json
import signal

import pytest
from support import burst

from lab.waiting import wait_until

BURST = "denied-connection-burst"


def kill_one(lab, daemon, name):
    job = daemon.sandbox(name)
    job.start(*burst(lab.tcp()))
    return daemon.assert_killed(job, BURST)


def assert_unbroken(records):
    numbers = [record["seq"] for record in records]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_seq_runs_on_across_a_restart_and_events_needs_no_daemon(lab, how):
    daemon = lab.daemon()
    first = kill_one(lab, daemon, "first")
    daemon.stop(how)
    assert daemon.records("kill") == [first]
    second = kill_one(lab, daemon.start(), "second")
    assert daemon.records("kill") == [first, second] and first["id"] != second["id"]
    assert daemon.records()[0]["seq"] == 1
    assert_unbroken(daemon.records())


def test_a_torn_last_line_costs_only_itself(lab):
    daemon = lab.daemon()
    kill_one(lab, daemon, "first")
    daemon.stop()
    before = daemon.records()
    with max(daemon.journal_dir.glob("*.jsonl")).open("ab") as file:
        file.write(b'{"v":1,"seq":9999,"time":"20')
    assert daemon.records() == before

    kill_one(lab, daemon.start(), "second")
    assert daemon.records()[: len(before)] == before
    assert_unbroken(daemon.records())


def test_it_rotates_compresses_and_stays_under_its_cap(lab):
    daemon = lab.daemon(flags=["--journal-size", "64KiB"])
    script = f"""
        for i in $(seq 600); do
            job={daemon.watched.path}/$(head -c 90 /dev/urandom | basenc --base64url -w 0)
            dial -c $job tcp 192.0.2.7 443
            rmdir $job
        done
    """
    assert lab.start("sh", "-ec", script).finish(600).returncode == 0
    last = kill_one(lab, daemon, "last")
    daemon.stop()

    records = daemon.records()
    assert records[0]["seq"] > 1 and last in records
    assert_unbroken(records)
    assert sum(file.stat().st_size for file in daemon.journal_dir.iterdir()) <= 64 << 10
    packed = sorted(daemon.journal_dir.glob("*.gz"))
    assert json.loads(gzip.decompress(packed[0].read_bytes()).splitlines()[0]) == records[0]


def test_a_full_disk_holds_up_no_kill_and_loses_nothing_silently(lab):
    disk = lab.filesystem("tmpfs", 4)
    daemon = lab.daemon(state_dir=disk / "state")
    assert lab.execute("fill", "append", 8, cwd=disk).returncode != 0
    for i in range(20):
        assert daemon.sandbox(f"job-{i}").run(*burst(lab.tcp())).returncode == -signal.SIGKILL
    assert len(daemon.records("kill")) < 20

    (disk / "data").unlink()
    kill_one(lab, daemon, "afterwards")
    wait_until(lambda: len(daemon.records("kill")) == 21 or daemon.records("gap"), "an account")
    assert_unbroken(daemon.records())


def test_a_disk_that_hangs_holds_up_no_kill(lab):
    disk = lab.filesystem("ext4")
    daemon = lab.daemon(state_dir=disk / "state")
    lab.execute("fsfreeze", "--freeze", disk).succeed()
    try:
        for i in range(3):
            assert daemon.sandbox(f"job-{i}").run(*burst(lab.tcp())).returncode == -signal.SIGKILL
    finally:
        lab.execute("fsfreeze", "--unfreeze", disk).succeed()
    wait_until(lambda: len(daemon.records("kill")) == 3, "the records to be written late")
