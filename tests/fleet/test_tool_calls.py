"""A harness under the installed services, and the calls of real engines."""

import json
import subprocess
from pathlib import Path

import pytest
from node import OFFENCE, kill_of, records, row, run, until
from test_engines import Engine

MEMBER = "setpriv --reuid 4201 --regid 4201 --groups 4200"
TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
POLICY = Path("/etc/picket/policies/calls.json")
NO_LS = {"id": "no-ls", "on": "exec", "where": {"program": "ls"}, "action": "kill", "scope": "call"}
# The daemon's own service would refuse each of these.
UNFILTERED = "import mmap, socket; mmap.mmap(-1, 4096, prot=7); socket.socket(socket.AF_ALG, 5)"


@pytest.fixture(scope="module", autouse=True)
def configured(archive):
    path = Path("/etc/picket/config.json")
    before = path.read_text()
    config = json.loads(before) | {"group": "4200"}
    select = {"labels": {"com.docker.compose.project": "eval-*"}, "policy": "jobs"}
    config["containers"] |= {"select": [select]}
    POLICY.write_text(json.dumps({"version": 1, "rules": [NO_LS]}))
    path.write_text(json.dumps(config))
    run("systemctl restart picket")
    yield
    path.write_text(before)
    run("systemctl restart picket")


@pytest.fixture(params=["docker-systemd", "podman-systemd"])
def engine(request, archive):
    return Engine(request.param, archive)


def test_a_members_calls_are_unfiltered_and_outlive_a_restart():
    until(lambda: run(f"{MEMBER} picket ps --json", None), "the API")
    run(f"{MEMBER} picket create task --policy calls")
    call = f"{MEMBER} picket exec task --"
    run(f"{call} python3 -c '{UNFILTERED}'", cwd="/")
    assert run(f"{call} cat /proc/self/oom_score_adj", cwd="/") == "0"
    run(f"{call} ls", 137, cwd="/")

    words = [*call.split(), "sh", "-c", f"echo up; read x; busybox {OFFENCE}; exit 3"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd="/", text=True, **pipes) as waiting:
        assert waiting.stdout.readline() == "up\n"
        run("systemctl restart picket")
        assert "denied: connect 192.0.2.1:80" in waiting.communicate("\n")[1]
    assert waiting.returncode == 3
    run(f"{MEMBER} picket rm task")
    assert not list(Path("/sys/fs/cgroup/system.slice").glob("picket-*/task.picket"))


def test_an_exec_is_a_call_and_is_killed_alone(engine):
    name = engine.run("-d --label picket.policy=calls", "sleep 3600")
    try:
        engine(f"exec -e PICKET_CALL=one -e TRACEPARENT={TRACE} {name} {OFFENCE}", 1)
        (call,) = until(lambda: records(name, "call"), "the record of the call")
        assert (call["call"], call["exit_code"]) == ({"id": "one", "traceparent": TRACE}, 1)
        assert [denial["dest"] for denial in call["denied"]] == ["192.0.2.1:80"]

        engine(f"exec -e PICKET_CALL=two {name} sh -c 'sleep 3600 & /bin/ls; sleep 3600'", None)
        kill = kill_of(name)
        assert (kill["call"]["id"], kill["scope"], kill["confirmed"]) == ("two", "call", True)
        assert (row(name)["state"], row(name)["usage"]["processes"]) == ("running", 1)
    finally:
        engine(f"rm -f {name}")


def test_a_warm_container_gets_its_policy_when_it_is_handed_out(engine):
    name = engine.run("-d", "sleep 3600")
    try:
        engine(f"exec {name} {OFFENCE}", 1)
        id = engine(f"inspect --format '{{{{.Id}}}}' {name}")
        run(f"picket create {name} --container {id[:12]} --policy jobs")
        engine(f"exec {name} true")
        engine(f"exec -e PICKET_CALL=one {name} {OFFENCE}", None)
        assert (kill_of(name)["call"]["id"], engine(f"wait {name}")) == ("one", "137")
    finally:
        engine(f"rm -f {name}")


def test_a_container_is_selected_by_the_labels_that_compose_sets(engine):
    label = "--rm --label com.docker.compose.project="
    assert kill_of(engine.run(f"{label}eval-7", OFFENCE, 137))["rule"] == "dialled"
    assert not records(engine.run(f"{label}web", OFFENCE, 1))
