"""The Python client against a real daemon, and the daemon's answers against docs/openapi.json."""

import asyncio
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import jsonschema
import picket
import pytest
from picket import _policy
from support import LINGER, allow, burst, rule, shell

from lab.isolation import CHECKOUT, PATH
from lab.journal import CALL
from lab.process import NOBODY, lingering
from lab.waiting import PATIENCE, wait_until

SOURCE = CHECKOUT / "clients/python"
SPEC = json.loads((CHECKOUT / "docs/openapi.json").read_text())
VERSION = re.search(r"^VERSION := (.*)", (CHECKOUT / "Makefile").read_text(), re.M)[1]
NO_FIND = {"version": 1, **rule("exec", {"program": "find"}, id="no-find", scope="call")}


def words(*argv):
    return [str(word) for word in argv]


def dial(listener):
    return words("dial", "tcp", *listener.endpoint)


def dest(listener):
    return f"{listener.host}:{listener.port}"


def processes(daemon, box):
    return daemon.ps()[box.name]["usage"]["processes"]


@pytest.fixture
def inside_lab(lab, monkeypatch):
    """A call gets this process's directory and environment."""
    monkeypatch.chdir(lab.work)
    for key in [key for key in os.environ if not key.startswith("PYTEST")]:
        monkeypatch.delenv(key)
    monkeypatch.setenv("PATH", PATH)


@pytest.fixture
def daemon(lab, inside_lab):
    return lab.daemon(flags=["--group", "nogroup"])


def sandbox(daemon, *args, of=picket, **options):
    return of.sandbox(*args, state_dir=daemon.state_dir, **options)


def harness(lab, daemon, body, uid=NOBODY):
    """A process of its own, with `picket` and `STATE`."""
    shutil.copytree(SOURCE / "picket", lab.dir / "lib/picket", dirs_exist_ok=True)
    source = f"import picket, time; STATE = {str(daemon.state_dir)!r}\n{body}"
    env = {"PYTHONPATH": str(lab.dir / "lib")}
    return lab.start("python3", "-S", "-u", "-c", source, uid=uid, env=env)


# Calls


def test_a_task_goes_from_setup_to_its_grade(lab, daemon):
    mirror = lab.tcp()
    policy = NO_FIND | {"phases": {"setup": allow(dest(mirror)), "agent": {}}}
    with sandbox(daemon, policy, phase="setup", labels={"task": "7"}, name="task-7") as box:
        assert box.exec(dial(mirror)).denials == []
        wait_until(lambda: mirror.count == 1, "the allowed connection")
        assert box.set(phase="agent")["phase"] == "agent"

        denied = box.exec(dial(mirror), call="step/1")
        assert (denied.stdout, denied.killed_for, denied.call) == ("EPERM\n", None, "step/1")
        assert [(d["port"], d["count"]) for d in denied.denials] == [(mirror.port, 1)]
        assert box.call_report("step/1")["denied"] == denied.denials

        killed = box.exec(lingering("find", "/dev/null"))
        assert (killed.outcome, killed.status, killed.denials) == ("killed", 137, [])
        assert (killed.killed_for, killed.scope) == ("no-find", "call")
        assert box.exec(["true"]).exit_code == 0
        (row,) = picket.Client(daemon.state_dir).list()
        assert (row["name"], row["labels"]) == ("task-7", {"task": "7"})

    assert "task-7" not in daemon.ps() and mirror.count == 1
    assert (box.report()["killed_for"], len(box.report()["denied"])) == (None, 1)
    with sandbox(daemon, name="task-7"), pytest.raises(picket.NotFound):
        box.exec(["true"])


