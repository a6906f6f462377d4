"""What a daemon knew of a sandbox, the next one knows, and it never asks the sandbox again."""

import json
import signal
import subprocess

import pytest
from support import LINGER, MIB, allow, burst, limits, phoning, python, rule, shell

from lab.waiting import wait_until

BURST = "denied-connection-burst"
both_ways = pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])


def restart(daemon, how=signal.SIGTERM):
    daemon.stop(how)
    return daemon.start()


def report(daemon, name="job"):
    return json.loads(daemon.command("report", name).succeed().out)


def state_file(daemon, job):
    return daemon.state_dir / "sandboxes" / str(job.cgroup.path.stat().st_ino)


def waiting(job, script, *launcher, **options):
    """A shell that is up, and runs the script when told."""
    argv = shell(f"echo up; read go; {script}")
    return job.start(*launcher, *argv, stdin=subprocess.PIPE, **options).wait_for_output("up")


def deny(daemon, job, listener, count):
    before = sum(item["count"] for item in report(daemon)["denied"])
    assert job.run("dial", "tcp", *listener.endpoint, count).lines == ["EPERM"] * count
    assert sum(item["count"] for item in report(daemon)["denied"]) == before + count


@both_ways
def test_a_kill_stays_a_kill(lab, how):
    listener = lab.tcp()
    daemon = lab.daemon()
    job, honest = daemon.sandbox(), daemon.sandbox("honest")
    honest.run("true").succeed()
    job.start(*burst(listener))
    kill = daemon.assert_killed(job, BURST)
    daemon.wait_for("end", "job")
    for _ in range(2):
        restart(daemon, how)
        assert (report(daemon)["outcome"], report(daemon)["killed_for"]) == ("killed", BURST)
        row = daemon.ps()["job"]
        assert (row["state"], row["id"]) == ("killed", kill["sandbox"]["id"])
    assert [len(daemon.records(type, "job")) for type in ("start", "kill", "end")] == [1, 1, 1]
    assert report(daemon, "honest")["outcome"] == "exited"

    # Only a process begins the next incarnation.
    job.run("true").succeed()
    wait_until(lambda: len(daemon.records("start", "job")) == 2, "a second start")
    assert report(daemon)["outcome"] == "exited"


@both_ways
@pytest.mark.parametrize("more, dies", [(5, True), (4, False)])
def test_a_count_goes_on(lab, how, more, dies):
    listener = lab.tcp("192.0.2.8")
    counted = {"id": BURST, "within": "10m"}
    daemon = lab.daemon({"rules": [counted]})
    job = daemon.sandbox()
    process = waiting(job, f"dial tcp {listener.host} {listener.port} {more}; echo end; read go")
    deny(daemon, job, listener, 15)
    restart(daemon, how)
    process.tell()
    if dies:
        assert "20 denied" in daemon.assert_killed(job, BURST)["reason"]
    else:
        process.wait_for_output("end")
        assert [item["count"] for item in report(daemon)["denied"]] == [19]
        assert process.alive and daemon.records("kill") == []
    assert listener.count == 0


@both_ways
def test_the_score_the_alerts_and_the_ancestors_go_on(lab, how):
    policy = rule("exec", {"program": "uname"}, "alert", score=20)
    policy["rules"] += rule("exec", {"program": "id", "ancestor": "timeout"}, id="deep")["rules"]
    daemon = lab.daemon(policy)
    job = daemon.sandbox()
    process = waiting(job, f"id; sleep {LINGER}", "timeout", LINGER * 4, "env")
    job.run("uname").succeed()
    daemon.wait_for("alert", "job")
    before = daemon.ps()["job"]
    after = restart(daemon, how).ps()["job"]
    assert 10 < after["score"] <= before["score"]
    assert after["last_verdict"]["rule"] == "mine"
    assert [alert["rule"] for alert in report(daemon)["alerts"]] == ["mine"]
    assert len(daemon.records("alert")) == 1

    job.run("id").succeed()
    process.tell()
    daemon.assert_killed(job, "deep")


@both_ways
def test_only_a_crash_is_said_to_cost_a_second(lab, how):
    daemon = restart(lab.daemon(), how)
    assert ("last second" in daemon.wait_for("gap")["reason"]) == (how == signal.SIGKILL)


