"""Tool calls: what `exec` passes through, whose each event is, and the kill of one alone."""

import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import pytest
from support import LINGER, MIB, assert_one_sentence, python, rule, shell

from lab.cgroup import Cgroup
from lab.containers import Host
from lab.journal import CALL
from lab.process import NOBODY, ROOT, lingering
from lab.requests import ALICE, GROUP, Box, as_user, ask, serving
from lab.waiting import PATIENCE, wait_until

slow = pytest.mark.slow
NO_FIND = rule("exec", {"program": "find"}, scope="call")


def dialing(listener):
    return f"dial tcp {listener.host} {listener.port}"


def ports(report):
    return [(denial["call"]["id"], denial["port"]) for denial in report["denied"]]


def sleepers(box):
    return box.exec("pgrep", "-xc", "sleep").out.strip()


def test_it_gets_what_the_caller_has(lab):
    box = Box(serving(lab))
    script = (
        'cat; printf "%s|" "$PWD" "$ODD" "$@" $(umask) $(ulimit -n) $(id -G); echo e >&2; exit 3'
    )
    caller = ["sh", "-c", 'umask 027; ulimit -Sn 99; echo in | "$@"', "sh", *as_user(ALICE)]
    words = ["exec", "box", "--state-dir", box.daemon.state_dir, "sh", "-c", script, "sh"]
    call = lab.execute(*caller, "picket", *words, "", "--a b", "\udcff", env={"ODD": "%41\udce9"})
    assert call.out == f"in\n{lab.work}|%41\udce9||--a b|\udcff|0027|99|{ALICE}|{GROUP}|"
    assert (call.returncode, call.err) == (3, "e\n")

    assert box.exec("no-such-program").returncode == 127
    assert box.exec("/etc/passwd").returncode == 126
    assert box.exec(*shell("kill -USR1 $$")).returncode == -signal.SIGUSR1
    trap = shell(f"trap 'exit 7' TERM; echo up; sleep {LINGER} & wait")
    trapping = box.start(*trap).wait_for_output("up")
    trapping.terminate()
    assert trapping.assert_survived(7).report["left_running"] == 1


def test_each_denial_is_its_own_calls(lab):
    daemon, first, second = serving(lab), lab.tcp(), lab.tcp()
    box = Box(daemon, policy={"stream": {"events": ["exec"]}})
    os.mkfifo(lab.work / "go", 0o666)
    (lab.work / "go").chmod(0o666)
    one = box.exec(*shell(f"{dialing(first)}; (read x <go; {dialing(second)}) &"), call="one")
    assert ports(one.report) == [("one", first.port)] and one.report["left_running"] == 1

    trace = {"TRACEPARENT": CALL["traceparent"], "PICKET_CALL": "forged"}
    script = f"echo >go; PICKET_CALL=one {dialing(first)}; echo $PICKET_CALL"
    two = box.exec(*shell(script), call="two", env=trace)
    assert ports(two.report) == [("two", first.port)] and two.lines[-1] == "two"
    wait_until(lambda: len(box.report["denied"]) == 3, "the denial of what was left running")
    expected = {("one", first.port), ("one", second.port), ("two", first.port)}
    assert set(ports(box.report)) == expected
    assert len(ask(daemon, "GET", "/v1/sandboxes/box/calls/one")[1]["denied"]) == 2

    told = box.exec(*shell("picket why --json"))
    assert told.out.count('"connect"') == 3
    daemon.wait_for("call", "box", call={"id": "two", "traceparent": CALL["traceparent"]})
    execs = [event for event in daemon.records("event") if event["process"]["program"] == "dial"]
    assert sorted(event["call"]["id"] for event in execs) == ["one", "one", "two"]


@slow
def test_use_is_each_calls_own_even_side_by_side(lab):
    listener = lab.tcp()
    box = Box(serving(lab), flags=["--allow", listener.host])
    idle = box.start(*shell("echo up; read x"), stdin=subprocess.PIPE).wait_for_output("up")
    work = f"""
        import socket, time
        open("file", "wb").write(b"x" * {4 * MIB})
        socket.create_connection({listener.endpoint}).sendall(b"x" * 1000)
        held = b"x" * {64 * MIB}
        while time.process_time() < 0.3: pass
    """
    busy = box.exec(*python(work)).assert_survived().report["usage"]
    idle.tell()
    quiet = idle.assert_survived().report["usage"]
    assert (busy["disk_bytes"], busy["files"], busy["egress_bytes"]) == (4 * MIB, 1, 1000)
    assert busy["cpu_seconds"] >= 0.3 and busy["memory_bytes"] >= 64 * MIB
    assert (quiet["disk_bytes"], quiet["files"], quiet["egress_bytes"]) == (0, 0, 0)
    assert quiet["cpu_seconds"] < 0.3 < quiet["wall_seconds"] and quiet["memory_bytes"] < 64 * MIB
    assert box.exec(*shell("sleep 0.1 | sleep 0.1")).report["usage"]["processes"] == 3


