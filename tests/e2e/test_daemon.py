"""`picket daemon --watch`, `ps` and `events`."""

import os
import re
import signal
import subprocess
import time

import pytest
from support import LINGER, MIB, allow, assert_inert, assert_one_sentence, burst, limits, rule

from lab.isolation import BIN
from lab.process import lingering
from lab.waiting import GUEST, wait_until

BURST = "denied-connection-burst"


def test_a_life_is_journalled_from_start_to_end(lab):
    daemon = lab.daemon()
    job = daemon.sandbox("job-7")
    job.run("true").succeed()
    job.cgroup.destroy()
    end, start = daemon.wait_for("end", "job-7"), daemon.wait_for("start", "job-7")
    assert start["sandbox"] == end["sandbox"] and isinstance(start["sandbox"]["id"], str)
    assert start["sandbox"]["cgroup"] == job.cgroup.kernel_path
    assert start["v"] == 1 and start["seq"] < end["seq"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", start["time"])
    assert daemon.ps() == {}


def test_ps_shows_each_state_and_the_usage(lab):
    listener = lab.tcp()
    daemon = lab.daemon(allow(listener.dest))
    idle, busy, dead = (daemon.sandbox(name) for name in ("idle", "busy", "dead"))
    script = (
        f"fill append 5; dial tcp 127.0.0.9 {listener.port}; exec spawn processes 4 {LINGER * 4}"
    )
    busy.start("sh", "-c", script).wait_for_output("....")
    dead.start(*burst(lab.tcp()))
    daemon.assert_killed(dead, BURST)

    wait_until(lambda: daemon.ps()["busy"]["usage"]["memory_bytes"], "a sample of memory")
    rows = daemon.ps()
    states = {name: row["state"] for name, row in rows.items()}
    assert states == {"idle": "empty", "busy": "running", "dead": "killed"}
    assert (rows["idle"]["cgroup"], rows["idle"]["score"]) == (idle.cgroup.kernel_path, 0)
    usage = rows["busy"]["usage"]
    assert (usage["processes"], usage["tasks"], usage["files"]) == (5, 5, 1)
    assert usage["disk_bytes"] == pytest.approx(5 * MIB, rel=0.05)
    assert usage["egress_bytes"] > 0 and usage["cpu_seconds"] > 0 and usage["wall_seconds"] > 0

    table = daemon.command("ps").succeed().lines
    assert any("busy" in line and "running" in line for line in table)


def test_ps_fails_without_a_daemon(lab):
    assert_one_sentence(lab.daemon(start=False).command("ps"), 1, "daemon")


def test_a_sandbox_that_was_already_running_is_adopted(lab):
    daemon = lab.daemon(limits(processes=30), start=False)
    listener = lab.tcp()
    job = daemon.sandbox()
    script = f"""
        spawn processes 20 {LINGER * 8} & read line
        dial tcp 127.0.0.9 {listener.port}; spawn processes 15 {LINGER}
    """
    shell = job.child("nested").start("sh", "-c", script, stdin=subprocess.PIPE)
    shell.wait_for_output("." * 20)
    daemon.start()
    assert daemon.ps()["job"]["usage"]["processes"] == 22
    shell.tell()
    daemon.assert_killed(job, "fork-storm")
    assert "EPERM" in shell.out and listener.count == 0


def test_a_process_that_is_moved_in_is_watched_from_then_on(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    job = daemon.sandbox()
    script = (
        f"echo up; read line; for i in $(seq 20); do : >/dev/tcp/127.0.0.9/{listener.port}; done"
    )
    shell = lab.start("bash", "-c", f"{script}; sleep {LINGER}", stdin=subprocess.PIPE)
    job.cgroup.write("cgroup.procs", shell.wait_for_output("up").pid)
    shell.tell()
    assert daemon.assert_killed(job, BURST)["process"]["exe"].endswith("/bash")
    assert listener.count == 0


def test_several_directories_can_be_watched(lab):
    second = lab.unwatched("second")
    daemon = lab.daemon(flags=["--watch", second.cgroup])
    for sandbox in (daemon.sandbox("one"), second.child("two")):
        sandbox.start(*burst(lab.tcp()))
        daemon.assert_killed(sandbox, BURST)


def test_two_daemons_keep_apart(lab):
    listener = lab.tcp()
    lenient, strict = lab.daemon(allow(listener.dest)), lab.daemon()
    assert lenient.sandbox().run("dial", "tcp", *listener.endpoint, 30).lines == ["ok"] * 30
    job = strict.sandbox()
    job.start(*burst(listener))
    strict.assert_killed(job, BURST)
    assert (listener.count, lenient.verdicts()) == (30, [])


def test_a_second_daemon_on_one_state_directory_is_refused(lab):
    daemon = lab.daemon()
    assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, daemon.state_dir)
    job = daemon.sandbox()
    job.start(*burst(lab.tcp()))
    daemon.assert_killed(job, BURST)


def test_detach_opens_the_gate_again(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    job = daemon.sandbox()
    assert daemon.stop().returncode == 0
    assert job.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    daemon.command("detach").succeed()
    wait_until(lambda: job.run("dial", "tcp", *listener.endpoint).lines == ["ok"], "an open gate")


def test_events_follows_the_journal_and_reads_well(lab):
    daemon = lab.daemon()
    follower = lab.start("picket", "events", "-f", "--state-dir", daemon.state_dir)
    daemon.sandbox("job-7").start(*burst(lab.tcp()))
    follower.wait_for_output(BURST)
    assert any("job-7" in line and "kill" in line for line in follower.lines)


def test_hostile_names_stay_inert(lab):
    daemon = lab.daemon(rule("connect", {"denied": True}))
    name = os.fsdecode(b'\x1b[2J"\\\xff\xc2\x9b\xe2\x82')
    program = lab.work / f"a\n{name}"
    program.write_bytes((BIN / "dial").read_bytes())
    program.chmod(0o755)
    # The last argument is long enough to be cut, and in the middle of a character.
    arguments = ["-w", LINGER, "tcp", "192.0.2.7", 443, 1, f"\r\n{name}", "\u20ac" * 9000]
    daemon.sandbox(f"job{name}").start(program, *arguments)

    record = daemon.wait_for("kill", rule="mine")
    assert record["sandbox"]["name"].startswith("job") and record["process"]["argv"][1] == "-w"
    assert len(daemon.ps()) == 1
    for text in (daemon.command("ps").out, daemon.command("events").out, daemon.process.err):
        assert_inert(text)
    assert len(daemon.command("ps").lines) == 2


def start_flood(daemon, count=100000):
    return daemon.sandbox("noisy").start("spawn", "noisy", count)


@pytest.mark.slow
def test_a_flood_is_counted_against_its_sandbox_and_blinds_no_other(lab):
    daemon = lab.daemon(rule("exec", {"program": "sleep"}, count=2, within="1m"))
    victim = daemon.sandbox("victim")

    daemon.process.send_signal(signal.SIGSTOP)
    # Either overruns its share of the ring, and the larger would fill all of it.
    start_flood(daemon, 300 if GUEST else 1500).finish(600)
    victim.start("sh", "-c", f"sleep 0; echo up; sleep {LINGER * 4}").wait_for_output("up")
    daemon.process.send_signal(signal.SIGCONT)

    daemon.assert_killed(victim, "mine")
    gap = daemon.wait_for("gap", "noisy")
    assert gap["lost"] > 0 and gap["reason"]
    assert daemon.records("gap", "victim") == []


def test_timers_and_sigterm_are_served_while_events_never_stop(lab):
    daemon = lab.daemon(limits(memory="100MiB"))
    flood = start_flood(daemon).wait_for_output("." * 100)
    # Only a timer can notice memory.
    hog = daemon.sandbox("hog")
    hog.start("hog", "memory", 150, LINGER)
    daemon.assert_killed(hog, "memory-limit")
    assert daemon.stop().returncode == 0
    assert flood.alive


def test_output_that_nobody_reads_holds_up_no_kill(lab):
    daemon = lab.daemon(start=False)
    unread, full = os.pipe()
    lab.callback(os.close, unread)
    os.set_blocking(full, False)
    while os.write(full, b"x" * 65536) < 65536:
        pass
    os.set_blocking(full, True)
    daemon.start(stdout=full, stderr=full)
    os.close(full)
    follower = ["picket", "events", "-f", "--json", "--state-dir", daemon.state_dir]
    lab.start(*follower, stdout=subprocess.PIPE)
    for i in range(5):
        job = daemon.sandbox(f"job-{i}")
        job.start(*lingering(*burst(lab.tcp())))
        daemon.assert_killed(job, BURST)


@pytest.mark.slow
def test_sandboxes_that_come_and_go_leave_nothing_behind(lab):
    daemon = lab.daemon()

    def churn(count):
        script = f"""
            for i in $(seq {count}); do
                dial -c {daemon.watched.path}/job tcp 192.0.2.7 443
                rmdir {daemon.watched.path}/job
            done
        """
        assert lab.start("sh", "-ec", script).finish(600).lines == ["EPERM"] * count
        wait_until(lambda: daemon.ps() == {}, "every sandbox to be forgotten")

    def descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    churn(1)
    before = descriptors()
    churn(30 if GUEST else 1000)
    wait_until(lambda: descriptors() <= before, "descriptors to be closed")
    job = daemon.sandbox()
    job.start(*burst(lab.tcp()))
    daemon.assert_killed(job, BURST)
    assert len(daemon.verdicts()) == 1


def test_the_wall_clock_stands_while_a_sandbox_is_empty(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    job.run("sleep", "0.1").succeed()
    before = daemon.ps()["job"]["usage"]["wall_seconds"]
    time.sleep(0.5)
    assert daemon.ps()["job"]["usage"]["wall_seconds"] == before >= 0.1
    job.run("sleep", "0.1").succeed()
    assert daemon.ps()["job"]["usage"]["wall_seconds"] >= before + 0.1
