"""A daemon that is out of room, or whose directory is made anew, fails closed."""

import os
import signal
import socket
import subprocess
import tempfile
import time

import pytest
from support import LINGER, allow, burst, guest_only, limits, python, rule, shell

from lab.cgroup import Cgroup, mount_point
from lab.collector import free_port, scrape
from lab.containers import Host
from lab.footprint import Footprint
from lab.picket import Sandbox
from lab.waiting import wait_until

BURST = "denied-connection-burst"
MOST = 4096
SO_MANY = ["--max-sandboxes", MOST]
IDLE = shell(f"echo up; exec sleep {LINGER * 8}")
OPEN = ["--on-failure", "open"]
TRIPWIRE = rule("exec", {"program": "false"})
AWAY = {"stopped": signal.SIGSTOP, "down": signal.SIGTERM, "killed": signal.SIGKILL}


class Peers:
    """A listener that the policy allows, and one that it does not."""

    def __init__(self, lab):
        self.allowed, self.denied = lab.tcp(), lab.tcp()
        self.policy = allow(self.allowed.dest)

    def tried_by(self, sandbox):
        """What comes of a connection to each."""
        return [dial(sandbox, listener) for listener in (self.allowed, self.denied)]

    def assert_gated(self, sandbox):
        assert self.tried_by(sandbox) == ["ok", "EPERM"]
        assert self.denied.count == 0


@pytest.fixture
def peers(lab):
    return Peers(lab)


def dial(sandbox, listener, way="tcp"):
    """Whether it is the socket that is refused or its use, this is the errno's name."""
    script = python(
        """
        import errno, socket, sys
        try:
            with socket.socket(type=int(sys.argv[1])) as sock:
                sock.connect((sys.argv[2], int(sys.argv[3])))
                sock.send(b"hello")
            print("ok")
        except OSError as error:
            print(errno.errorcode[error.errno])
        """,
        int(socket.SOCK_STREAM if way == "tcp" else socket.SOCK_DGRAM),
        *listener.endpoint,
    )
    return sandbox.run(*script).out.strip()


def fill(daemon, count):
    sandboxes = [daemon.sandbox(f"job-{i}") for i in range(count)]
    wait_until(lambda: daemon.status()["sandboxes"] == count, "every sandbox to be taken")
    return sandboxes


def gaps(daemon, words):
    return [gap for gap in daemon.records("gap") if words in gap["reason"]]


def wait_for_gap(daemon, words, number=1):
    """The last gap with these words, once there are so many. It is in the log too."""
    found = wait_until(lambda: gaps(daemon, words)[number - 1 :], f"gap {number} with '{words}'")
    assert len(found) == 1, found
    wait_until(lambda: found[0]["reason"] in daemon.process.err, "the same in the log")
    return found[0]


def wait_for_state(daemon, name, state):
    wait_until(lambda: daemon.ps().get(name, {}).get("state") == state, f"{name} to be {state}")


def send_away(daemon, how):
    if how == "stopped":
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
    elif how != "up":
        daemon.stop(AWAY[how])


def bring_back(daemon, how):
    if how == "stopped":
        daemon.process.send_signal(signal.SIGCONT)
    elif how != "up":
        daemon.start()


def small_daemon(lab, policy=None, flags=()):
    """One that takes 22 sandboxes, for want of descriptors, and the way to start it."""
    wrapper = lab.directory("small") / "picket"
    drop = "setpriv --bounding-set -sys_resource"
    wrapper.write_text(f'#!/bin/sh\nulimit -n 300; exec {drop} /run/lab/bin/picket "$@"\n')
    wrapper.chmod(0o755)
    daemon = lab.daemon(policy, flags, start=False)
    return daemon, lambda: daemon.start(env={"PATH": f"{wrapper.parent}:/usr/bin:/bin"})


# Room that grows with use


def make_children(daemon, numbers):
    return [daemon.sandbox(f"job-{i}") for i in numbers]


def test_room_grows_with_use_and_a_restart_finds_it(lab, peers):
    daemon = lab.daemon(peers.policy)
    at_first = Footprint(daemon).map_memory()
    for count in 3000, 6000:
        *_, last = make_children(daemon, range(count - 3000, count))
        wait_until(lambda: daemon.status()["sandboxes"] == count, "every sandbox to be taken")
    assert Footprint(daemon).map_memory() > at_first + (8 << 20)
    peers.assert_gated(last)
    sleeper = last.start(*IDLE).wait_for_output("up")

    daemon.stop(signal.SIGKILL)
    *_, newest = make_children(daemon, range(6000, 9000))
    peers.assert_gated(newest)
    daemon.start()
    assert daemon.status()["sandboxes"] == 9000 and sleeper.alive
    for sandbox in last, newest:
        sandbox.start(*burst(peers.denied))
        daemon.assert_killed(sandbox, BURST)
    assert gaps(daemon, "NOT watched") == []


