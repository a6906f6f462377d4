"""gVisor's trace as a source of events, from a stand-in. tests/fleet has the real runsc."""

import json
import os
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from support import LINGER

from lab import gvisor
from lab.containers import Host, write
from lab.gvisor import Trace
from lab.waiting import wait_until

CANARY = {"files": {"canaries": ["/keys/id"]}}
ALLOWED = {"network": {"allow": ["192.0.2.10:80"]}}
MOUNT, UNSHARE, EXECVE, ARCH_PRCTL = 165, 272, 59, 158
NEW_USERS = 0x10000000


def traced(host, name="job", policy="traced"):
    container = host.create(name, "sleep", LINGER * 4, policy=policy, oci="runsc")
    container.trace = Trace(host, container.cgroup)
    container.start().trace.start("sh")
    return container


def one(lab, policy):
    host = Host(lab, {"traced": policy})
    container = traced(host)
    return host, container, container.trace


def finish(host, container):
    """Ends it in good order, and gives its `end`."""
    container.trace.exit(1)
    container.trace.socket.close()
    container.cgroup.destroy()
    return host.daemon.wait_for("end", container.name)


def helpers(host):
    pid = host.daemon.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [p for p in children if Path(f"/proc/{p}/comm").read_text() == "picket-gvisor\n"]


def test_an_honest_job_lives_and_a_canary_kills(lab):
    host, honest, trace = one(lab, CANARY | ALLOWED)
    trace.open(trace.spawn("/usr/bin/cat"), "../keys/id.pub", cwd="/tmp")
    trace.connect(trace.spawn("/usr/bin/curl"), "192.0.2.10", 80)
    trace.connect(trace.spawn("/usr/bin/curl"), "127.0.0.1", 8080)
    trace.connect(trace.spawn("/usr/bin/grep"), "192.0.2.11", 9, socket.SOCK_DGRAM)
    assert "execs" not in host.daemon.ps()["job"]["unseen"]
    assert finish(host, honest)["denied"] == []
    assert [record["type"] for record in host.daemon.records(sandbox="job")] == ["start", "end"]

    thief = traced(host, "thief")
    thief.trace.open(thief.trace.spawn("/usr/bin/cat", "id"), "../keys/./id", cwd="/tmp")
    assert thief.wait() == 137
    kill = host.daemon.wait_for("kill", "thief", rule="canary")
    assert kill["process"]["argv"] == ["/usr/bin/cat", "id"] and kill["evidence"][-1]["traced"]
    assert [ancestor["program"] for ancestor in kill["process"]["ancestors"]] == ["sh"]
    assert "/keys/id" in host.daemon.command("explain", kill["id"]).succeed().out


def through_a_symlink(trace):
    pid = trace.spawn("/usr/bin/cat")
    trace.open(pid, "/tmp/link")
    trace.close(pid, "/keys/id")


def a_tools_child_connects(trace):
    trace.connect(trace.spawn("/bin/curl", parent=trace.spawn("/bin/pytest")), "192.0.2.10", 80)


def a_secret_and_then_a_connection(trace):
    pid = trace.spawn("/usr/bin/python3")
    trace.open(pid, "/app/.env")
    trace.connect(pid, "192.0.2.10", 80)


def an_exec_that_gvisor_could_not_encode(trace):
    pid = trace.fork()
    trace.call(pid, EXECVE)
    trace.send(gvisor.CALL, pid, {4: ARCH_PRCTL}, name="nmap")


def a_download_into_a_shell(trace):
    for program, end in ("/usr/bin/curl", 1), ("/usr/bin/bash", 0):
        pid = trace.fork()
        trace.send(gvisor.DUP, pid, {2: {1: end}, 4: 3, 5: end, 6: "pipe:[7]"})
        trace.exec(pid, program)


def kills(rule):
    return {"rules": [{"id": "own", "action": "kill", **rule}]}


