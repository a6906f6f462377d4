"""A daemon takes over from a build whose maps have another layout, and forgets nothing."""

import ctypes
import mmap
import os
import re
import shutil
import signal
import struct
import threading
import time
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from lab.isolation import BIN, PATH
from lab.process import lingering
from lab.release import release
from lab.waiting import PATIENCE, wait_until
from support import LINGER, MIB, allow, evidence, limits, phoning, python, shell

# The release has no --syscall-hooks.
pytestmark = pytest.mark.narrow

GREP = "unexpected-network"
QUIET = {"rules": [{"id": "denied-connection-burst", "enabled": False}]}
# A field of `processes`, of `ledger`, of `queries`, and of a record.
RENAMED = [b"unshared", b"written_before", b"sent", b"ack_seq"]


def altered_build(lab, names):
    """What makes a daemon this build, with other names in its types."""
    directory = lab.directory("old")
    for program in BIN.glob("picket*"):
        shutil.copy(program, directory)
    pattern = b"(?<=\0)(%s)(?=\0)" % b"|".join(names)
    image, count = re.subn(pattern, lambda name: names[name[0]], (BIN / "picket").read_bytes())
    assert count >= len(names)
    (directory / "picket").write_bytes(image)
    return {"env": {"PATH": f"{directory}:{PATH}"}}


@pytest.fixture(params=["renamed", "release"])
def old(request, lab):
    """What makes a daemon the old build: the release, or this one with some fields renamed."""
    if request.param == "renamed":
        return altered_build(lab, {name: name.upper() for name in RENAMED})
    directory = lab.directory("old")
    shutil.copy(release(), directory)
    return {"env": {"PATH": f"{directory}:{PATH}"}}


def pinned(daemon, kind):
    return sorted(daemon.state_dir.glob(f"pins/{kind}-*"))


def upgrade(daemon):
    """Start this build, where the old one has stopped."""
    daemon.start()
    wait_until(lambda: len(pinned(daemon, "maps") + pinned(daemon, "links")) == 2, "one set")
    assert not re.search("afresh|starts empty|carried over", daemon.process.err)


def processes(daemon, name):
    return daemon.ps()[name]["usage"]["processes"]


def test_a_sandbox_keeps_its_id_its_disk_growth_and_its_names(lab, old):
    listener = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/test/192.0.2.10")
    daemon = lab.daemon({**limits(disk="30MiB"), **allow("api.good.test")}, start=False)
    daemon.start(**old)
    grows, shrinks = daemon.sandbox("grows"), daemon.sandbox("shrinks")
    write = "head -c 20M /dev/zero > {}"
    for sandbox in grows, shrinks:
        sandbox.run(*shell(write.format(sandbox.name))).succeed()
    assert grows.run("reach", listener.port, "api.good.test").lines == ["ok"]
    start = daemon.wait_for("start", "grows")
    daemon.stop()
    before = pinned(daemon, "maps")
    upgrade(daemon)
    assert pinned(daemon, "maps") != before

    assert daemon.ps()["grows"]["usage"]["disk_bytes"] == 20 * MIB
    assert grows.run("dial", "tcp", *listener.endpoint).lines == ["ok"]
    assert shrinks.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    shrinks.run(*shell(f"rm shrinks; {write.format('again')}")).succeed()
    grows.start(*shell(f"{write.format('more')}; sleep {LINGER}"))
    assert daemon.assert_killed(grows, "disk-growth")["sandbox"]["id"] == start["sandbox"]["id"]
    assert daemon.records("start", "grows") == [start]
    assert daemon.verdicts("shrinks") == []


def test_a_process_stays_in_its_tool(lab, old):
    tools = {"tools": {"tests": {"entry": ["timeout"], "exec": ["dash", "sh", "true"]}}}
    daemon = lab.daemon(tools, start=False).start(**old)
    jobs = {name: daemon.sandbox(name) for name in ("id", "true")}
    waiting = [
        sandbox.start(
            "timeout", PATIENCE * 2, *shell(f"echo up; read go; /usr/bin/{name}"), stdin=PIPE
        )
        for name, sandbox in jobs.items()
    ]
    for process in waiting:
        process.wait_for_output("up")
    daemon.stop()
    upgrade(daemon)
    for process in waiting:
        process.tell()
    daemon.assert_killed(jobs["id"], "tool-scope")
    waiting[1].succeed()
    assert daemon.verdicts("true") == []