@pytest.mark.slow
def test_a_call_gets_the_callers_world_or_the_one_it_is_given(lab, daemon, monkeypatch):
    monkeypatch.setenv("OURS", "é")
    monkeypatch.setenv("LATIN", "\udce9")
    monkeypatch.setenv("TRACEPARENT", CALL["traceparent"])
    show = shell('echo "$(pwd) $OURS $(id -u) $(umask)"; echo err >&2; exit 3')
    with sandbox(daemon) as box:
        result = box.exec(show, user=NOBODY)
        assert (result.stdout, result.stderr) == (f"{lab.work} é {NOBODY} 0022\n", "err\n")
        assert (result.exit_code, result.outcome) == (3, "exited")
        assert result.report["call"]["traceparent"] == CALL["traceparent"]
        assert box.exec(show, cwd="..", env={"PATH": PATH}, user="1234").stdout.split()[:2] == [
            str(lab.dir),
            "1234",
        ]

        data = bytes(range(256)) * 2048
        echoed = box.exec(["cat"], input=data)
        assert (echoed.stdout_bytes == data, echoed.truncated) == (True, False)
        cut = box.exec(["cat"], input="abcdef", max_output=3)
        assert (cut.stdout, cut.truncated) == ("abc", True)
        assert box.exec(["no-such-program"]).exit_code == 127
        late = box.exec(words("sleep", LINGER), timeout=timedelta(milliseconds=200))
        assert (late.outcome, late.exit_code, late.killed_for) == ("timeout", 124, None)
        assert late.usage["wall_seconds"] >= 0.1


@pytest.mark.slow
def test_a_killed_sandbox_stays_dead(lab, daemon):
    listener = lab.tcp()
    with sandbox(daemon) as box, sandbox(daemon, allow=dest(listener)) as twin:
        result = box.exec(words(*burst(listener)))
        assert (result.killed_for, result.scope) == ("denied-connection-burst", "sandbox")
        assert box.exec(["touch", "ran"]).killed_for == "denied-connection-burst"
        assert listener.count == 0 and not (lab.work / "ran").exists()
        assert twin.exec(words("dial", "tcp", *listener.endpoint, 20)).outcome == "exited"
    assert [each.report()["outcome"] for each in (box, twin)] == ["killed", "exited"]


@pytest.mark.slow
def test_it_freezes_thaws_kills_and_records(lab, daemon):
    with sandbox(daemon, record=True) as box, ThreadPoolExecutor() as pool:
        box.exec(dial(lab.tcp()))
        (lab.dir / "task.rec").write_bytes(box.recording())
        lab.execute("picket", "learn", lab.dir / "task.rec").succeed()
        assert b"dial" in zlib.decompressobj(wbits=31).decompress(box.recording())

        sleeper = pool.submit(box.exec, words("sleep", LINGER))
        wait_until(lambda: processes(daemon, box), "the call")
        assert (box.freeze()["state"], daemon.ps()[box.name]["state"]) == ("frozen", "frozen")
        assert box.thaw()["state"] == "running"
        assert box.kill("out of budget")["state"] == "killed"
        assert sleeper.result(PATIENCE).exit_code == 137
    assert "out of budget" in box.report()["reason"]


@pytest.mark.slow
def test_asyncio_runs_calls_side_by_side_and_cancelling_kills_one(lab, daemon):
    async def main():
        async with sandbox(daemon, of=picket.aio) as box:
            waiter = asyncio.create_task(box.exec(shell("until [ -e go ]; do sleep .05; done")))
            doomed = box.exec(shell(f"exec 3>lock; flock 3; touch up; sleep {LINGER * 8} & wait"))
            doomed = asyncio.create_task(doomed)
            await asyncio.to_thread(wait_until, (lab.work / "up").exists, "the call")
            assert (await box.exec(["flock", "-n", "lock", "true"])).exit_code == 1
            doomed.cancel()
            with pytest.raises(asyncio.CancelledError):
                await doomed
            assert (await box.exec(["flock", "lock", "touch", "go"], timeout=LINGER)).status == 0
            assert (await waiter).outcome == "exited"

            client = picket.aio.Client(daemon.state_dir)
            assert [row["name"] for row in await client.list()] == [box.name]
            async for record in client.records(follow=True, sandbox=box.name):
                if record["type"] == "call":
                    break
        return box, await box.report()

    box, report = asyncio.run(asyncio.wait_for(main(), 2 * PATIENCE))
    assert report["killed_for"] is None and box.name not in daemon.ps()


# Policies

BASE = '\ufeff// "extends": "nothing"\r\n{"version": 1, "network": {"allow": ["DEST",],},}\r\n'
TOP = (
    '/* caf\udce9 */ {"version": 1, "tools": {"extends": {"entry": "make"}},'
    ' "\\u0065xtends" // here\r: "sub/mid.json"}'
)


