"""The journal under a running daemon: rotation, crashes and disks that fail."""

import gzip
import json
import os
import shutil
import signal

import pytest
from support import burst

from lab.collector import Collector
from lab.journal import Journal
from lab.waiting import wait_until

BURST = "denied-connection-burst"


def kill_one(lab, daemon, name):
    job = daemon.sandbox(name)
    job.start(*burst(lab.tcp()))
    return daemon.assert_killed(job, BURST)


def assert_unbroken(records):
    numbers = [record["seq"] for record in records]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def logged(daemon):
    """How often it has said that a failure of the journal began, and that one ended."""
    err = daemon.process.err
    return err.count("cannot write the journal"), err.count("writing the journal")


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


@pytest.mark.slow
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
    wait_until(lambda: "No space left on device" in daemon.process.err, "the log of it")
    assert logged(daemon) == (1, 0)

    (disk / "data").unlink()
    kill_one(lab, daemon, "afterwards")
    wait_until(lambda: len(daemon.records("kill")) == 21 or daemon.records("gap"), "an account")
    wait_until(lambda: logged(daemon) == (1, 1), "the log of its end")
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


REMOVALS = {
    "directory removed": "rm -r journal",
    "directory renamed": "mv journal old",
    "directory replaced": "mv journal old && mkdir journal",
    "directory replaced by a copy": "cp -a journal copy && mv journal old && mv copy journal",
    "file removed": "rm journal/*.jsonl",
    "file renamed": "mv journal/*.jsonl old",
    "file replaced by a copy": "sed -i '' journal/*.jsonl",
    "file emptied": "truncate -s 0 journal/*.jsonl",
}


def meddle(lab, daemon, script):
    """With the daemon stopped, or it could make the journal again between two steps."""
    daemon.process.send_signal(signal.SIGSTOP)
    lab.execute("sh", "-c", script, cwd=daemon.state_dir).succeed()
    daemon.process.send_signal(signal.SIGCONT)


def kills_in(records):
    return [record["sandbox"]["name"] for record in records if record["type"] == "kill"]


@pytest.mark.parametrize("removal", REMOVALS)
def test_it_is_made_again_and_its_followers_go_on(lab, removal):
    hook = lab.own(Collector()).start()
    daemon = lab.daemon(flags=["--webhook", hook.url])
    events = lab.start("picket", "events", "-f", "--json", "--state-dir", daemon.state_dir)
    last = kill_one(lab, daemon, "before")["seq"]
    events.wait_for_output(last_words := f'"seq":{last},')
    hook.wait_for(last)
    assert logged(daemon) == (0, 0) and not daemon.records("gap")

    meddle(lab, daemon, REMOVALS[removal])
    wait_until(lambda: logged(daemon) == (1, 1), "the log, with no record to prompt it")
    assert daemon.wait_for("gap", reason="the journal was removed or replaced")["seq"] > last
    last = kill_one(lab, daemon, "after")["seq"]
    events.wait_for_output(f'"seq":{last},')
    hook.wait_for(last)

    followed = [json.loads(line) for line in events.lines]
    assert events.out.count(last_words) == 1 and logged(daemon) == (1, 1)
    for records in followed, list(hook.records):
        assert kills_in(records) == ["before", "after"]
        assert_unbroken(records)


def test_a_removal_just_before_a_restart_reuses_no_seq(lab):
    daemon = lab.daemon()
    first = kill_one(lab, daemon, "first")
    os.chown(daemon.journal_dir, 0, 4242)
    daemon.journal_dir.chmod(0o710)
    meddle(lab, daemon, "rm -r journal")
    daemon.stop()
    assert daemon.records("gap")[0]["seq"] > first["seq"]
    assert kill_one(lab, daemon.start(), "second")["seq"] > first["seq"]
    status = daemon.journal_dir.stat()
    assert (status.st_gid, status.st_mode & 0o777) == (4242, 0o710)


def test_another_journal_in_its_place_is_set_aside(lab):
    daemon, other = lab.daemon(), Journal(lab)
    first = kill_one(lab, daemon, "first")
    other.kills(50)
    meddle(lab, daemon, f"mv journal old && mv {other.dir} journal")
    wait_until(lambda: logged(daemon) == (1, 1), "the log")
    second = kill_one(lab, daemon, "second")
    assert daemon.records("kill") == [second] and first["seq"] < second["seq"] < 50
    (kept,) = daemon.state_dir.glob("journal.*/*.jsonl")
    assert len(kept.read_text().splitlines()) == 50


def test_followers_go_on_with_a_journal_that_begins_anew(lab):
    daemon = lab.daemon()
    kill_one(lab, daemon, "before")
    flags = ["--state-dir", daemon.state_dir]
    events = lab.start("picket", "events", "-f", "--type", "kill", *flags)
    events.wait_for_output("before")
    # A kill whose sandbox is still known would be written to the new journal too.
    (daemon.watched.path / "before").rmdir()
    daemon.wait_for("end")
    daemon.stop()
    shutil.rmtree(daemon.journal_dir)
    kill_one(lab, daemon.start(), "after")
    assert len(events.wait_for_output("after").lines) == 2


def test_an_exporter_alone_goes_on_too(lab):
    daemon = lab.daemon()
    exporter = lab.start("picket", "export", "--stdout", "--state-dir", daemon.state_dir)
    exporter.wait_for_output(kill_one(lab, daemon, "before")["id"])
    meddle(lab, daemon, "rm -r journal")
    wait_until(daemon.journal_dir.exists, "the new directory")
    exporter.wait_for_output(kill_one(lab, daemon, "after")["id"])


def test_an_exporter_that_cannot_reach_the_new_journal_is_replaced(lab):
    hook = lab.own(Collector()).start()
    (lab.dir / "private").mkdir(mode=0o700)
    daemon = lab.daemon(flags=["--webhook", hook.url], state_dir=lab.dir / "private/state")
    hook.wait_for(kill_one(lab, daemon, "before")["seq"])
    assert "exporter" not in daemon.process.err
    daemon.journal_dir.rename(lab.dir / "old")
    wait_until(daemon.journal_dir.exists, "the new directory")
    hook.wait_for(kill_one(lab, daemon, "after")["seq"])
    assert kills_in(hook.records) == ["before", "after"]