MINE = {"mine": {"entry": ["env"], "exec": ["sh", "dash", "id", "sleep"]}}
OTHER = {"other": {"entry": ["nice"], "exec": ["uname", "sleep"]}}


@pytest.mark.parametrize("state", ["saved", "missing", "born meanwhile", "older than a reload"])
@pytest.mark.parametrize("program, dies", [("id", False), ("uname", True)])
def test_a_process_stays_in_its_tool_when_a_restart_reorders_them(lab, state, program, dies):
    path = lab.policy({"tools": MINE})
    daemon = lab.daemon(path)
    job = daemon.sandbox() if state != "born meanwhile" else None
    if not job:
        daemon.stop()
        job = daemon.sandbox()
    process = waiting(job, f"{program}; echo done; read end", "env")
    file = state_file(daemon, job)
    lab.policy({"tools": OTHER | MINE}).rename(path)
    if state == "older than a reload":
        wait_until(file.exists, "a saved state")
        older = file.read_bytes()
        daemon.command("reload").succeed()
        daemon.stop()
        file.write_bytes(older)
    elif state != "born meanwhile":
        daemon.stop()
    if state == "missing":
        file.unlink()
    daemon.start()
    process.tell()
    if dies:
        assert "mine" in daemon.assert_killed(job, "tool-scope")["reason"]
    else:
        process.wait_for_output("done")
        assert daemon.verdicts() == []


def test_a_crash_in_a_change_of_policy_leaves_nothing_frozen(lab):
    path = lab.policy({"tools": MINE})
    daemon = lab.daemon(path)
    killed = daemon.sandbox("killed")
    daemon.sandbox("frozen")
    waiting(killed, "true")
    daemon.command("kill", "killed").succeed()
    daemon.wait_for("end", "killed")
    daemon.command("freeze", "frozen").succeed()

    # The second write to this file is the thaw.
    lab.policy({"tools": OTHER | MINE}).rename(path)
    crash = ["-P", killed.cgroup.path / "cgroup.freeze", "-e", "inject=write:signal=KILL:when=2"]
    trace = lab.start("strace", *crash, "-p", daemon.process.pid)
    wait_until(lambda: "attached" in trace.err, "strace")
    daemon.command("reload")
    assert daemon.process.finish().returncode == -signal.SIGKILL
    assert killed.cgroup.read("cgroup.freeze").strip() == "1"

    daemon.start()
    assert killed.cgroup.read("cgroup.freeze").strip() == "0"
    assert daemon.ps()["frozen"]["state"] == "frozen"


@pytest.mark.parametrize("born", ["before", "meanwhile"])
@pytest.mark.parametrize("state", ["saved", "removed"])
def test_a_resolver_that_the_sandbox_chose_is_not_believed_after_a_restart(lab, born, state):
    listener = lab.tcp("192.0.2.10")
    address = "--address=/good.test/192.0.2.10"
    given, chosen = lab.dnsmasq(address), lab.dnsmasq(address, host="192.0.2.54")
    (lab.work / "chosen.conf").write_text("nameserver 192.0.2.54\n")
    daemon = lab.daemon({"extends": None, **allow("*.good.test")})
    job = daemon.sandbox()
    if born == "meanwhile":
        daemon.stop()
    script = "sleep 0.1; mount --bind chosen.conf /etc/resolv.conf; echo up; read go; "
    script += f"reach {listener.port} secret.good.test"
    process = job.start("unshare", "-Urm", *shell(script), stdin=subprocess.PIPE)
    process.wait_for_output("up")
    if born == "before":
        daemon.stop()
    if state == "removed":
        state_file(daemon, job).unlink(missing_ok=True)
    daemon.start()
    process.tell()
    process.finish()
    assert chosen.heard() == set()

    assert job.run("reach", listener.port, "api.good.test").lines == ["ok"]
    assert given.heard() == {"api.good.test"}