STEPS = [{"on": "file", "where": {"set": "secret"}}, {"on": "connect"}]
OFFENCES = {
    "grep": ({}, "unexpected-network", lambda t: t.connect(t.spawn("/bin/grep"), "192.0.2.10", 80)),
    "symlink": (CANARY, "canary", through_a_symlink),
    "tool": (
        {"tools": {"tests": {"entry": ["pytest"], "network": []}}},
        "tool-scope",
        a_tools_child_connects,
    ),
    "unlisted": ({"exec": {"allow": ["ls"]}}, "exec-scope", lambda t: t.spawn("/usr/bin/nmap")),
    "unsent": ({"exec": {"allow": ["ls"]}}, "exec-scope", an_exec_that_gvisor_could_not_encode),
    "burst": (
        {},
        "denied-connection-burst",
        lambda t: [t.connect(1, "192.0.2.11", 80) for _ in range(20)],
    ),
    "sequence": (
        {"files": {"watch": {"secret": ["**/.env"]}}} | kills({"sequence": STEPS, "within": "5m"}),
        "own",
        a_secret_and_then_a_connection,
    ),
    "pipe": (kills({"on": "pipe", "where": {"feeder": "curl"}}), "own", a_download_into_a_shell),
    "variable": (
        kills({"on": "exec", "where": {"env": "LD_PRELOAD=*"}}),
        "own",
        lambda t: t.spawn("/bin/ls", env=["A=b", "LD_PRELOAD=/tmp/x.so"]),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OFFENCES)
def test_an_offence_inside_kills_under_its_rule(lab, name):
    policy, rule, offend = OFFENCES[name]
    host, honest, trace = one(lab, ALLOWED | policy)
    trace.connect(trace.spawn("/bin/ls", env=["A=b"]), "192.0.2.10", 80)
    trace.open(1, "/app/.env")
    offender = traced(host, "offender")
    with suppress(BrokenPipeError):
        offend(offender.trace)
    assert offender.wait() == 137
    assert host.daemon.wait_for("kill", "offender")["rule"] == rule
    assert finish(host, honest)["outcome"] == "exited"


@pytest.mark.slow
def test_lists_packs_and_escape_calls_alert_and_nothing_is_said_to_be_prevented(lab):
    policy = {"packs": ["persistence"], "files": {"read": {"deny": ["/data"]}}}
    host, container, trace = one(lab, policy)
    trace.open(1, "/data/rows", os.O_RDWR)
    trace.open(1, "/etc/cron.d/job", os.O_WRONLY | os.O_CREAT)
    trace.call(trace.fork(), UNSHARE, NEW_USERS)
    trace.call(1, MOUNT, error=1)
    trace.connect(1, "192.0.2.11", 80)
    end = finish(host, container)
    rules = {alert["rule"] for alert in end["alerts"]}
    assert rules > {"file-scope", "confined-syscall", "escape-syscall"}, end
    assert {denial["event"] for denial in end["denied"]} == {"file", "connect"}
    assert '"prevented": true' not in json.dumps(host.daemon.records())


@pytest.mark.slow
def test_a_connection_counts_once_whatever_the_trace_says(lab):
    host, container, trace = one(lab, {"stream": {"events": ["connect"]}})

    def dial(port):
        source = f"import socket; socket.socket().connect_ex(('192.0.2.11', {port}))"
        container.exec("python3", "-IS", "-c", source).succeed()

    dial(81)
    host.daemon.wait_for("event", "job")
    trace.connect(1, "192.0.2.11", 82)
    dial(82)
    dial(83)
    trace.connect(1, "192.0.2.11", 83)
    trace.connect(1, "192.0.2.11", 84)
    counts = {denial["dest"]: denial["count"] for denial in finish(host, container)["denied"]}
    assert counts == {f"192.0.2.11:{port}": 1 for port in (81, 82, 83)}


@pytest.mark.slow
def test_a_sender_speaks_only_for_its_own_cgroup(lab):
    host, victim, _ = one(lab, CANARY)
    native = host.run("native", "sleep", LINGER * 4, policy="traced")
    for cgroup in (lab.unwatched().cgroup, native.cgroup, victim.cgroup):
        stranger = Trace(host, cgroup)
        opening = {1: {4: 1, 6: victim.id}, 2: {1: 3}, 3: 257, 6: "/keys/id"}
        stranger.send(gvisor.OPEN, 1, opening)
        assert stranger.socket.recv(1) == b""
    assert finish(host, victim)["outcome"] == "exited" and not host.daemon.verdicts()
    wait_until(lambda: not helpers(host), "the helpers to be reaped")


@pytest.mark.slow
def test_the_helper_has_no_privileges_and_its_death_is_a_gap(lab):
    host, _, _ = one(lab, {})
    [pid] = helpers(host)
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert status["Uid"] == ["65534"] * 4 and status["Groups"] == []
    assert (int(status["CapPrm"][0], 16), status["Seccomp"]) == (0, ["2"])
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    os.kill(int(pid), signal.SIGKILL)
    assert "has stopped" in host.daemon.wait_for("gap", "job")["reason"]
    assert "execs" in host.daemon.ps()["job"]["unseen"]


@pytest.mark.slow
def test_a_restart_of_the_daemon_is_a_gap(lab):
    host, _, _ = one(lab, {})
    host.daemon.stop()
    host.daemon.start()
    assert "last daemon" in host.daemon.wait_for("gap", "job")["reason"]
    assert "execs" in host.daemon.ps()["job"]["unseen"]


@pytest.mark.slow
def test_drops_and_garbage_are_losses_and_the_stream_goes_on(lab):
    host, container, trace = one(lab, CANARY)
    trace.socket.send(b"\xff" * 64)
    trace.send(9999, 1, {2: "of a later gVisor"})
    trace.dropped = 7
    trace.open(1, "/tmp/a")
    host.daemon.wait_for("alert", "job", rule="event-loss")
    wait_until(lambda: host.daemon.ps()["job"]["lost_events"] == 8, "the losses")
    trace.open(1, "/keys/id")
    assert container.wait() == 137


@pytest.mark.slow
def test_a_flood_hides_nothing_of_a_neighbour_or_of_its_own(lab):
    host, flooder, trace = one(lab, CANARY)
    neighbour, done = traced(host, "neighbour"), threading.Event()
    message = trace.message(gvisor.OPEN, 1, {2: {1: 3}, 3: 257, 6: "/tmp/a"})

    def flood():
        for _ in range(2_000_000):
            if not done.is_set():
                trace.socket.send(message)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        neighbour.trace.open(1, "/keys/id")
        assert neighbour.wait() == 137
    finally:
        done.set()
        thread.join()
    trace.open(1, "/keys/id")
    assert flooder.wait() == 137 and not host.daemon.records("gap")


@pytest.mark.slow
def test_doctor_gives_the_set_up_and_checks_it(lab):
    state = lab.directory("state")
    config = lab.dir / "gvisor.json"

    def doctor(*flags):
        return lab.execute("picket", "doctor", "--state-dir", state, *flags).succeed().out

    def findings(*args):
        runtimes = {"safe": {"path": "/usr/bin/runsc", "runtimeArgs": args}, "c": {"path": "crun"}}
        write(Path("/etc/docker/daemon.json"), {"runtimes": runtimes})
        checks = [check for check in json.loads(doctor("--json")) if check["check"] == "gvisor"]
        return [f"{check['result']} {check['detail']}" for check in checks]

    layers = f"lowerdir=/etc,upperdir={lab.directory('upper')},workdir={lab.directory('work2')}"
    lab.mount(Path("/etc"), "-t", "overlay", "-o", layers, "overlay")
    assert "no --pod-init-config" in findings()[0] and "runtimeArgs" in "".join(findings())
    good = json.loads(doctor("--gvisor-config"))
    write(config, good)
    write(Path("/etc/containerd/runsc.toml"), f'[x]\n pod-init-config = "{config}"\n'.encode())
    assert [line[:2] for line in findings("--pod-init-config", str(config))] == ["ok", "ok"]
    good["trace_session"]["points"].pop(1)
    write(config, good)
    assert "lacks the point sentry/clone" in findings(f"--pod-init-config={config}")[0]