def chain(lab, destination):
    """Three files, each saved in another way. The second extends the third by its name."""
    files = [lab.dir / name for name in ("top.json", "sub/mid.json", "sub/base.json")]
    files[1].parent.mkdir()
    files[0].write_text(TOP, errors="surrogateescape")
    files[1].write_text('{"extends": "base", "version": 1}', "utf-16-be")
    files[2].write_text(BASE.replace("DEST", destination), "utf-16-le")
    return files


def test_it_sends_a_baseline_in_place_of_its_name(lab):
    baseline = lab.directory("sub") / "usual.json"
    baseline.write_text('// Edited.\n{"version": 1,\n "runs": 30}')
    own = {"files": {"watch": {"baseline": "notes"}}, "baseline": "sub/usual.json"}
    path = lab.policy({**own, "phases": {"late": {"baseline": "sub/usual.json"}}})
    members = _policy.policy_members(path)
    sent = json.loads(members["policy"][0])
    assert sent["baseline"] == sent["phases"]["late"]["baseline"] == {"version": 1, "runs": 30}
    assert sent["files"] == own["files"] and str(baseline) in members["hide"]


def test_it_finds_the_files_that_picket_itself_reads(lab):
    files = chain(lab, "example.com:443")
    assert "example.com:443" in lab.execute("picket", "check", "--print", files[0]).succeed().out
    members = _policy.policy_members(str(files[0]))
    assert (members["hide"], members["policy_name"]) == (words(*files), "top")
    assert members["policy"][2] == BASE[1:].replace("DEST", "example.com:443")

    assert _policy.SHIPPED == {path.stem for path in CHECKOUT.glob("rules/*.json")}
    (lab.dir / "agent.json").write_text('{"version": 1, "extends": "agent"}')
    assert len(_policy.policy_members(lab.dir / "agent.json")["policy"]) == 1


