"""Enforcement outlives the daemon, and the next one takes over."""

import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from lab.isolation import BIN
from lab.waiting import wait_until
from support import LINGER, allow, limits, phoning, python, shell

# `make test-crashes` asks for 100.
CRASHES = int(os.environ.get("PICKET_CRASHES", 6))
GREP = "unexpected-network"
BURST = "denied-connection-burst"


def grep(listener):
    return phoning(listener, "grep", "x", "/dev/null")


def pinned(daemon, kind):
    pins = f"/proc/{daemon.process.pid}/root{daemon.state_dir}/pins"
    return sorted(Path(pins).glob(f"{kind}-*"))


def assert_unbroken(records):
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))


def test_the_gate_and_the_tripwires_hold_while_the_daemon_is_down(lab):
    allowed, denied = lab.tcp("192.0.2.7"), lab.tcp("192.0.2.8")
    daemon = lab.daemon(allow(allowed.dest))
    before = daemon.sandbox("before")
    daemon.stop(signal.SIGKILL)

    born, honest, gone = (daemon.sandbox(name) for name in ("born", "honest", "gone"))
    for sandbox in before, born, honest:
        assert sandbox.run("dial", "tcp", *denied.endpoint).lines == ["EPERM"]
        assert sandbox.run("dial", "tcp", *allowed.endpoint).lines == ["ok"]
    sleeper = born.start("sh", "-c", f"echo up; exec sleep {LINGER * 4}").wait_for_output("up")
    for sandbox in born, gone:
        assert sandbox.run(*grep(allowed)).returncode == -signal.SIGKILL
    gone.cgroup.destroy()
    assert (allowed.count, denied.count) == (3, 0)

    daemon.start()
    daemon.assert_killed(born, GREP)
    assert sleeper.finish().returncode == -signal.SIGKILL
    assert daemon.wait_for("kill", "gone")["rule"] == GREP
    assert "down" in daemon.wait_for("gap")["reason"]
    assert daemon.verdicts("honest") == daemon.verdicts("before") == []
    assert len(daemon.records("start", "before")) == 1
    assert_unbroken(daemon.records())


def test_names_resolve_and_are_refused_while_the_daemon_is_down(lab):
    listener = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/test/192.0.2.10")
    daemon = lab.daemon(allow("api.good.test"))
    daemon.stop(signal.SIGKILL)
    job = daemon.sandbox()
    job.run("reach", listener.port, "evil.test")
    assert listener.count == 0
    job.run("reach", listener.port, "api.good.test")
    assert listener.count == 1


@pytest.mark.slow
def test_a_start_that_a_crash_kept_from_the_disk_is_journalled_once(lab):
    disk = lab.filesystem("tmpfs", 4)
    daemon = lab.daemon(state_dir=disk / "state")
    # Enough to run past the end of the page that the journal may already hold.
    names = [f"job-{i}" for i in range(40)]
    daemon.sandbox("early").run("true").succeed()
    daemon.wait_for("start", "early")
    assert lab.execute("fill", "append", 8, cwd=disk).returncode != 0
    for name in names:
        daemon.sandbox(name).run("true").succeed()
    wait_until(lambda: len(daemon.ps()) == len(names) + 1, "every sandbox to be known")
    daemon.stop(signal.SIGKILL)
    assert 1 < len(daemon.records("start")) < len(names)

    (disk / "data").unlink()
    daemon.start().stop()
    daemon.start().stop()
    started = [record["sandbox"]["name"] for record in daemon.records("start")]
    assert sorted(started) == sorted(["early", *names])


def test_a_kill_is_journalled_even_if_its_event_was_lost(lab):
    listener = lab.tcp()
    daemon = lab.daemon()
    job = daemon.sandbox()
    daemon.stop(signal.SIGKILL)
    assert job.run(*grep(listener)).returncode == -signal.SIGKILL
    # As if a daemon had read the ring, and died before it could act.
    (ring,) = daemon.state_dir.glob("pins/maps-*/ring")
    lab.execute("skip_ring", ring).succeed()

    record = daemon.start().assert_killed(job, GREP)
    assert "grep" in record["reason"] and "lost" in record["reason"]
    daemon.stop(signal.SIGKILL)
    assert len(daemon.start().records("kill")) == 1