def test_a_launchers_resolver_and_search_list_outlast_a_restart(lab):
    listener = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/good.test/192.0.2.10", host="192.0.2.54")
    conf = lab.work / "given.conf"
    conf.write_text("nameserver 192.0.2.54\nsearch corp.test\noptions ndots:5\n")
    daemon = lab.daemon(allow("api.good.test"))
    job = daemon.sandbox()
    # The launcher mounts before it enters, as a runtime does.
    script = (
        f"sleep 0.1; mount --bind {conf} /etc/resolv.conf; echo $$ > {job.cgroup.path}/cgroup.procs"
    )
    script += f"; echo up; read go; reach {listener.port} api.good.test"
    process = lab.start("unshare", "-m", *shell(script), stdin=subprocess.PIPE)
    process.wait_for_output("up")
    wait_until(
        lambda: state_file(daemon, job).exists()
        and b"corp" in state_file(daemon, job).read_bytes(),
        "the search list to be saved",
    )
    conf.write_text(conf.read_text())
    restart(daemon)
    process.tell()
    assert process.finish().lines == ["up", "ok"]
    assert report(daemon)["denied"] == []


@pytest.mark.parametrize("execs, believed", [(0, True), (20, False)])
def test_only_an_early_process_brings_a_resolver(lab, execs, believed):
    listener = lab.tcp("192.0.2.10")
    other = lab.dnsmasq("--address=/good.test/192.0.2.10", host="192.0.2.54")
    conf = lab.work / "other.conf"
    conf.write_text("nameserver 192.0.2.54\n")
    daemon = lab.daemon({"extends": None, **allow("*.good.test")})
    job = daemon.sandbox()
    if execs:
        job.run(*shell("sleep 0.01; " * execs)).succeed()
    script = (
        f"sleep 0.1; mount --bind {conf} /etc/resolv.conf; echo $$ > {job.cgroup.path}/cgroup.procs"
    )
    lab.execute("unshare", "-m", *shell(f"{script}; sleep 0.5; reach {listener.port} a.good.test"))
    assert other.heard() == ({"a.good.test"} if believed else set())


@pytest.mark.parametrize("change", ["restart", "restart with another policy", "reload"])
@pytest.mark.parametrize("file, dies", [("alias", True), ("decoy", False)])
def test_a_file_keeps_its_mark_whatever_the_sandbox_mounts_over_it(lab, change, file, dies):
    keys, decoy, alias = (lab.directory(name) for name in ("keys", "decoy", "alias"))
    for directory in keys, decoy:
        (directory / "key").write_text("text\n")
    policy = {"version": 1, "extends": None, "files": {"canaries": [str(keys / "key")]}}
    policy |= rule("file", {"canary": True}, id="canary")
    path = lab.policy(policy)
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    script = (
        f"sleep 0.1; mount --bind {keys} {alias}; mount --bind {decoy} {keys}; echo up; read go"
    )
    script += f"; cat {lab.dir / file}/key; echo done; read end"
    process = job.start("unshare", "-Urm", *shell(script), stdin=subprocess.PIPE)
    process.wait_for_output("up")

    if change != "restart":
        policy["files"]["canaries"].insert(0, str(lab.dir / "another"))
        path.write_text(json.dumps(policy))
    if change == "reload":
        daemon.command("reload").succeed()
    else:
        restart(daemon)
    process.tell()
    if dies:
        daemon.assert_killed(job, "canary")
    else:
        process.wait_for_output("done")
        assert daemon.verdicts() == []


@pytest.mark.parametrize("mib, dies", [(128, False), (32, True)])
def test_a_lower_limit_on_memory_is_held_against_a_new_measurement(lab, mib, dies):
    path = lab.policy(limits(memory="4GiB"))
    daemon = lab.daemon(path)
    if "memory" in daemon.watched.controllers():
        daemon.watched.write("cgroup.subtree_control", "-memory")
    job = daemon.sandbox()
    # Eight processes that share 48 MiB, and sleep.
    source = f"""
        import os, time
        shared = b"x" * (48 << 20)
        os.fork(), os.fork(), os.fork()
        time.sleep({LINGER * 4})
    """
    process = job.start(*python(source))

    def memory():
        return daemon.ps()["job"]["usage"]["memory_bytes"]

    wait_until(lambda: memory() > 8 * 48 * MIB, "the sum of the resident sizes")
    lab.policy(limits(memory=f"{mib}MiB")).rename(path)
    daemon.command("reload").succeed()
    if dies:
        daemon.assert_killed(job, "memory-limit")
    else:
        wait_until(lambda: memory() < 100 * MIB, "the exact figure")
        assert process.alive and daemon.verdicts() == []