@slow
def test_each_call_has_its_alert_however_many_came_before(lab):
    box = Box(serving(lab), policy=rule("exec", {"program": "id"}, "alert"))
    for _ in range(12):
        box.exec("id").assert_survived(alerts=["mine"])
    box.exec("true").assert_survived()


def test_a_rule_or_a_timeout_kills_the_call_alone_and_whole(lab):
    daemon = serving(lab, "--max-kills-per-minute", "1")
    box = Box(daemon, policy=NO_FIND)
    box.exec(*shell(f"sleep {LINGER} &")).assert_survived()
    hiding = f"setsid sleep {LINGER} & sleep {LINGER} &"
    for number in range(2):
        search = box.exec(*shell(f"{hiding} find . -delete; touch after"), call=f"c{number}")
        assert search.assert_killed("mine").report["scope"] == "call"
    late = box.exec(*shell(f"{hiding} wait"), flags=["--timeout", "200ms"])
    assert (late.returncode, late.report["outcome"]) == (124, "timeout")
    assert sleepers(box) == "1" and not (lab.work / "after").exists()

    assert box.report["killed_for"] is None and daemon.records("end") == []
    wait_until(lambda: len(daemon.records("kill")) == 2, "two kills")
    kills = [
        (kill["call"]["id"], kill["scope"], kill["confirmed"]) for kill in daemon.records("kill")
    ]
    assert kills == [("c0", "call", True), ("c1", "call", True)]
    assert (daemon.status()["kills"], daemon.status()["call_kills"]) == (0, 2)
    Box(daemon, "other", rule("exec", {"program": "id"})).exec("id").assert_killed("mine")


@slow
def test_a_rule_that_no_hook_can_test_kills_the_call_too(lab):
    box = Box(serving(lab), policy=rule("exec", {"arg": "--slow"}, scope="call"))
    box.exec(*lingering("true", "--slow")).assert_killed("mine")
    box.exec("true", "--slow").assert_killed("mine")
    box.exec("true", "--quick").assert_survived()


@slow
def test_with_no_call_such_a_rule_kills_the_sandbox(lab):
    lab.run(*lingering("find", "."), policy=NO_FIND).assert_killed("mine")
    daemon = lab.daemon(NO_FIND)
    sandbox = daemon.sandbox()
    sandbox.run(*lingering("find", "."))
    assert "scope" not in daemon.assert_killed(sandbox, "mine")


@slow
def test_kills_of_calls_need_no_daemon(lab):
    daemon = serving(lab)
    box = Box(daemon, policy=NO_FIND)
    script = shell("echo up; read x; find . -name kept -delete")
    search = box.start(*script, stdin=subprocess.PIPE).wait_for_output("up")
    late = box.start(*shell(f"echo up; sleep {LINGER}"), flags=["--timeout", "1s"])
    late.wait_for_output("up")
    (lab.work / "kept").touch()
    (cgroup,) = lab.cgroup.path.glob("picket-*/box.picket/sandbox")
    daemon.stop(signal.SIGKILL)
    search.tell()
    Cgroup(cgroup).wait_empty()
    daemon.start()
    search.assert_killed("mine")
    assert late.finish().returncode == 124 and (lab.work / "kept").exists()
    daemon.wait_for("kill", scope="call")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    box.exec("true").assert_survived()
    assert len(daemon.records("kill")) == 1


@slow
def test_a_call_dies_with_its_caller_and_with_its_sandbox(lab):
    daemon = serving(lab)
    box, script = Box(daemon), shell(f"sleep {LINGER} & echo up; wait")
    box.start(*script).wait_for_output("up").kill()
    wait_until(lambda: sleepers(box) == "0", "the call to die")
    running = box.start(*script).wait_for_output("up")
    box.command("kill", "--reason", "enough").succeed()
    assert running.assert_killed("operator").report["reason"] == "enough"

    other = Box(daemon, "other")
    running = other.start(*script).wait_for_output("up")
    other.command("rm").succeed()
    assert running.finish().returncode == -signal.SIGKILL and running.report["signal"] == 9


@slow
def test_a_tool_is_entered_by_its_name(lab):
    listener = lab.tcp()
    tools = {"tools": {"tests": {"entry": ["pytest"], "network": []}}}
    box = Box(serving(lab), policy=tools, flags=["--allow", listener.host])
    box.exec(*shell(dialing(listener))).assert_survived()
    scoped = box.exec(*lingering(*shell(dialing(listener))), flags=["--tool", "tests"])
    assert scoped.assert_killed("tool-scope").report["call"]["tool"] == "tests"
    assert listener.count == 1