# The release did not save which policy its marks were made for, so they are made anew.
@pytest.mark.parametrize("old", ["renamed"], indirect=True)
def test_a_sandbox_keeps_the_files_that_it_was_denied(lab, old):
    secret = lab.directory("secret")
    (secret / "key").write_text("key")
    daemon = lab.daemon({"files": {"canaries": [str(secret / "key")]}}, start=False).start(**old)
    # Once the file has moved, only the sandbox's marks can find it.
    script = f"echo up; read name; cat $name; sleep {LINGER}"
    job = daemon.sandbox()
    process = job.start(*shell(script), stdin=PIPE).wait_for_output("up")
    daemon.wait_for("start", "job")
    daemon.ps()
    daemon.stop()
    (secret / "key").rename(secret / "moved")
    upgrade(daemon)
    process.tell(f"{secret}/moved\n")
    daemon.assert_killed(job, "canary")


# The release did not keep this count in the kernel.
@pytest.mark.parametrize("old", ["renamed"], indirect=True)
def test_the_cap_on_kills_counts_on(lab, old):
    offence = lingering(*phoning(lab.tcp(), "cat", "/dev/null"))
    daemon = lab.daemon(flags=["--max-kills-per-minute", 1], start=False).start(**old)
    first, second = daemon.sandbox("first"), daemon.sandbox("second")
    first.start(*offence)
    daemon.assert_killed(first, GREP)
    daemon.stop()
    upgrade(daemon)
    second.start(*offence)
    assert "cap" in daemon.wait_for("freeze", "second", would="kill")["reason"]


@contextmanager
def old_hooks_in_force(daemon):
    """Gives a function that tells whether they are, by the first word of their global data."""
    (maps,) = pinned(daemon, "maps")
    path = ctypes.create_string_buffer(bytes(maps / "bss"))
    sys_bpf, obj_get = 321, 7
    fd = ctypes.CDLL(None).syscall(sys_bpf, obj_get, struct.pack("Q", ctypes.addressof(path)), 8)
    with mmap.mmap(fd, 4, prot=mmap.PROT_READ) as word:
        os.close(fd)
        yield lambda: word[:] != bytes(4)


def die_while_upgrading(lab, daemon, moment):
    """Returns whether it got past the switch, as on a busy host it may before it is seen."""
    with old_hooks_in_force(daemon) as in_force:
        reached = {
            "before-the-switch": lambda: len(pinned(daemon, "links")) > 1 or not in_force(),
            "after-the-switch": lambda: not in_force(),
        }[moment]
        daemon.process = lab.start("picket", "daemon", *daemon.flags)
        deadline = time.monotonic() + PATIENCE
        while not reached():
            assert time.monotonic() < deadline, daemon.process
            time.sleep(0.0005)
        daemon.stop(signal.SIGKILL)
        return not in_force()


@pytest.mark.parametrize("death", [None, "before-the-switch", "after-the-switch"])
def test_a_pending_kill_is_finished_and_journalled_once(lab, old, death):
    listener = lab.tcp()
    daemon = lab.daemon(start=False).start(**old)
    offender, honest = daemon.sandbox("offender"), daemon.sandbox("honest")
    wait = shell(f"echo up; exec sleep {PATIENCE * 2}")
    sleepers = [job.start(*wait).wait_for_output("up") for job in (offender, honest)]
    daemon.stop(signal.SIGKILL)
    assert offender.run(*phoning(listener, "grep", "x", "/dev/null")).returncode == -signal.SIGKILL
    assert honest.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]

    switched = death and die_while_upgrading(lab, daemon, death)
    if death:
        assert honest.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    upgrade(daemon)
    record = daemon.assert_killed(offender, GREP)
    assert sleepers[0].finish().returncode == -signal.SIGKILL
    # Only the old ring knew this. A daemon that dies may have read it already.
    if not switched:
        assert evidence(record)["dest"] == listener.dest
        assert evidence(record)["process"]["argv"] == ["grep", "x", "/dev/null"]

    daemon.stop(signal.SIGKILL)
    assert len(daemon.start().records("kill")) == 1
    assert sleepers[1].alive and listener.count == 0
    assert daemon.ps()["honest"]["denials"] == 1 + bool(death)
    assert processes(daemon, "honest") == 1