DAMAGES = {
    "cut short": (lambda data: data[: len(data) // 2], "damaged"),
    "one bit": (lambda data: data[:40] + bytes([data[40] ^ 4]) + data[41:], "damaged"),
    "empty": (lambda data: b"", "damaged"),
    "missing": (None, "missing"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_state_is_a_gap_and_opens_nothing(lab, damage):
    allowed, denied = lab.tcp("192.0.2.7"), lab.tcp("192.0.2.8")
    daemon = lab.daemon(allow(allowed.dest))
    job, whole = daemon.sandbox(), daemon.sandbox("whole")
    processes = [waiting(sandbox, "true") for sandbox in (job, whole)]
    identity = daemon.ps()["job"]["id"]
    daemon.stop()
    spoil, word = DAMAGES[damage]
    file = state_file(daemon, job)
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()

    assert word in daemon.start().wait_for("gap", "job")["reason"]
    assert daemon.records("gap", "whole") == []
    assert daemon.ps()["job"]["id"] == identity and len(daemon.records("start", "job")) == 1
    assert job.run("dial", "tcp", *allowed.endpoint).lines == ["ok"]
    assert job.run("dial", "tcp", *denied.endpoint).lines == ["EPERM"]
    job.start(*phoning(denied, "grep", "x", "/dev/null"))
    daemon.assert_killed(job, "unexpected-network")
    assert processes[1].alive and denied.count == 0


def test_a_state_that_cannot_be_saved_is_a_gap_and_is_saved_later(lab):
    disk = lab.filesystem("tmpfs", 4)
    daemon = lab.daemon(state_dir=disk / "state")
    assert lab.execute("fill", "append", 8, cwd=disk).returncode != 0
    job = daemon.sandbox()
    waiting(job, "true")
    wait_until(lambda: daemon.status()["failures"], "a save to fail")
    (disk / "data").unlink()
    assert "cannot save" in daemon.wait_for("gap", "job")["reason"]
    wait_until(state_file(daemon, job).exists, "a saved state")
    job.cgroup.destroy()
    wait_until(lambda: not list((disk / "state/sandboxes").iterdir()), "its removal")


def test_frozen_is_what_the_cgroup_says(lab):
    daemon = lab.daemon(rule("exec", {"program": "uname"}, "freeze"))
    job = daemon.sandbox()
    process = waiting(job, "uname; read go; echo thawed; read go; uname; read go; echo ran on")

    def frozen():
        return "frozen 1" in job.cgroup.read("cgroup.events")

    process.tell()
    wait_until(frozen, "a freeze")
    assert daemon.ps()["job"]["state"] == "frozen"
    job.cgroup.write("cgroup.freeze", 0)
    process.tell()
    process.wait_for_output("thawed")
    assert daemon.ps()["job"]["state"] == "running" and not frozen()

    process.tell()
    wait_until(frozen, "a second freeze")
    process.tell()
    wait_until(lambda: len(daemon.records("freeze")) == 2, "a record of each")
    assert daemon.ps()["job"]["state"] == "frozen" and "ran on" not in process.out


def test_an_offence_is_journalled_though_the_sandbox_is_frozen_already(lab):
    daemon = lab.daemon(rule("exec", {"program": "uname"}, "freeze"))
    job = daemon.sandbox()
    daemon.stop()
    job.run(*shell("uname; uname")).succeed()
    job.cgroup.write("cgroup.freeze", 1)
    daemon.start().stop()
    assert [record["rule"] for record in daemon.records("freeze")] == ["mine"]


def test_a_cgroup_tree_that_is_too_deep_to_walk_is_measured_all_the_same(lab):
    daemon = lab.daemon({"tools": {"any": {"entry": ["sh"], "limits": {"memory": "1GiB"}}}})
    deep, shallow = daemon.sandbox("deep"), daemon.sandbox("shallow")
    for sandbox, depth in (deep, 70), (shallow, 60):
        for _ in range(depth):
            sandbox = sandbox.child("d")
        sandbox.start(*shell(f"hog cpu 300; sleep {LINGER}"))
    for name in "deep", "shallow":
        wait_until(lambda: daemon.ps()[name]["usage"]["memory_bytes"], f"the memory of {name}")
    assert daemon.records("gap") == []
