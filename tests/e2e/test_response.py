"""Contain, kill, confirm: all of one sandbox dies, and nothing else."""

import signal
import subprocess

import pytest
from support import LINGER, allow, burst, limits, phoning, python

from lab.cgroup import Cgroup
from lab.picket import Sandbox
from lab.process import lingering
from lab.waiting import wait_until

BURST = "denied-connection-burst"


def test_a_nested_offender_takes_its_whole_sandbox_and_no_other(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    job, sibling = daemon.sandbox(), daemon.sandbox("sibling")
    deep, aside = job.child("a").child("b"), job.child("aside")
    waiter = ["sh", "-c", f"trap '' TERM INT HUP; echo up; exec sleep {LINGER * 4}"]
    inside = [box.start(*waiter).wait_for_output("up") for box in (job, aside)]
    others = [box.start(*waiter).wait_for_output("up") for box in (sibling, lab.unwatched())]

    offender = deep.start(*burst(listener))
    record = daemon.assert_killed(job, BURST)
    assert [it.finish().returncode for it in (offender, *inside)] == [-signal.SIGKILL] * 3
    assert all(it.alive for it in others)
    assert listener.count == 0

    assert record["sandbox"]["cgroup"] == job.cgroup.kernel_path
    assert record["sandbox"]["policy"] == "default"
    assert record["process"]["pid"] == offender.pid
    assert record["process"]["exe"].endswith("/dial")
    assert record["process"]["argv"] == [str(word) for word in burst(listener)]
    assert listener.dest in record["reason"] and record["latency_us"] > 0
    assert daemon.verdicts() == [record]


def test_outsiders_are_neither_denied_nor_recorded(lab):
    daemon = lab.daemon(limits(processes=5, disk="1MiB"))
    listener = lab.tcp()
    daemon.sandbox().start("sleep", LINGER * 4)
    outsider = lab.unwatched("outsider")
    outsider.run("dial", "tcp", *listener.endpoint, 50).succeed()
    outsider.run(*phoning(listener, "grep", "--version")).succeed()
    outsider.run("spawn", "processes", 50).succeed()
    outsider.run("fill", "files", 5).succeed()
    assert listener.count == 51

    daemon.stop()
    assert {record["sandbox"]["name"] for record in daemon.records() if "sandbox" in record} == {
        "job"
    }
    assert daemon.verdicts() == []


def test_a_process_in_the_watched_directory_itself_is_no_sandbox(lab):
    daemon = lab.daemon(start=False)
    for controller in daemon.watched.controllers():
        daemon.watched.write("cgroup.subtree_control", f"-{controller}")
    daemon.start()
    listener = lab.tcp()
    assert Sandbox(lab, daemon.watched).run("dial", "tcp", *listener.endpoint).lines == ["ok"]


def test_of_100_new_sandboxes_that_offend_at_once_100_die(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    command = " ".join(map(str, burst(listener, "-c", f"{daemon.watched.path}/job-$i")))
    script = f"for i in $(seq 100); do ({command} >/dev/null; echo $?) & done; wait"
    assert lab.execute("sh", "-c", script).lines == ["137"] * 100
    assert listener.count == 0

    wait_until(lambda: len(daemon.records("kill")) >= 100, "100 kill records")
    kills = daemon.records("kill", rule=BURST, confirmed=True)
    assert sorted(it["sandbox"]["name"] for it in kills) == sorted(
        f"job-{i + 1}" for i in range(100)
    )


def test_a_sandbox_born_while_the_daemon_is_stalled_is_gated_and_then_killed(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    daemon.process.send_signal(signal.SIGSTOP)
    offender = lab.start(*burst(listener, "-c", daemon.watched.path / "job"))
    offender.wait_for_output("EPERM\n" * 20)
    daemon.process.send_signal(signal.SIGCONT)
    assert offender.finish().returncode == 137
    assert daemon.wait_for("kill", "job")["rule"] == BURST
    assert listener.count == 0


def test_a_cgroup_made_again_at_the_same_path_inherits_nothing(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    first = daemon.sandbox()
    first.start(*burst(listener))
    killed = daemon.assert_killed(first, BURST)
    first.cgroup.destroy()

    for _ in range(3):
        again = daemon.sandbox()
        assert again.run("dial", "tcp", *listener.endpoint, 19).succeed().lines == ["EPERM"] * 19
        again.cgroup.destroy()
    wait_until(lambda: len(daemon.records("end", "job")) >= 4, "four end records")
    assert daemon.verdicts() == [killed]
    assert len({record["sandbox"]["id"] for record in daemon.records("start")}) == 4


def test_a_pending_kill_does_not_fall_on_the_next_cgroup_of_that_name(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    first = daemon.sandbox()
    first.run("true")
    daemon.wait_for("start", "job")

    daemon.process.send_signal(signal.SIGSTOP)
    first.run("dial", "tcp", *listener.endpoint, 20)
    first.cgroup.destroy()
    heir = daemon.sandbox().start("sh", "-c", "echo up; read line", stdin=subprocess.PIPE)
    heir.wait_for_output("up")
    daemon.process.send_signal(signal.SIGCONT)

    daemon.wait_for("kill", "job")
    heir.tell()
    heir.succeed()


def test_a_cgroup_that_is_populated_again_starts_a_new_life(lab):
    daemon = lab.daemon()
    listener = lab.tcp()
    job = daemon.sandbox()
    job.start(*burst(listener))
    daemon.assert_killed(job, BURST)

    assert job.run("dial", "tcp", *listener.endpoint, 3).succeed().lines == ["EPERM"] * 3
    assert daemon.ps()["job"]["score"] == 0
    assert job.run(*burst(listener)).returncode == -signal.SIGKILL
    wait_until(lambda: len(daemon.records("kill")) == 2, "the second kill")


def test_forking_during_the_kill_saves_nobody(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    hopper = """
        import os, time
        print("up")
        end = time.monotonic() + %d
        while time.monotonic() < end:
            if os.fork():
                os._exit(0)
            os.setsid()
            time.sleep(0.01)
    """
    for _ in range(4):
        job.start(*python(hopper % LINGER)).wait_for_output("up")
    job.start(*burst(lab.tcp()))
    daemon.assert_killed(job, BURST)


def test_threads_in_a_threaded_child_cgroup_die_too(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    threaded = job.cgroup.child("threaded")
    threaded.write("cgroup.type", "threaded")
    offender = job.start(
        *python(
            """
            import socket, sys, threading, time
            def offend():
                print(threading.get_native_id())
                input()
                for _ in range(20):
                    socket.socket().connect_ex(("192.0.2.7", 443))
                time.sleep(int(sys.argv[1]))
            threading.Thread(target=offend).start()
            """,
            LINGER,
        ),
        stdin=subprocess.PIPE,
    )
    threaded.write("cgroup.threads", offender.wait_for_output("\n").out)
    offender.tell()
    daemon.assert_killed(job, BURST)


def test_a_frozen_part_of_a_sandbox_dies_too(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    frozen = job.child("frozen")
    sleeper = frozen.start("sh", "-c", f"echo up; sleep {LINGER * 4}").wait_for_output("up")
    frozen.cgroup.write("cgroup.freeze", 1)
    job.start(*burst(lab.tcp()))
    daemon.assert_killed(job, BURST)
    assert sleeper.finish().returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_task_that_cannot_die_yet_is_not_reported_dead(lab):
    daemon = lab.daemon()
    job, disk = daemon.sandbox(), lab.filesystem("ext4")
    # A writer to a frozen filesystem sleeps where no signal reaches it.
    lab.execute("fsfreeze", "--freeze", disk).succeed()
    try:
        stuck = job.start("touch", disk / "file")
        wait_until(lambda: "percpu_rwsem" in open(f"/proc/{stuck.pid}/wchan").read(), "the writer")
        job.start(*burst(lab.tcp()))
        assert daemon.wait_for("kill", "job")["confirmed"] is False
        assert daemon.ps()["job"]["state"] == "killing"

        other = daemon.sandbox("other")
        other.start(*burst(lab.tcp()))
        daemon.assert_killed(other, BURST)
    finally:
        lab.execute("fsfreeze", "--unfreeze", disk).succeed()
    assert stuck.finish().returncode == -signal.SIGKILL
    wait_until(lambda: daemon.ps()["job"]["state"] == "killed", "the kill to be confirmed")


def test_an_offender_gets_no_further_call_to_an_allowed_destination(lab):
    allowed = lab.tcp()
    script = f"spawn processes 50; dial tcp 127.0.0.9 {allowed.port}"
    policy = {**allow(allowed.dest), **limits(processes=10)}
    lab.run(*lingering("sh", "-c", script), policy=policy).assert_killed("fork-storm")
    assert allowed.count == 0


@pytest.mark.slow
def test_two_runs_at_once_keep_their_own_policies(lab):
    mine, yours = lab.tcp(), lab.tcp()
    script = f"echo $$; read line; dial tcp 127.0.0.9 {mine.port}; dial tcp 127.0.0.9 {yours.port}"
    waiting = lab.start_run("sh", "-c", script, policy=allow(mine.dest), stdin=subprocess.PIPE)
    cgroup = Cgroup.of(int(waiting.wait_for_output("\n").out))
    lab.run(*burst(mine), policy=allow(yours.dest)).assert_killed(BURST)
    assert cgroup.populated()
    waiting.tell()
    assert waiting.assert_survived().lines[1:] == ["ok", "EPERM"]