@pytest.mark.slow
def test_more_than_the_room_that_is_ready_are_blocked_until_a_daemon_adds_some(lab, peers):
    daemon = lab.daemon(peers.policy)
    daemon.stop()
    children = make_children(daemon, range(2 * MOST))
    peers.assert_gated(children[MOST - 1])
    assert peers.tried_by(children[-1]) == ["EPERM", "EPERM"]
    daemon.start()
    assert daemon.status()["sandboxes"] == 2 * MOST
    peers.assert_gated(children[-1])
    assert f"{MOST} at a time" in wait_for_gap(daemon, "NOT watched at first")["reason"]


def test_new_limits_hold_from_a_restart_and_all_the_room_can_be_used_again(lab, peers):
    daemon = lab.daemon(peers.policy, ["--max-sandboxes", 8, "--max-processes", 2048])
    old = daemon.sandbox("old")
    peers.assert_gated(old)
    sleeper = old.start(*IDLE).wait_for_output("up")

    def restart(sandboxes, processes):
        daemon.stop()
        daemon.flags[-3], daemon.flags[-1] = sandboxes, processes
        daemon.start()
        wait_until(lambda: len(list(daemon.state_dir.glob("pins/maps-*"))) == 1, "the new maps")
        assert daemon.status()["sandboxes_max"] == sandboxes
        row = daemon.ps()["old"]
        assert (row["denials"], row["usage"]["processes"]) == (1, 1) and sleeper.alive

    restart(40, 4096)
    assert Footprint(daemon).maps()["processes"]["max_entries"] == 4096
    for wave in range(3):
        children = make_children(daemon, range(39 * wave, 39 * wave + 39))
        peers.assert_gated(children[-1])
        for child in children:
            child.cgroup.destroy()
        wait_until(lambda: daemon.status()["sandboxes"] == 1, "their ends")
    assert gaps(daemon, "NOT watched") == []

    restart(2, 4096)
    fits, extra = make_children(daemon, range(2))
    peers.assert_gated(fits)
    assert peers.tried_by(extra) == ["EPERM", "EPERM"]


# One sandbox too many


def test_one_sandbox_too_many_is_blocked_and_then_adopted(lab, peers):
    port = free_port()
    daemon = lab.daemon(peers.policy, [*SO_MANY, "--metrics", f"127.0.0.1:{port}"])

    def has_metric(value):
        return scrape(port).get("picket_sandboxes_unwatched") == value

    first, *_, last = fill(daemon, MOST)
    peers.assert_gated(last)
    assert gaps(daemon, "NOT watched") == []
    wait_until(lambda: has_metric(0), "the metric")

    extra = daemon.sandbox("extra")
    assert peers.tried_by(extra.child("nested")) == ["EPERM", "EPERM"]
    gap = wait_for_gap(daemon, "NOT watched")
    assert gap["lost"] == 1 and extra.cgroup.kernel_path in gap["reason"]
    assert f"at most {MOST}" in gap["reason"]
    assert daemon.ps()["extra"]["state"] == "blocked"
    assert daemon.status()["sandboxes"] == MOST
    wait_until(lambda: has_metric(1), "the metric to rise")
    sleeper = extra.start(*IDLE).wait_for_output("up")

    first.cgroup.destroy()
    daemon.wait_for("start", "extra")
    wait_until(lambda: has_metric(0), "the metric to fall")
    peers.assert_gated(extra)
    assert sleeper.alive
    extra.start(*burst(peers.denied))
    daemon.assert_killed(extra, BURST)
    assert sleeper.finish().returncode == -signal.SIGKILL
    assert (peers.denied.count, len(gaps(daemon, "NOT watched"))) == (0, 1)