@pytest.mark.parametrize(
    "data, cause",
    [
        (b'{"version": 1, "extends": "./bad.json"}', "cycle"),
        (b'{"version": 1, "extends": "gone.json"}', "cannot read"),
        (b'{"version": 1, "mode": "caf\xe9"}', "not UTF-8"),
        (b"\xff\xfe{", "UTF-16"),
        (b" " * (1 << 20) + b"{}", "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_sent_is_refused_as_picket_refuses_it(lab, data, cause):
    (lab.dir / "bad.json").write_bytes(data)
    assert lab.execute("picket", "check", lab.dir / "bad.json").returncode != 0
    with pytest.raises(picket.BadRequest, match=cause):
        picket.sandbox(lab.dir / "bad.json", state_dir=lab.dir / "none")


@pytest.mark.slow
def test_a_policys_files_are_in_force_and_hidden(lab, daemon):
    allowed, other = lab.tcp(), lab.tcp()
    files = chain(lab, dest(allowed))
    secret, plain = lab.dir / "answers", lab.dir / "task"
    secret.write_text("the answers")
    plain.write_text("the task")
    with sandbox(daemon, files[0], hide=[secret]) as box:
        assert box.row["policy"] == "top"
        assert [len(box.exec(dial(each)).denials) for each in (allowed, other)] == [0, 1]
        assert box.exec(["cat", *files, secret, plain]).stdout == "the task"

        later = lab.policy(allow(dest(other)))
        box.set(policy=later)
        assert [len(box.exec(dial(each)).denials) for each in (allowed, other)] == [1, 0]
        assert box.exec(["cat", later]).stdout == ""


# Errors, leases and restarts


@pytest.mark.slow
def test_errors_are_typed_and_change_nothing(lab, daemon):
    broken = lab.dir / "broken.json"
    broken.write_text('{"version": 1,\n "netwrk": {}}')
    with sandbox(daemon, name="job") as box:
        for error, cause, attempt in [
            (picket.Conflict, "job", lambda: sandbox(daemon, name="job")),
            (picket.BadRequest, "netwrk", lambda: sandbox(daemon, broken)),
            (picket.BadRequest, "nope", lambda: box.set(phase="nope")),
            (picket.BadRequest, "list of words", lambda: box.exec("touch ran")),
            (picket.BadRequest, "NUL", lambda: box.exec(["touch", "ran\0"])),
            (picket.BadRequest, "", lambda: box.exec(["touch", "ran"], input=bytes(8 << 20))),
            (picket.NotFound, "", lambda: box.call_report("never")),
            (picket.NotFound, "other", lambda: picket.Client(daemon.state_dir).report("other")),
        ]:
            with pytest.raises(error, match=cause or "."):
                attempt()
        assert list(daemon.ps()) == ["job"] and not (lab.work / "ran").exists()

    with pytest.raises(ZeroDivisionError), sandbox(daemon) as box:
        daemon.command("rm", box.name).succeed()
        1 / 0
    assert box.report()["outcome"] == "exited"


def test_with_no_daemon_it_gives_up(lab):
    with pytest.raises(picket.Unavailable, match="api.sock"):
        picket.Client(lab.dir / "none", patience=10 * PATIENCE).list()
    began = time.monotonic()
    with pytest.raises(picket.Unavailable, match="api.sock"):
        asyncio.run(picket.aio.Client(lab.dir, patience=0.2).list())
    assert time.monotonic() - began >= 0.2


@pytest.mark.slow
def test_a_member_needs_no_root_and_a_stranger_is_told_so(lab, daemon):
    body = "with picket.sandbox(state_dir=STATE) as box: print(box.exec(['id', '-u']).stdout)"
    assert harness(lab, daemon, body).succeed().out.split() == [str(NOBODY)]
    assert "PermissionDenied" in harness(lab, daemon, body, uid=1234).finish().err
    as_root = body.replace("'-u']", "'-u'], user='root'")
    assert "PermissionDenied" in harness(lab, daemon, as_root).finish().err


@pytest.mark.slow
def test_a_lease_holds_while_the_harness_lives(lab, daemon):
    body = "box = picket.sandbox(name='task', lease='2s', state_dir=STATE)\n"
    alive = harness(lab, daemon, body + f"time.sleep(5); print('late'); time.sleep({LINGER})")
    alive.wait_for_output("late")
    assert "task" in daemon.ps() and not daemon.records("end", "task")
    alive.close()
    daemon.wait_for("end", "task")


@pytest.mark.slow
def test_it_waits_out_the_limit_on_its_rate(lab, daemon):
    body = "print(sum(picket.Client(STATE).list() == [] for _ in range(3000)))"
    assert harness(lab, daemon, body).finish(4 * PATIENCE).lines == ["3000"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_calls_run_once_and_records_come_once_across_a_restart(lab, daemon, how):
    def follow():
        seen = []
        with closing(picket.Client(daemon.state_dir).records(follow=True)) as records:
            while not seen or seen[-1]["type"] != "end":
                seen.append(next(records))
        return seen

    with ThreadPoolExecutor() as pool:
        with sandbox(daemon) as box:
            follower = pool.submit(follow)
            script = "echo before >>log; until [ -e go ]; do sleep .05; done"
            calls = [pool.submit(box.exec, shell(script), timeout=PATIENCE)]
            wait_until((lab.work / "log").exists, "the first call")
            daemon.stop(how)
            calls.append(pool.submit(box.exec, shell("echo during >>log; touch go")))
            daemon.start()
            assert [call.result(PATIENCE).exit_code for call in calls] == [0, 0]
        seen = follower.result(PATIENCE)

    assert (lab.work / "log").read_text().split() == ["before", "during"]
    assert seen == daemon.records()[: len(seen)]
    resumed = picket.Client(daemon.state_dir).records(seen[0]["seq"])
    assert list(resumed)[: len(seen) - 1] == seen[1:]


@pytest.mark.slow
def test_a_state_directory_may_be_longer_than_a_socket_address(lab, inside_lab):
    daemon = lab.daemon(state_dir=lab.dir / ("long" * 50))
    with sandbox(daemon) as box:
        assert box.exec(["echo", "ran"]).stdout == "ran\n"


# docs/openapi.json


def closed(node):
    """Answers may gain keys, but this tree's daemon must give none that the file lacks."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    more = {"additionalProperties": False} if "properties" in node else {}
    return more | {key: closed(value) for key, value in node.items()}


def validate(value, schema):
    jsonschema.Draft202012Validator(closed(schema | {"components": SPEC["components"]})).validate(
        value
    )


def resolve(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return SPEC["components"][kind][name]


def test_the_file_and_the_clients_types_agree():
    schemas = SPEC["components"]["schemas"]
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    assert all(resolve({"$ref": ref}) for ref in re.findall(r'"(#/[\w/]+)"', json.dumps(SPEC)))
    for name in ("Alert", "Call", "CallReport", "Denial", "Report", "Usage"):
        assert set(getattr(picket, name).__annotations__) == set(schemas[name]["properties"]), name
    assert set(picket.Row.__annotations__) <= set(schemas["Row"]["properties"])
    assert SPEC["info"]["version"] == VERSION


@pytest.mark.slow
def test_real_answers_fit_the_file(lab, daemon):
    tried = set()

    def ask(method, path, status, body=None, **names):
        operation = SPEC["paths"][path][method.lower()]
        tried.add(operation["operationId"])
        if body is not None and status != 400:
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(daemon.state_dir / "api.sock"))
            target = path.format(**{"name": "job", **names})
            connection.request(method, target, None if body is None else json.dumps(body))
            answer = connection.getresponse()
            data, kind = answer.read(), answer.headers.get_content_type()
        assert answer.status == status, data
        schema = resolve(operation["responses"][str(status)])["content"][kind].get("schema")
        for text in data.splitlines() if "ndjson" in kind else [data] if schema else []:
            validate(json.loads(text), schema)
        return data

    every, one = "/v1/sandboxes", "/v1/sandboxes/{name}"
    create = {"name": "job", "policy": NO_FIND | {"phases": {"work": {}}}, "lease": "5m"}
    create |= {"labels": {"a": "b"}, "allow": ["192.0.2.9:443"], "record": True}
    ask("POST", every, 201, create)
    ask("POST", every, 409, create)
    ask("POST", every, 400, {"nmae": "job"})
    ask("PATCH", one, 200, {"phase": "work"})
    for call in (
        {"argv": dial(lab.tcp()), "id": "c1", "traceparent": CALL["traceparent"], "max_output": 2},
        {"argv": lingering("find", "/dev/null")},
        {"argv": words("sleep", LINGER), "timeout": 0.1},
        {"argv": shell(f"sleep {LINGER} >/dev/null 2>&1 & kill $$")},
    ):
        ask("POST", one + "/calls", 200, call | {"env": {"PATH": PATH}})
    ask("GET", one + "/calls/{id}", 200, id="c1")
    ask("GET", one + "/calls/{id}", 404, id="c9")
    ask("GET", one + "/recording", 200)
    ask("POST", one + "/renew", 200)
    ask("GET", one, 200)
    for action in ("freeze", "thaw", "kill"):
        ask("POST", f"{one}/{action}", 200, {"reason": "a test"})
    ask("POST", one + "/calls", 200, {"argv": ["true"]})
    ask("GET", every, 200)
    ask("DELETE", one, 200)
    daemon.wait_for("end", "job")
    ask("GET", one, 200)
    ask("GET", one, 404, name="other")
    assert b'"type":"phase"' in ask("GET", "/v1/records", 200)
    assert tried == set(re.findall(r'"operationId": "(\w+)"', json.dumps(SPEC)))


# Installing


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_offline(lab, origin):
    def pip(command, *argv):
        flags = ["--no-index", "--no-build-isolation", "--no-cache-dir"]
        lab.start("python3", "-m", "pip", command, *flags, *argv).finish(4 * PATIENCE).succeed()

    repository, site = lab.dir / "picket.git", lab.dir / "site"
    shutil.copytree(SOURCE, repository / "clients/python")
    if origin == "wheel":
        pip("wheel", "-w", lab.dir, repository / "clients/python")
        pip("install", "--target", site, lab.dir / f"picket_client-{VERSION}-py3-none-any.whl")
    else:
        git = ["git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
            lab.execute(*git, *step, stdout=subprocess.DEVNULL).succeed()
        pip("install", "--target", site, f"git+file://{repository}#subdirectory=clients/python")

    # With -S there is only the standard library.
    source = "import picket; print(picket.__file__, picket.aio.sandbox())"
    imported = lab.execute("python3", "-S", "-c", source, env={"PYTHONPATH": str(site)}).succeed()
    assert imported.out.startswith(str(site)) and (site / "picket/py.typed").exists()
