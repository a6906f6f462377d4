"""
What one sandbox makes slow holds up no other's kill. No test here depends on a speed: the slow
thing is a FUSE mount, which hangs until the test is over.
"""

import itertools
import json
import signal

import pytest
from support import LINGER, MIB, allow, burst, limits

from lab.hung import LIMIT_MIB, STAY, HungNeighbours
from lab.waiting import GUEST, wait_until

BURST = "denied-connection-burst"
PLACES = ["resolv_conf", "listed_path", "command_line", "memory"]


def summing_processes(daemon):
    """Takes the memory controller away, so that the daemon has to read each process."""
    if "memory" in daemon.watched.controllers():
        daemon.watched.write("cgroup.subtree_control", "-memory")
    return daemon


def hung_neighbours(lab):
    neighbours = HungNeighbours(lab)
    daemon = summing_processes(lab.daemon(neighbours.policy))
    neighbours.fuse.hang()
    return neighbours, daemon


def assert_an_offender_dies(lab, daemon):
    """Its rule counts, so the kernel cannot kill it without the daemon."""
    offender = daemon.sandbox(lab.unique("offender"))
    assert offender.run(*burst(lab.tcp())).returncode == -signal.SIGKILL
    daemon.assert_killed(offender, BURST)


@pytest.mark.parametrize("place", PLACES)
def test_a_neighbour_that_hangs_a_read_holds_up_no_kill(lab, place):
    neighbours, daemon = hung_neighbours(lab)
    job = getattr(neighbours, place)(daemon.sandbox("hung"))
    wait_until(neighbours.fuse.waiting, "a read to hang")
    assert_an_offender_dies(lab, daemon)

    assert daemon.wait_for("gap", "hung")["reason"]
    assert_an_offender_dies(lab, daemon)
    assert daemon.ps()["hung"]["state"] == "running"
    assert job.alive and daemon.verdicts("hung") == []
    assert {gap["sandbox"]["name"] for gap in daemon.records("gap")} == {"hung"}


@pytest.mark.parametrize("place", ["resolv_conf", "listed_path"])
def test_a_mount_that_answers_gives_no_gap(lab, place):
    neighbours = HungNeighbours(lab)
    daemon = lab.daemon(neighbours.policy)
    calm = daemon.sandbox("calm")
    getattr(neighbours, place)(calm)
    assert_an_offender_dies(lab, daemon)
    calm.cgroup.destroy()
    daemon.wait_for("end", "calm")
    assert daemon.records("gap") == []


def test_a_neighbour_is_still_judged_while_it_hangs(lab):
    neighbours, daemon = hung_neighbours(lab)
    hung = daemon.sandbox("hung")
    neighbours.resolv_conf(hung)
    wait_until(neighbours.fuse.waiting, "a read to hang")
    assert hung.run(*burst(lab.tcp())).returncode == -signal.SIGKILL
    daemon.assert_killed(hung, BURST)


@pytest.mark.slow
def test_many_hung_neighbours_starve_no_measurement(lab):
    neighbours, daemon = hung_neighbours(lab)
    names = [f"hung-{i}" for i in range(12 if GUEST else 40)]
    places = itertools.cycle(PLACES)
    jobs = [getattr(neighbours, next(places))(daemon.sandbox(name)) for name in names]
    hog, modest = daemon.sandbox("hog"), daemon.sandbox("modest")
    jobs.append(modest.start("hog", "memory", LIMIT_MIB // 2, STAY))
    assert hog.run("hog", "memory", LIMIT_MIB * 2, LINGER).returncode == -signal.SIGKILL
    daemon.assert_killed(hog, "memory-limit")
    wait_until(lambda: daemon.ps()["modest"]["usage"]["memory_bytes"] > LIMIT_MIB // 2 * MIB, "use")
    assert all(job.alive for job in jobs) and len(daemon.verdicts()) == 1

    def blamed():
        return {gap["sandbox"]["name"] for gap in daemon.records("gap")}

    wait_until(lambda: blamed() >= set(names), "a gap for each that hangs")
    assert blamed() == set(names)


def assert_it_is_replaced(lab, daemon):
    assert daemon.stop().returncode == 0, daemon.process
    assert_an_offender_dies(lab, daemon.start())


@pytest.mark.parametrize("place", ["resolv_conf", "listed_path", "command_line"])
@pytest.mark.slow
def test_a_hung_read_does_not_keep_the_daemon_from_stopping(lab, place):
    neighbours, daemon = hung_neighbours(lab)
    job = getattr(neighbours, place)(daemon.sandbox("hung"))
    daemon.wait_for("gap", "hung")
    assert_it_is_replaced(lab, daemon)
    assert job.alive and daemon.ps()["hung"]["state"] == "running"


def hang_a_reload(lab, daemon, link, policy):
    fuse = lab.fuse(json.dumps({"version": 1, **policy})).hang()
    repoint(link, fuse.path / "policy.json")
    lab.start("picket", "reload", "--state-dir", daemon.state_dir)
    wait_until(fuse.waiting, "the read to hang")
    return fuse


def repoint(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    return link


def test_a_reload_that_waits_for_its_file_holds_up_no_kill(lab):
    server = lab.tcp("192.0.2.7")
    link = repoint(lab.dir / "policy.json", lab.policy({}))
    daemon = lab.daemon(link)
    job = daemon.sandbox()
    job.start("sleep", STAY)

    fuse = hang_a_reload(lab, daemon, link, allow(server.dest))
    assert_an_offender_dies(lab, daemon)
    assert daemon.ps()["job"]["state"] == "running"
    assert job.run("dial", "tcp", *server.endpoint).lines == ["EPERM"]

    fuse.answer()
    wait_until(lambda: daemon.command("reload").returncode == 0, "a reload")
    assert job.run("dial", "tcp", *server.endpoint).lines == ["ok"]


def test_a_reload_that_waits_does_not_keep_the_daemon_from_stopping(lab):
    link = repoint(lab.dir / "policy.json", lab.policy({}))
    daemon = lab.daemon(link)
    hang_a_reload(lab, daemon, link, {})
    repoint(link, lab.policy({}))
    assert_it_is_replaced(lab, daemon)


@pytest.mark.slow
def test_a_prefork_server_is_measured_off_the_thread_that_kills(lab):
    daemon = summing_processes(lab.daemon(limits(memory="128MiB")))
    # Without -f, it follows the one thread.
    trace = lab.start("strace", "-p", daemon.process.pid)
    wait_until(lambda: "attached" in trace.err, "strace")

    honest, greedy = daemon.sandbox("honest"), daemon.sandbox("greedy")
    server = honest.start("prefork", 64, 30, 1, STAY).wait_for_output("serving")
    # Only smaps gives such a figure: the sum of the resident sizes is 2 GiB.
    wait_until(lambda: 94 * MIB < daemon.ps()["honest"]["usage"]["memory_bytes"] < 128 * MIB, "use")
    greedy.start("prefork", 64, 30, 4, LINGER)
    daemon.assert_killed(greedy, "memory-limit")
    assert server.alive and daemon.verdicts("honest") == []

    calls = trace.close().err.splitlines()
    assert any("epoll" in call for call in calls)
    assert [call for call in calls if "smaps" in call][:1] == []