def test_a_blocked_sandbox_has_no_way_out_with_the_daemon_down(lab, peers):
    datagrams = lab.udp()
    daemon, start = small_daemon(
        lab, allow(peers.allowed.dest, datagrams.dest, packet_sockets=True)
    )
    honest, *_ = fill(start(), 22)
    daemon.stop(signal.SIGKILL)
    extra = daemon.sandbox("extra")
    packets = python(
        "import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW); print('made')"
    )

    assert peers.tried_by(extra) == ["EPERM", "EPERM"]
    for way in ("udp", "udp-sendmmsg", "raw-udp"):
        assert extra.run("dial", way, *datagrams.endpoint, uid=0).lines == ["EPERM"]
    assert extra.run(*packets, uid=0).returncode == -signal.SIGKILL
    assert (peers.allowed.count, datagrams.count) == (0, 0)

    peers.assert_gated(honest)
    assert dial(honest, datagrams, "udp") == "ok"
    assert honest.run(*packets, uid=0).lines == ["made"]
    assert peers.tried_by(lab.unwatched()) == ["ok", "ok"]
    assert wait_for_gap(start(), "were killed")["lost"] == 1


def test_a_blocked_sandbox_can_be_killed_and_cannot_give_orders(lab):
    daemon, start = small_daemon(lab)
    honest, *_ = fill(start(), 22)
    extra, other = daemon.sandbox("extra"), daemon.sandbox("other")
    victim, *spared = [box.start(*IDLE).wait_for_output("up") for box in (extra, other, honest)]
    wait_for_state(daemon, "other", "blocked")

    order = ["picket", "kill", "--state-dir", daemon.state_dir]
    assert extra.child("nested").run(*order, honest.name, uid=0).returncode == 1
    lab.execute(*order, "extra").succeed()
    assert victim.finish().returncode == -signal.SIGKILL
    assert daemon.wait_for("kill", "extra")["confirmed"]
    assert all(process.alive for process in spared)

    extra.cgroup.destroy()
    wait_until(lambda: "extra" not in daemon.ps(), "the removed one to go")
    assert daemon.status()["sandboxes_unwatched"] == 1


@pytest.mark.parametrize("policy, flags", [({}, OPEN), ({"mode": "observe"}, [])])
def test_nothing_is_blocked_for_those_who_would_rather_not(lab, peers, policy, flags):
    daemon, start = small_daemon(lab, policy, flags)
    fill(start(), 22)
    extra = daemon.sandbox("extra")
    assert peers.tried_by(extra) == ["ok", "ok"]
    assert "nothing is denied" in wait_for_gap(daemon, "NOT watched")["reason"]
    assert daemon.ps()["extra"]["state"] == "unwatched"
    assert extra.run("picket", "ps", "--state-dir", daemon.state_dir, uid=0).returncode == 1


def test_a_reload_changes_what_becomes_of_those_with_no_room(lab, peers):
    config = lab.dir / "config.json"
    config.write_text('{"on_failure": "open"}')
    daemon, start = small_daemon(lab, flags=["--config", config])
    fill(start(), 22)
    extra = daemon.sandbox("extra")
    assert dial(extra, peers.allowed) == "ok"
    config.write_text('{"on_failure": "closed"}')
    daemon.command("reload").succeed()
    assert dial(extra, peers.allowed) == "EPERM"
    wait_for_state(daemon, "extra", "blocked")


def test_a_daemon_short_of_descriptors_takes_fewer_and_can_still_kill(lab):
    daemon, start = small_daemon(lab, limits(memory="50MiB"))
    sandboxes = [daemon.sandbox(f"job-{i}") for i in range(300)]
    start()
    assert "takes 22 sandboxes" in daemon.process.err
    assert wait_for_gap(daemon, "NOT watched")["lost"] == 300 - 22

    rows = daemon.ps()
    modest, greedy, *rest = (box for box in sandboxes if rows[box.name]["state"] != "blocked")
    honest = modest.start("hog", "memory", 20, LINGER * 4)
    greedy.start("hog", "memory", 60, LINGER)
    daemon.assert_killed(greedy, "memory-limit")
    assert honest.alive and len(rest) == 20


def test_a_blocked_sandbox_that_replaces_another_is_reported_too(lab):
    daemon, start = small_daemon(lab)
    fill(start(), 22)
    one = daemon.sandbox("one")
    wait_for_gap(daemon, "NOT watched")

    send_away(daemon, "stopped")
    one.cgroup.destroy()
    two = daemon.sandbox("two")
    bring_back(daemon, "stopped")
    assert two.cgroup.kernel_path in wait_for_gap(daemon, "NOT watched", 2)["reason"]
    assert {name for name, row in daemon.ps().items() if row["state"] == "blocked"} == {"two"}
    two.cgroup.destroy()
    wait_until(lambda: daemon.status()["sandboxes_unwatched"] == 0, "the count to fall")