@slow
def test_root_says_whom_it_runs_as(lab):
    box = Box(serving(lab), uid=ROOT)
    assert box.exec("id", "-u").out == f"{NOBODY}\n"
    assert box.exec("id", "-u", env={"SUDO_UID": "1234"}).out == "1234\n"
    assert box.exec("id", "-G", flags=["--user", "1234:99"]).out == "99\n"
    assert box.exec("id", "-u", flags=["--user", "root"]).assert_survived().out == "0\n"
    assert_one_sentence(box.exec("true", flags=["--user", "nemo"]), 125, "nemo")


@slow
@pytest.mark.parametrize("policy", ["agent", "build", "eval", "strict"])
def test_starting_a_call_offends_no_shipped_policy(lab, policy):
    alone = lab.run("true", policy=policy)
    box = Box(serving(lab), flags=["--policy", policy])
    assert box.exec("true").returncode == alone.returncode
    assert {alert["rule"] for alert in box.report["alerts"]} <= set(alone.alerts)


@slow
def test_a_cgroup_that_was_once_killed_still_starts_calls(lab):
    """There, some kernels kill at birth what is cloned into another cgroup."""
    once = lab.cgroup.child("once")
    once.write("cgroup.kill", 1)
    box = Box(serving(lab, start=False).start(cgroup=once))
    box.exec(*shell(f"sleep {LINGER} &")).assert_survived()
    box.exec("pkill", "sleep").assert_survived()
    box.exec(*shell("(kill -TERM $$)"))
    assert box.report["killed_for"] is None


class Terminal:
    """An interactive bash of a member's."""

    def __init__(self, lab):
        self.master, slave = pty.openpty()
        self.seen = ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        shell = ["setsid", "--ctty", "bash", "--norc", "-i"]
        options = {"env": {"PS1": "ready:", "TERM": "dumb"}, "start_new_session": False}
        lab.start(*as_user(ALICE), *shell, **options, **streams)
        os.close(slave)

    def close(self):
        os.close(self.master)

    def type(self, keys, expected):
        os.write(self.master, keys.encode())
        while expected not in self.seen:
            assert select.select([self.master], [], [], PATIENCE)[0], self.seen
            self.seen += os.read(self.master, 4096).decode()
        self.seen = self.seen.split(expected, 1)[1]


@slow
def test_it_has_a_terminal_with_job_control(lab):
    box, terminal = Box(serving(lab)), lab.own(Terminal(lab))
    (lab.work / "job").write_text(
        "stty size </dev/tty; trap 'echo caught; exit 5' INT\n"
        'while read line; do echo "got $line"; done\n'
    )
    terminal.type("stty rows 31 cols 97\n", "ready:")
    terminal.type(f"picket exec --state-dir {box.daemon.state_dir} box sh job\n", "31 97")
    terminal.type("one\r", "got one")
    terminal.type("\x1a", "Stopped")
    terminal.type("fg\n", "sh job")
    terminal.type("two\r", "got two")
    terminal.type("\x03", "caught")
    terminal.type("", "ready:")
    terminal.type("echo status=$? $(stty | grep -c -e -icanon)\n", "status=5 0")


@slow
def test_an_engines_exec_is_a_call(lab):
    listener = lab.tcp()
    host = Host(lab, {"mine": NO_FIND})
    daemon, container = host.daemon, host.run("job", "sleep", LINGER, policy="mine")

    def named(id, script):
        return container.exec("env", f"PICKET_CALL={id}", *shell(script)).finish()

    assert named("c1", f"{dialing(listener)}; exit 3").returncode == 3
    record = daemon.wait_for("call", "job", call={"id": "c1"})
    assert (record["exit_code"], ports(record)) == (3, [("c1", listener.port)])
    assert "cpu_seconds" not in record["usage"]
    container.exec("true").succeed()
    container.exec(*shell(dialing(listener))).finish()
    wait_until(lambda: len(daemon.records("call")) == 2, "the call with no name")
    assert len(daemon.records("call")[1]["denied"]) == 1

    named("same", f"sleep {LINGER} &")
    assert named("same", f"setsid sleep {LINGER} & sleep 0.1; find .; sleep {LINGER}").returncode
    kill = daemon.wait_for("kill", "job")
    assert (kill["scope"], kill["confirmed"], kill["call"]["id"]) == ("call", True, "same")
    names = [Path(f"/proc/{pid}/comm").read_text() for pid in container.cgroup.pids()]
    assert names == ["sleep\n"] * 2 and container.process.alive
