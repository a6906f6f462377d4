"""Each sandbox has its own policy, equal ones share the kernel's entries, and unused ones go."""

import signal
from collections import Counter

import pytest
from support import LINGER, allow, shell

from lab.containers import Host
from lab.footprint import Footprint
from lab.waiting import wait_until

IDLE = shell(f"echo up; exec sleep {LINGER * 30}")
LAYOUT = "docker-cgroupfs"
TRIES = ("addresses", "names", "ports", "programs", "trip_programs", "paths", "named_calls")


def entries(daemon):
    """How many the kernel has, by the number of their policy. Under 0 are picket's own files."""
    keys = (entry["key"] for trie in TRIES for entry in Footprint(daemon).entries(trie))
    return Counter(filter(None, (int(key[5] + key[4][2:], 16) for key in keys)))


def sizes(daemon):
    return sorted(entries(daemon).values())


def marks(daemon):
    """How many entries the sets of sandboxes have. Their numbers are above those of policies."""
    keys = (entry["key"] for entry in Footprint(daemon).entries("file_marks"))
    return sum(any(int(byte, 16) for byte in key[10:16]) for key in keys)


def full(listener, key):
    """A policy with something for every table."""
    where = {"syscall": "fsync", "program": "sync"}
    return allow(listener.dest, "api.example.com") | {
        "exec": {"allow": ["sh", "sleep", "dial", "cat", "sync", "runtime"]},
        "files": {"canaries": [str(key)]},
        "rules": [{"id": "sync", "on": "syscall", "where": where, "action": "kill"}],
    }


def idle(host, name, policy):
    container = host.run(name, *IDLE, policy=policy, layout=LAYOUT)
    container.process.wait_for_output("up")
    return container


def dial(container, *endpoint):
    return container.exec("dial", "tcp", *endpoint).finish().lines


@pytest.mark.slow
def test_more_than_300_containers_each_keep_a_policy_of_their_own(lab):
    count, listener = 310, lab.tcp("0.0.0.0")
    addresses = [f"127.1.{i // 250}.{i % 250 + 1}" for i in range(count)]
    host = Host(lab, {f"p{i}": allow(f"{at}:{listener.port}") for i, at in enumerate(addresses)})
    verdicts = ["ok", "EPERM", "EPERM"]

    def dials(i):
        """Its own address, its neighbour's, and that of a policy far from it."""
        tries = (addresses[i], addresses[i - 1], addresses[i - 256])
        return "; ".join(f"dial tcp {address} {listener.port}" for address in tries)

    containers = [
        host.create(f"c{i}", *shell(f"{dials(i)}; {IDLE[-1]}"), policy=f"p{i}", layout=LAYOUT)
        for i in range(count)
    ]
    for start in [container.begin_start() for container in containers]:
        start.succeed()
    for container in containers:
        container.process.wait_for_output("up")
    assert [container.process.lines[:3] for container in containers] == [verdicts] * count
    assert listener.count == count
    policies = {name: row["policy"] for name, row in host.daemon.ps().items()}
    assert policies == {f"c{i}": f"p{i}" for i in range(count)}

    for change in lambda: host.daemon.stop(signal.SIGKILL), host.daemon.start:
        change()
        for i in range(0, count, 20):
            assert containers[i].exec(*shell(dials(i))).finish().lines == verdicts, i


def test_equal_policies_share_their_entries_whatever_their_names(lab):
    listener, other = lab.tcp(), lab.tcp()
    policy = full(listener, lab.work / "key")
    host = Host(lab, {"first": policy})
    idle(host, "first", "first")
    alone = entries(host.daemon)

    host.policy("second", policy)
    host.daemon.command("reload").succeed()
    second = idle(host, "second", "second")
    assert dial(second, *listener.endpoint) == ["ok"]
    assert host.daemon.ps()["second"]["policy"] == "second"
    assert len(entries(host.daemon)) == len(alone)

    host.policy("second", full(other, lab.work / "key"))
    host.daemon.command("reload").succeed()
    assert dial(second, *listener.endpoint) + dial(second, *other.endpoint) == ["EPERM", "ok"]
    assert len(entries(host.daemon)) == len(alone) + 1


def test_entries_and_marks_go_once_nothing_uses_them(lab):
    listener, key = lab.tcp(), lab.work / "key"
    key.write_text("secret")
    host = Host(lab)
    idle(host, "other", "default")
    before = sizes(host.daemon)

    host.policy("jobs", full(listener, key))
    host.daemon.command("reload").succeed()
    job = idle(host, "job", "jobs")
    wait_until(lambda: marks(host.daemon), "the sandbox's marks")
    assert len(sizes(host.daemon)) == len(before) + 1
    job.exec("cat", key)
    assert job.wait() == 137

    (host.policy_dir / "jobs.json").unlink()
    host.daemon.command("reload").succeed()
    wait_until(lambda: sizes(host.daemon) == before, "the entries to go")
    wait_until(lambda: not marks(host.daemon), "the marks to go")


def test_an_earlier_daemons_entries_go_and_its_sandboxes_keep_their_policy(lab):
    listener, key = lab.tcp(), lab.work / "key"
    key.write_text("secret")
    daemon = lab.daemon(full(listener, key))
    job, offender = daemon.sandbox(), daemon.sandbox("offender")
    for sandbox in job, offender:
        sandbox.start(*IDLE).wait_for_output("up")
    wait_until(lambda: marks(daemon) == 4, "a mark and a summary for each")
    before = sizes(daemon)

    key.rename(lab.work / "moved")
    for _ in range(2):
        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert job.run("dial", "tcp", *listener.endpoint).lines == ["ok"]
    wait_until(lambda: sizes(daemon) == before, "the earlier entries to go")
    wait_until(lambda: marks(daemon) == 4, "the earlier marks to go")

    job.run("cat", "/dev/null").succeed()
    offender.run("sync", "--help").succeed()
    assert not daemon.verdicts()
    job.run("cat", lab.work / "moved")
    daemon.assert_killed(job, "canary")
    offender.run("sync", "/dev/null")
    daemon.assert_killed(offender, "sync")


def test_a_search_that_is_cut_short_is_a_gap(lab):
    denied = lab.directory("denied")
    for i in range(4096):
        (denied / str(i)).touch()
    daemon = lab.daemon({"files": {"read": {"deny": [str(denied)]}}})
    daemon.sandbox("whole").start(*IDLE)
    wait_until(lambda: marks(daemon), "the marks")
    (denied / "more").touch()
    cut = daemon.sandbox("cut")
    cut.start(*IDLE)
    assert "files" in daemon.wait_for("gap", "cut")["reason"]
    assert not daemon.records("gap", "whole")
    cut.run("cat", denied / "more")
    daemon.wait_for("alert", "cut", rule="file-scope")