def test_a_connection_is_not_cut_while_its_sandbox_is_adopted(lab, peers):
    daemon = lab.daemon(peers.policy, start=False)
    for i in range(500):
        daemon.sandbox(f"job-{i}")
    script = python(
        """
        import select, socket, sys
        print("up")
        while not select.select([0], [], [], 0.002)[0]:
            socket.create_connection((sys.argv[1], int(sys.argv[2]))).close()
        """,
        *peers.allowed.endpoint,
    )
    honest = daemon.sandbox().start(*script, stdin=subprocess.PIPE).wait_for_output("up")
    daemon.start()
    honest.tell()
    honest.succeed()


# Removed sandboxes


@pytest.mark.parametrize("how", AWAY)
@pytest.mark.slow
def test_removed_sandboxes_free_their_room_with_no_daemon_to_do_it(lab, peers, how):
    daemon = lab.daemon(peers.policy | TRIPWIRE, SO_MANY)
    held = Footprint(daemon).map_memory
    at_first = held()
    old, known = daemon.sandbox("old"), daemon.sandbox("known")
    wait_until(lambda: held() > at_first + (2 << 20), "the page with the spare slots")
    known.run("true").succeed()
    daemon.wait_for("start", "known")
    send_away(daemon, how)

    known.cgroup.destroy()
    offender = daemon.sandbox("offender")
    assert offender.run("false").returncode == -signal.SIGKILL
    offender.cgroup.destroy()
    for i in range(5000):
        daemon.sandbox(f"job-{i}").cgroup.path.rmdir()
    new = daemon.sandbox("new")
    peers.assert_gated(new)
    peers.assert_gated(old)

    bring_back(daemon, how)
    gap = wait_for_gap(daemon, "removed sandboxes")
    assert gap["lost"] == 5004 - (MOST + MOST // 8) and "0 of them" in gap["reason"]
    assert daemon.wait_for("kill", "offender")["rule"] == "mine"
    daemon.wait_for("end", "known")
    wait_until(lambda: daemon.status()["sandboxes"] == 2, "the removed ones to be let go")
    new.start(*burst(peers.denied))
    daemon.assert_killed(new, BURST)
    assert gaps(daemon, "NOT watched") == []


def test_a_stopped_daemon_that_held_every_sandbox_leaves_room(lab, peers):
    daemon = lab.daemon(peers.policy, SO_MANY)
    sandboxes = fill(daemon, MOST)
    send_away(daemon, "stopped")
    for sandbox in sandboxes:
        sandbox.cgroup.path.rmdir()
    for i in range(1000):
        daemon.sandbox(f"brief-{i}").cgroup.path.rmdir()
    peers.assert_gated(daemon.sandbox("new"))

    bring_back(daemon, "stopped")
    wait_until(lambda: daemon.status()["sandboxes"] == 1, "the removed ones to be let go")
    assert gaps(daemon, "NOT watched") == []


@pytest.mark.slow
def test_no_room_is_lost_while_the_kernel_and_the_daemon_race_for_it(lab, peers):
    daemon, start = small_daemon(lab, peers.policy)
    start()
    steady = daemon.sandbox("steady")
    idler = steady.start(*IDLE).wait_for_output("up")
    churn = python(
        """
        import os, sys
        for i in range(3000):
            os.mkdir(f"{sys.argv[1]}-{i}")
            os.rmdir(f"{sys.argv[1]}-{i}")
        """
    )
    racers = [lab.start(*churn, daemon.watched.path / name) for name in "ab"]
    while any(racer.alive for racer in racers):
        send_away(daemon, "stopped")
        time.sleep(0.01)
        bring_back(daemon, "stopped")
        time.sleep(0.01)
    for racer in racers:
        racer.succeed()

    wait_until(lambda: list(daemon.ps()) == ["steady"], "the removed ones to be let go")
    wait_until(lambda: daemon.status()["sandboxes"] == 1, "the count to fall")
    *_, last = [daemon.sandbox(f"job-{i}") for i in range(21)]
    for sandbox in (steady, last):
        peers.assert_gated(sandbox)
    wait_until(lambda: gaps(daemon, "removed sandboxes"), "word of the slots that were taken")
    assert idler.alive


def full_disk(lab):
    """A place for a state directory, and the way to fill its disk."""
    disk = lab.filesystem("tmpfs", 4)

    def fill_up():
        assert lab.execute("fill", "append", 8, cwd=disk).returncode != 0
        return disk / "data"

    return disk / "state", fill_up


@pytest.mark.slow
def test_killed_sandboxes_free_their_room_while_the_journal_is_full(lab, peers):
    state_dir, fill_up = full_disk(lab)
    daemon = lab.daemon(peers.policy | TRIPWIRE, SO_MANY, state_dir)
    fill_up()
    for first in range(0, 5000, 250):
        lab.execute("crowd", daemon.watched, first, 250, "false")
        for i in range(first, first + 250):
            (daemon.watched.path / str(i)).rmdir()
    new = daemon.sandbox("new")
    peers.assert_gated(new)
    assert new.run(*burst(peers.denied)).returncode == -signal.SIGKILL
    status = daemon.status()
    assert status["journal_error"] and status["kills"] > MOST and peers.denied.count == 0


@pytest.mark.slow
def test_the_gates_of_removed_containers_go_while_the_journal_is_full(lab):
    state_dir, fill_up = full_disk(lab)
    host = Host(lab, {"jobs": TRIPWIRE}, start=False)
    host.daemon.state_dir = host.daemon.flags[-1] = state_dir
    footprint = Footprint(host.daemon.start())
    honest = host.run("honest", *IDLE, policy="jobs")
    pins = footprint.pins()
    fill_up()
    for i in range(10):
        assert host.run(f"offender-{i}", "false", policy="jobs").wait() == 137
    wait_until(lambda: footprint.pins() == pins, "the links to go")
    assert host.daemon.status()["journal_error"] and honest.process.alive


@pytest.mark.slow
def test_what_removed_sandboxes_wrote_is_forgotten_with_the_daemon_down(lab):
    daemon = lab.daemon()
    footprint = Footprint(daemon)
    daemon.stop()
    gone, present = daemon.sandbox("gone"), daemon.sandbox("present")
    for sandbox, count in ((gone, 300), (present, 20)):
        script = f"for i in $(seq {count}); do echo data >{sandbox.name}-$i; done"
        sandbox.run(*shell(script)).succeed()
    before = len(footprint.entries("ledger"))
    gone.cgroup.destroy()

    def is_reclaimed():
        present.run("true").succeed()
        time.sleep(0.2)
        return len(footprint.entries("ledger")) <= before - 300

    wait_until(is_reclaimed, "the entries to go")
    assert len(footprint.entries("ledger")) >= 20


# A watched directory that is made anew


def watching(lab, path, policy, flags=()):
    """A daemon on this directory, which is made with its parents."""
    daemon = lab.daemon(policy, flags, start=False)
    path.mkdir(parents=True, exist_ok=True)
    daemon.watched = daemon.flags[1] = Cgroup(path)
    return daemon


def remake(daemon, top):
    """Remove the tree from `top` down, and make the watched directory again."""
    Cgroup(top).destroy()
    daemon.watched.path.mkdir(parents=True)


@pytest.fixture
def top(lab):
    """A cgroup just below the root, of the test's own."""
    cgroup = Cgroup(tempfile.mkdtemp(prefix="picket-lab-", dir=mount_point()))
    lab.callback(cgroup.destroy)
    return cgroup.path


@pytest.mark.parametrize("how", ["up", "stopped", "killed"])
@pytest.mark.parametrize("removed", ["fleet/agents", "fleet"])
def test_a_watched_directory_is_followed_by_its_path(lab, peers, removed, how):
    daemon = watching(lab, lab.cgroup.path / "fleet/agents", peers.policy | TRIPWIRE).start()
    send_away(daemon, how)
    for _ in range(2):
        remake(daemon, lab.cgroup.path / removed)
    job = daemon.sandbox()
    assert dial(job, peers.denied) == "EPERM"
    assert daemon.sandbox("tripped").run("false").returncode == -signal.SIGKILL
    if how != "up":
        assert dial(job, peers.allowed) == "EPERM"
    sibling = Sandbox(lab, Cgroup(daemon.watched.path.parent).child("agents2")).child("job")
    assert dial(sibling, lab.tcp()) == "ok"

    bring_back(daemon, how)
    wait_until(lambda: dial(job, peers.allowed) == "ok", "the gate")
    peers.assert_gated(job)
    reason = wait_until(lambda: gaps(daemon, "made anew"), "a gap")[-1]["reason"]
    assert daemon.watched.kernel_path in reason and reason in daemon.process.err
    assert how == "up" or "refused 2 sockets" in reason
    daemon.wait_for("kill", "tripped")
    job.start(*burst(peers.denied))
    daemon.assert_killed(job, BURST)
    assert peers.denied.count == 0


def test_no_connection_slips_in_before_the_gate(lab, peers):
    daemon = lab.daemon(peers.policy)
    script = python(
        """
        import os, socket, sys
        watched, *peer = sys.argv[1:]
        for _ in range(30):
            os.rmdir(watched)
            os.makedirs(f"{watched}/job")
            if os.fork() == 0:
                with open(f"{watched}/job/cgroup.procs", "w") as file:
                    file.write("0")
                try:
                    socket.create_connection((peer[0], int(peer[1])))
                except PermissionError:
                    print("refused")
                os._exit(0)
            os.wait()
            os.rmdir(f"{watched}/job")
        """,
        daemon.watched.path,
        *peers.denied.endpoint,
    )
    assert lab.execute(*script).lines == ["refused"] * 30
    assert peers.denied.count == 0


def test_with_every_parent_made_anew_a_socket_kills_until_the_gate_is_there(lab, peers, top):
    daemon = watching(lab, top / "agents", peers.policy).start()
    daemon.stop()
    remake(daemon, top)
    offender, honest = daemon.sandbox("offender"), daemon.sandbox("honest")
    assert offender.run("dial", "tcp", *peers.denied.endpoint).returncode == -signal.SIGKILL
    idler = honest.start(*IDLE).wait_for_output("up")

    daemon.start()
    assert "killed" in wait_for_gap(daemon, "made anew")["reason"]
    assert "gate" in daemon.assert_killed(offender, "no-gate")["reason"]
    peers.assert_gated(honest)
    assert idler.alive

    # The new parent has been taken up too.
    daemon.stop()
    remake(daemon, top / "agents")
    assert peers.tried_by(daemon.sandbox()) == ["EPERM", "EPERM"]


@guest_only
def test_a_directory_just_below_the_root_is_followed(lab, peers, top):
    daemon = watching(lab, top, peers.policy).start()
    daemon.stop()
    remake(daemon, top)
    job = daemon.sandbox()
    assert peers.tried_by(job) == ["EPERM", "EPERM"]
    assert dial(lab.unwatched(), peers.allowed) == "ok"
    daemon.start()
    peers.assert_gated(job)


def test_a_missing_directory_is_shown_and_awaited_across_a_restart(lab, peers):
    daemon = lab.daemon(peers.policy)
    assert daemon.status()["watches_missing"] == []
    daemon.watched.destroy()
    assert daemon.watched.kernel_path in wait_for_gap(daemon, "is missing")["reason"]
    daemon.stop()
    assert daemon.start().status()["watches_missing"] == [daemon.watched.kernel_path]

    # One that was never there is a mistake.
    typo = ["--watch", f"{daemon.watched.path}x", "--state-dir", lab.dir / "other"]
    assert "No such file" in lab.execute("picket", "daemon", *typo).err

    daemon.watched.path.mkdir()
    wait_for_gap(daemon, "made anew")
    assert daemon.status()["watches_missing"] == []
    peers.assert_gated(daemon.sandbox())


def test_failing_open_lets_a_new_directory_through_until_the_daemon_is_back(lab, peers):
    daemon = lab.daemon(peers.policy, OPEN)
    daemon.stop()
    remake(daemon, daemon.watched.path)
    job = daemon.sandbox()
    assert dial(job, lab.tcp()) == "ok"
    assert "nothing was denied" in wait_for_gap(daemon.start(), "made anew")["reason"]
    peers.assert_gated(job)


@pytest.mark.slow
def test_depths_that_are_no_longer_watched_make_way_for_others(lab, peers):
    def directories(depths):
        paths = [lab.cgroup.path.joinpath(f"depth-{n}", *["d"] * n) for n in depths]
        for path in paths:
            path.mkdir(parents=True)
        return paths

    def restart_with(paths):
        daemon.stop()
        daemon.flags[len(flags) :] = [word for path in paths for word in ("--watch", path)]
        return [Sandbox(lab, Cgroup(path).child("job")) for path in paths]

    daemon = lab.daemon(peers.policy)
    flags, steady = list(daemon.flags), daemon.sandbox("steady")
    earlier = restart_with(directories(range(1, 8)))
    daemon.start()
    later = restart_with(directories(range(8, 15)))
    daemon.start()
    for sandbox in (steady, *later):
        peers.assert_gated(sandbox)
    assert dial(earlier[0], lab.tcp()) == "ok"

    restart_with(directories(range(15, 23)))
    assert "8 different depths" in lab.execute("picket", "daemon", *daemon.flags).err
    peers.assert_gated(later[0])