def test_the_gate_holds_and_the_counts_stay_true_under_load(lab, old):
    allowed, denied = lab.udp("192.0.2.7"), lab.udp("192.0.2.8")
    policy = {**QUIET, **allow(allowed.dest), **limits(processes=12)}
    daemon = lab.daemon(policy, start=False).start(**old)
    load = f"""
        import os, select, socket, sys, time
        sock, deadline = socket.socket(type=socket.SOCK_DGRAM), time.time() + {PATIENCE * 2}
        print("up")
        while time.time() < deadline and not select.select([0], [], [], 0)[0]:
            sock.sendto(b"x", {(allowed.host, allowed.port)})
            try:
                sock.sendto(b"x", {(denied.host, denied.port)})
            except PermissionError:
                pass
            children = [os.fork() or os._exit(0) for _ in range(6)]
            for child in children:
                os.waitpid(child, 0)
        print("done")
        time.sleep({LINGER})
    """
    job = daemon.sandbox().start(*python(load), stdin=PIPE).wait_for_output("up")
    done, born = threading.Event(), []

    def make_sandboxes():
        while len(born) < 1000 and not done.wait(0.005):
            born.append(daemon.sandbox(f"born-{len(born)}"))

    daemon.stop()
    thread = threading.Thread(target=make_sandboxes)
    thread.start()
    try:
        upgrade(daemon)
    finally:
        done.set()
        thread.join()

    job.tell()
    job.wait_for_output("done")
    wait_until(lambda: processes(daemon, "job") == 1, "the count of processes to be right")
    assert denied.count == 0 and daemon.verdicts() == []
    # Each has a slot of its own, whichever build's hooks saw its birth.
    wait_until(lambda: len(daemon.ps()) == len(born) + 1, "every sandbox to be known")
    for sandbox in {born[-1], born[len(born) // 2], born[0]}:
        assert sandbox.run("dial", "udp", *allowed.endpoint).lines == ["ok"]
        assert sandbox.run("dial", "udp", *denied.endpoint).lines == ["EPERM"]
        assert daemon.ps()[sandbox.name]["denials"] == 1


@pytest.mark.slow
def test_sandboxes_on_every_page_of_slots_keep_their_counts(lab, old):
    denied = lab.tcp("192.0.2.8")
    daemon = lab.daemon(start=False).start(**old)
    jobs = [daemon.sandbox(f"job-{i}") for i in range(4000)][::999]
    for job in jobs:
        assert job.run("dial", "udp", *denied.endpoint).lines == ["EPERM"]
    daemon.stop()
    upgrade(daemon)
    for job in jobs:
        assert job.run("dial", "udp", *denied.endpoint).lines == ["EPERM"]
    rows = daemon.ps()
    assert [rows[job.name]["denials"] for job in jobs] == [2] * len(jobs)


def test_a_build_whose_constants_differ_starts_afresh_and_says_so(lab):
    listener = lab.tcp("192.0.2.8")
    swapped = {b"PK_EVENT_FORK": b"PK_EVENT_EXIT", b"PK_EVENT_EXIT": b"PK_EVENT_FORK"}
    daemon = lab.daemon(start=False).start(**altered_build(lab, swapped))
    job = daemon.sandbox()
    assert job.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    daemon.stop()
    assert "counts start afresh" in daemon.start().process.err
    assert job.run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    assert daemon.ps()["job"]["denials"] == 1
    assert len(pinned(daemon, "maps")) == len(pinned(daemon, "links")) == 1
