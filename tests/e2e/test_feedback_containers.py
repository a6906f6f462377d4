"""The feeds of a daemon's containers. tests/fleet has the real engines."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from support import LINGER, burst, shell

from lab.containers import Host
from lab.waiting import wait_until

GUEST = Path("/run/picket")
WHY = [GUEST / "picket", "why", "--json"]
IDLE = shell(f"echo up; exec sleep {LINGER * 4}")


def inside(container, *argv):
    """In its mount namespace, but not in its cgroup."""
    return container.host.lab.execute("nsenter", "-m", "-t", container.pid, *argv).succeed()


def create(host, name, *argv, **options):
    """As with `docker create -v STATE-DIR/guest:/run/picket:ro`."""
    GUEST.mkdir(exist_ok=True)
    container = host.create(name, *argv, **options)
    inside(container, "mount", "--bind", "-o", "ro", host.daemon.state_dir / "guest", GUEST)
    return container


def idle(host, name):
    container = create(host, name, *IDLE).start()
    container.process.wait_for_output("up")
    return container


def dial(container, port):
    assert container.exec("dial", "tcp", "192.0.2.7", port).succeed().lines == ["EPERM"]


def why(container):
    """The port and the count of each denial."""
    denials = json.loads(container.exec(*WHY).succeed().out)
    return [(denial["port"], denial["count"]) for denial in denials]


def feeds(host):
    return os.listdir(host.daemon.state_dir / "feeds")


def test_each_container_sees_its_own_denials_through_one_mount(lab):
    host = Host(lab)
    other = idle(host, "other")
    dial(other, 1)
    write = f"sh -c 'echo >>{GUEST}/feed/denied.jsonl' 2>&1 | grep -c Read-only"
    script = f"dial tcp 192.0.2.7 2; {GUEST}/picket why; {write}"
    job = create(host, "job", *shell(script)).start()
    assert job.wait() == 0, job.process
    assert job.process.lines[1].startswith("denied: connect 192.0.2.7:2 by dial: the destination")
    assert job.process.lines[2:] == ["1"]
    assert why(other) == [(1, 1)]
    assert os.listdir(host.daemon.state_dir / "guest/feed") == []
    assert (host.daemon.state_dir / "feeds").stat().st_mode & 0o777 == 0o700
    wait_until(lambda: len(feeds(host)) == 1, "the removal of the feed of the one that ended")
    assert host.daemon.verdicts() == []


@pytest.mark.slow
def test_a_list_of_reads_needs_no_entry_for_the_feed(lab):
    host = Host(lab, {"blind": {"files": {"read": {"allow": []}}}})
    job = create(host, "job", *WHY, policy="blind").start()
    assert job.wait() == 0 and job.process.lines == ["[]"]
    host.daemon.wait_for("end", "job")
    assert host.daemon.verdicts() == []


@pytest.mark.slow
def test_the_program_needs_no_library(lab):
    job = create(Host(lab), "job", *WHY)
    inside(job, "mount", "-t", "tmpfs", "empty", "/usr")
    assert job.start().wait() == 0 and job.process.lines == ["[]"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_each_denial_once(lab, how):
    host = Host(lab)
    job, gone = idle(host, "job"), idle(host, "gone")
    dial(job, 1)
    assert why(job) == [(1, 1)]
    host.daemon.stop(how)
    gone.cgroup.destroy()
    lab.start("dial", "tcp", "192.0.2.7", 2, cgroup=job.cgroup).succeed()
    host.daemon.start()
    dial(job, 3)
    assert why(job) == [(1, 1), (2, 1), (3, 1)]
    assert len(feeds(host)) == 1
    assert inside(job, "grep", "-c", f"{GUEST}/feed", "/proc/self/mountinfo").lines == ["1"]


@pytest.mark.slow
def test_a_container_whose_feed_was_removed_gets_another(lab):
    host = Host(lab)
    job = idle(host, "job")
    host.daemon.stop()
    lab.execute("rm", "-r", host.daemon.state_dir / "feeds").succeed()
    host.daemon.start()
    wait_until(lambda: job.exec(*WHY).finish().returncode == 0, "a new feed")
    dial(job, 1)
    assert why(job) == [(1, 1)]


@pytest.mark.slow
def test_a_start_after_a_kill_has_an_empty_feed(lab):
    host = Host(lab)
    job = create(host, "job", *burst(lab.tcp())).start()
    assert job.process.finish().returncode == 137
    host.daemon.wait_for("end", "job")
    job.create("cat", GUEST / "feed/denied.jsonl")
    inside(job, "mount", "--bind", "-o", "ro", host.daemon.state_dir / "guest", GUEST)
    assert job.start().wait() == 0 and job.process.out == ""


@pytest.mark.slow
def test_a_container_without_that_very_mount_gets_nothing(lab):
    host = Host(lab)
    GUEST.mkdir(exist_ok=True)
    plain, alike, linked = (host.create(name, *IDLE) for name in ("plain", "alike", "linked"))
    inside(alike, *shell(f"mount -t tmpfs own {GUEST} && mkdir {GUEST}/feed"))
    link = "mount --rbind /run /mnt && mount -t tmpfs own /run && ln -s /mnt/lab /run/lab"
    inside(linked, *shell(f"{link} && ln -s {host.daemon.state_dir}/guest {GUEST}"))
    for container in (plain, alike, linked):
        before = Path(f"/proc/{container.pid}/mountinfo").read_text()
        container.start().process.wait_for_output("up")
        assert Path(f"/proc/{container.pid}/mountinfo").read_text() == before
    assert feeds(host) == [] and len(host.daemon.ps()) == 3


@pytest.mark.slow
def test_a_feed_does_not_spread_through_a_shared_mount(lab):
    host = Host(lab)
    lab.execute("mount", "--make-shared", lab.dir).succeed()
    job = idle(host, "job")
    dial(job, 1)
    assert why(job) == [(1, 1)]
    assert os.listdir(host.daemon.state_dir / "guest/feed") == []


@pytest.mark.slow
def test_a_full_disk_delays_denials_and_loses_none(lab):
    host = Host(lab, start=False)
    (host.daemon.state_dir / "feeds").mkdir(parents=True)
    lab.mount(host.daemon.state_dir / "feeds", "-t", "tmpfs", "-o", "size=64k", "small")
    host.daemon.start()
    job, filler = idle(host, "job"), host.daemon.state_dir / "feeds/filler"
    assert "No space" in lab.execute("dd", "if=/dev/zero", f"of={filler}", "count=999").err
    dial(job, 1)
    assert "not caught up" in job.exec(*WHY).finish().err
    dial(job, 2)
    filler.unlink()
    assert why(job) == [(1, 1), (2, 1)]
    assert len([gap for gap in host.daemon.records("gap") if "feed" in gap["reason"]]) == 1


@pytest.mark.slow
def test_the_pulse_rests_while_nothing_happens(lab):
    host = Host(lab)
    pulse = host.daemon.state_dir / "guest/pulse"
    time.sleep(0.3)
    assert pulse.read_bytes() == b""
    job = idle(host, "job")

    def beats():
        before = sum(pulse.read_bytes())
        time.sleep(1)
        return (sum(pulse.read_bytes()) - before) % 256

    wait_until(lambda: beats() <= 1, "a slow pulse")
    assert why(job) == []
