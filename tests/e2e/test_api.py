"""The API as plain HTTP: its limits, its bad input, its parser's rights and its stream."""

import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import LINGER, MIB, assert_one_sentence, burst, shell

from lab.process import ROOT
from lab.requests import ALICE, BOB, Box, answer, ask, connect, framed, picket, send, serving
from lab.waiting import wait_until

slow = pytest.mark.slow
CREATE = framed("POST", "/v1/sandboxes", {"name": "new"})


def helpers(lab, name):
    """Those of the daemon's processes that go by this name."""
    found = []
    for pid in (lab.cgroup.path / "outside/cgroup.procs").read_text().split():
        with ExitStack() as stack:
            stack.push(lambda kind, *_: kind in (FileNotFoundError, ProcessLookupError))
            if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                found.append(int(pid))
    return found


def test_a_daemon_with_nothing_to_watch_serves_and_refuses_clearly(lab):
    daemon = lab.daemon(start=False)
    daemon.flags = ["--state-dir", daemon.state_dir]
    daemon.start()
    big = {"name": "new", "labels": {"a": "x" * MIB}}
    chunked = b"POST /v1/sandboxes HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    for request, status, mention in [
        (CREATE[:-3], 400, "cut off"),
        (CREATE[:20], 400, "cut off"),
        (b"\x16\x03\x01\x02\x00\r\n\r\n", 400, "HTTP"),
        (framed("POST", "/v1/sandboxes", big), 413, "1 MiB"),
        (chunked + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17, 413, "1 MiB"),
        (framed("GET", "/" + "a" * 100000), 413, "too large"),
        (framed("POST", "/v1/sandboxes", b'{"name": "new"'), 400, "the request:1"),
        (framed("POST", "/v1/sandboxes", b"[" * 1000), 400, "32"),
        (framed("POST", "/v1/sandboxes", {"nmae": "new"}), 400, '"name"'),
        (framed("POST", "/v1/sandboxes", {"lease": -1}), 400, "lease"),
        (framed("POST", "/v1/sandboxes", {"policy": {"version": 2}}), 400, "version"),
        (framed("POST", "/v1/sandboxes/new/calls", {"argv": []}), 400, "argv"),
        (framed("GET", "/v1/sandboxes/a%00b"), 400, "%00"),
        (framed("GET", "/v1/records?after=x"), 400, "after"),
        (framed("GET", "/v1/sandboxes/new"), 404, "new"),
        (framed("GET", "/v2/sandboxes"), 404, "openapi"),
        (framed("PUT", "/v1/sandboxes"), 405, "POST"),
    ]:
        got, body = send(daemon, request)
        assert got == status and mention in body["error"], (request[:80], body)
    assert ask(daemon, "GET", "/v1/sandboxes") == (200, [])

    assert send(daemon, chunked + b'6\r\n{"name\r\n9\r\n": "new"}\r\n0\r\n\r\n')[0] == 201
    assert send(daemon, CREATE)[0] == 409
    call = {"argv": ["sh", "-c", "cat; pwd; echo $A"], "stdin": "in ", "env": {"A": "é"}}
    assert ask(daemon, "POST", "/v1/sandboxes/new/calls", call)[1]["stdout"] == "in /\né\n"
    assert_one_sentence(picket(daemon, ALICE, "ps"), 1, "permission denied", "--group")


@slow
def test_requests_are_parsed_without_root_and_delay_no_kill(lab):
    daemon, listener = serving(lab), lab.tcp()
    with ExitStack() as stack:
        slow_ones = [stack.enter_context(connect(daemon)) for _ in range(20)]
        for connection in slow_ones:
            connection.sendall(CREATE[:-1])
        wait_until(lambda: len(helpers(lab, "pk-parser")) == 20, "a parser for each")
        parser = Path(f"/proc/{helpers(lab, 'pk-parser')[0]}")
        status = parser.joinpath("status").read_text()
        assert "Uid:\t65533\t65533\t65533" in status and "CapPrm:\t0000000000000000" in status
        assert os.listdir(parser / "root") == []

        Box(daemon).exec(*burst(listener)).assert_killed("denied-connection-burst")
        assert {answer(connection)[0] for connection in slow_ones} == {408}
    assert list(daemon.ps()) == ["box"]


@slow
def test_each_user_has_so_many_sandboxes_and_connections(lab):
    daemon = serving(lab, "--max-sandboxes-per-user", "2")
    first, _ = Box(daemon, "a"), Box(daemon, "b")
    assert_one_sentence(picket(daemon, ALICE, "create", "c"), 1, "at most 2")
    Box(daemon, "c", uid=BOB)
    first.command("rm").succeed()
    Box(daemon, "a")

    with ExitStack() as stack:
        stack.callback(os.kill, daemon.process.pid, signal.SIGCONT)
        os.kill(daemon.process.pid, signal.SIGSTOP)
        held = [stack.enter_context(connect(daemon)) for _ in range(1100)]
        status, text = answer(held[-1])
        assert status == 429 and "at most" in text
    Box(daemon, "d", uid=BOB)


@slow
def test_the_stream_resumes_from_a_seq(lab):
    daemon = serving(lab)
    box = Box(daemon, uid=ROOT)
    box.exec("true", call="one")
    seq = daemon.wait_for("call", "box")["seq"]
    with connect(daemon) as connection, connection.makefile("rb") as stream:
        connection.sendall(framed("GET", f"/v1/records?after={seq}&follow=true&sandbox=box"))
        list(iter(stream.readline, b"\r\n"))
        Box(daemon, "other").exec("true")
        daemon.stop(signal.SIGKILL)
        daemon.start()
        box.exec("true", call="two")
        gap, call = (json.loads(stream.readline()) for _ in range(2))
    assert (gap["type"], call["call"]["id"]) == ("gap", "two")


@slow
def test_the_helper_is_started_again_and_its_calls_go_on(lab):
    daemon = serving(lab)
    (listener,) = wait_until(lambda: helpers(lab, "picket-api"), "the helper")
    box = Box(daemon)
    call = box.start(*shell("echo up; sleep 1")).wait_for_output("up")
    os.kill(listener, signal.SIGKILL)
    box.exec("true").assert_survived()
    call.assert_survived()


@slow
def test_the_helper_can_run_by_itself(lab):
    daemon = serving(lab, "--no-api")
    assert_one_sentence(daemon.command("create", "box"), 1, "no daemon")
    lab.start("picket-api", "--state-dir", daemon.state_dir, "--group", "4200")
    wait_until((daemon.state_dir / "api.sock").exists, "its socket")
    box = Box(daemon)
    daemon.stop()
    waiting = box.start("true")
    daemon.start()
    waiting.assert_survived()


@slow
def test_what_a_call_left_running_can_go_on_writing(lab):
    daemon = serving(lab)
    Box(daemon, uid=ROOT)
    server = f"(sleep 0.3; seq 100000; echo >{lab.work}/wrote; sleep {LINGER}) &"
    call = {"argv": shell(server)}
    assert ask(daemon, "POST", "/v1/sandboxes/box/calls", call)[1]["left_running"] >= 1
    wait_until((lab.work / "wrote").exists, "it to have written")
    wait_until(lambda: len(helpers(lab, "picket-api")) == 1, "its session to end")
    assert len(helpers(lab, "pk-drain")) == 1
    ask(daemon, "DELETE", "/v1/sandboxes/box")
    wait_until(lambda: not helpers(lab, "pk-drain"), "nothing to be left")