def test_a_sandbox_that_is_removed_while_the_daemon_is_down_has_its_end(lab):
    listener = lab.tcp()
    daemon = lab.daemon()
    honest, killed = daemon.sandbox("honest"), daemon.sandbox("killed")
    honest.run("true").succeed()
    killed.run(*grep(listener))
    daemon.wait_for("end", "killed")
    daemon.ps()
    daemon.stop()
    for sandbox in honest, killed:
        sandbox.cgroup.destroy()
    daemon.start().wait_for("end", "honest", outcome="exited")
    assert [record["outcome"] for record in daemon.records("end", "killed")] == ["killed"]


def test_a_saved_state_that_outlives_its_end_gives_no_second(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    job.run("true").succeed()
    file = daemon.state_dir / "sandboxes" / str(job.cgroup.path.stat().st_ino)
    wait_until(file.exists, "a saved state")
    saved = file.read_bytes()
    job.cgroup.destroy()
    daemon.wait_for("end", "job")
    daemon.stop(signal.SIGKILL)
    # As if the daemon had died before it could remove the file.
    file.write_bytes(saved)
    daemon.start().stop()
    assert len(daemon.records("end", "job")) == 1 and not file.exists()


def test_counts_run_on_across_a_restart(lab):
    daemon = lab.daemon(limits(disk="30MiB"))
    job = daemon.sandbox()
    write = "head -c 20M /dev/zero > {}"
    job.run(*shell(write.format("one"))).succeed()
    daemon.stop()
    assert daemon.start().ps()["job"]["usage"]["disk_bytes"] == 20 << 20
    job.start(*shell(f"{write.format('two')}; sleep {LINGER}"))
    daemon.assert_killed(job, "disk-growth")


def test_a_restart_brings_its_own_policy_and_leaves_one_set_of_links(lab):
    listener = lab.tcp("192.0.2.7")
    daemon = lab.daemon(allow(listener.dest))
    job = daemon.sandbox()
    assert job.run("dial", "tcp", *listener.endpoint).lines == ["ok"]
    daemon.stop()
    daemon.flags += ["--policy", "default"]
    daemon.start()
    assert job.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    assert daemon.ps()["job"]["denials"] == 1
    assert len(pinned(daemon, "links")) == len(pinned(daemon, "maps")) == 1


@pytest.mark.parametrize("maps", ["same", "different"])
@pytest.mark.slow
def test_a_new_build_takes_over_with_no_open_moment(lab, maps):
    listener = lab.udp("192.0.2.8")
    quiet = {"rules": [{"id": "denied-connection-burst", "enabled": False}]}
    daemon = lab.daemon(quiet)
    hammer = f"""
        import socket, time
        sock, deadline = socket.socket(type=socket.SOCK_DGRAM), time.time() + {LINGER * 8}
        print("up")
        while time.time() < deadline:
            try:
                sock.sendto(b"x", {(listener.host, listener.port)})
            except PermissionError:
                time.sleep(0.0002)
    """
    job = daemon.sandbox()
    process = job.start(*python(hammer)).wait_for_output("up")
    old_maps = [path.name for path in pinned(daemon, "maps")]

    # Renaming a map throughout gives a build whose maps have another layout.
    image = (BIN / "picket").read_bytes()
    build = lab.directory("new") / "picket"
    build.write_bytes(image.replace(b"repeats", b"repeatz") if maps == "different" else image)
    build.chmod(0o755)
    daemon.stop()
    daemon.start(env={"PATH": f"{build.parent}:/usr/bin:/bin"})

    assert ([path.name for path in pinned(daemon, "maps")] == old_maps) == (maps == "same")
    wait_until(lambda: daemon.ps()["job"]["denials"] > 100, "more denials")
    assert process.alive and listener.count == 0
    assert daemon.ps()["job"]["usage"]["processes"] == 1
    job.start(*grep(listener))
    daemon.assert_killed(job, GREP)


def test_a_start_that_fails_leaves_no_hook_and_is_no_gap(lab):
    daemon = lab.daemon(start=False)
    failed = lab.execute("picket", "daemon", *daemon.flags, "--watch", lab.dir / "missing")
    assert failed.returncode == 1 and list(daemon.state_dir.glob("pins/maps-*"))
    assert list(daemon.state_dir.glob("pins/links-*")) == []
    assert daemon.start().records("gap") == []


def test_detach_is_refused_while_a_daemon_runs_and_then_removes_all(lab):
    daemon = lab.daemon()
    assert "running" in daemon.command("detach").err
    daemon.stop()
    daemon.command("detach").succeed()
    assert not (daemon.state_dir / "pins").exists()
    attached = lab.execute("bpftool", "-j", "cgroup", "show", daemon.watched).out
    assert json.loads(attached.strip() or "[]") == []


@pytest.mark.slow
def test_sigkills_at_random_moments_lose_no_offender_and_no_record(lab):
    rng = random.Random(1)
    allowed, denied = lab.tcp("192.0.2.7"), lab.tcp("192.0.2.8")
    daemon = lab.daemon(allow(allowed.dest))
    done, outcomes, rules = threading.Event(), {}, {}
    paced = ["dial", "-p", 10]
    # A count that loses one denial lets its offender live, and one that gains one kills its twin.
    kinds = {
        GREP: (grep(denied), ["dial", "tcp", *denied.endpoint, 3]),
        BURST: (
            [*paced, "-w", LINGER * 3, "tcp", *denied.endpoint, 20],
            [*paced, "tcp", *denied.endpoint, 19],
        ),
    }

    def load(rule, lane):
        for number in range(100 * CRASHES):
            if done.is_set():
                break
            sandbox = daemon.sandbox(f"{'honest' if number % 2 else 'offender'}-{lane}-{number}")
            rules[sandbox.name] = rule
            outcomes[sandbox.name] = sandbox.run(*kinds[rule][number % 2]).close().returncode
            sandbox.cgroup.destroy()
            time.sleep(0.01)

    lanes = enumerate([GREP, BURST, BURST, BURST])
    threads = [threading.Thread(target=load, args=(rule, lane)) for lane, rule in lanes]
    for thread in threads:
        thread.start()
    try:
        began = time.monotonic()
        daemon.stop(signal.SIGKILL)
        daemon.start()
        startup = time.monotonic() - began
        for _ in range(CRASHES):
            # Half of them fall during the start, the takeover included.
            daemon.stop(signal.SIGKILL)
            daemon.process = lab.start("picket", "daemon", *daemon.flags)
            time.sleep(rng.uniform(0, 2 * startup))
        daemon.stop(signal.SIGKILL)
        daemon.start()
    finally:
        done.set()
        for thread in threads:
            thread.join()
    wait_until(lambda: not daemon.ps(), "the last sandbox's end")

    offenders = sorted(name for name in outcomes if name.startswith("offender"))
    assert len(offenders) >= CRASHES and denied.count == 0
    assert outcomes == {name: -signal.SIGKILL if name in offenders else 0 for name in outcomes}
    wait_until(lambda: len(daemon.records("end", outcome="killed")) >= len(offenders), "every end")
    records = daemon.records()
    assert_unbroken(records)
    kills = [(r["sandbox"]["name"], r["rule"]) for r in records if r["type"] == "kill"]
    assert sorted(kills) == [(name, rules[name]) for name in offenders]
    for type in "start", "end":
        ids = [r["sandbox"]["id"] for r in records if r["type"] == type]
        assert len(ids) == len(set(ids)), type
    counted = sum(rule == BURST for _, rule in kills)
    print(f"{CRASHES} SIGKILLs, {len(offenders)} offenders ({counted} by count)")


def status_of(daemon):
    lines = Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
    return dict(line.split(":\t", 1) for line in lines)


def test_the_daemon_runs_first_and_keeps_few_capabilities(lab):
    daemon = lab.daemon()
    assert os.getpriority(os.PRIO_PROCESS, daemon.process.pid) == -20
    status = status_of(daemon)
    sys_module, sys_rawio, sys_boot, mknod = 16, 17, 22, 27
    for field in "CapEff", "CapPrm", "CapBnd":
        assert not any(
            int(status[field], 16) >> c & 1 for c in (sys_module, sys_rawio, sys_boot, mknod)
        )
    assert status["NoNewPrivs"] == "1"


def test_the_oom_killer_passes_the_daemon_by(lab):
    own = Path("/proc/self/status").read_text().split("CapEff:\t")[1].split()[0]
    if not int(own, 16) >> 24 & 1:
        pytest.skip("root lacks CAP_SYS_RESOURCE on this host")
    assert Path(f"/proc/{lab.daemon().process.pid}/oom_score").read_text() == "0\n"


def test_a_limit_is_enforced_while_sandboxes_use_every_core(lab):
    daemon = lab.daemon(limits(memory="50MiB"))
    spin = f"for i in $(seq {4 * os.cpu_count()}); do hog cpu {LINGER * 1000} & done; echo up; wait"
    busy = daemon.sandbox("busy").start(*shell(spin)).wait_for_output("up")
    hog = daemon.sandbox("hog")
    hog.start("hog", "memory", 60, LINGER)
    daemon.assert_killed(hog, "memory-limit")
    assert busy.alive
