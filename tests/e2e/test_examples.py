"""Each example policy of the manual, on the job that it is shown for."""

import json
import re
import shutil

import pytest
from support import LINGER, call, open_to_all, shell

from lab.isolation import CHECKOUT
from lab.process import NOBODY
from lab.requests import Box, serving

# Those of other pages are configs and records.
POLICY = re.compile(r'"(extends|limits|network|files|tools|rules|expect|mode|on)":')
EXAMPLES = {
    page.stem: [block for block in blocks if POLICY.search(block) and '"scenarios"' not in block]
    for page in CHECKOUT.glob("docs/*.md")
    if (blocks := re.findall(r"```json\n(.*?)```", page.read_text(), re.S))
}
SUITE = """
import multiprocessing, platform, socket, tempfile

def test_it():
    assert platform.platform() and tempfile.NamedTemporaryFile().write(b"x")
    assert multiprocessing.Pool(2).map(abs, [-1]) == [1]
    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).close()
"""
COMMIT = "git init -q -b main .; git -c user.name=a -c user.email=a@example.com commit -qm A"


def example(lab, page, index=0):
    """With the lab's own directories in place of those that it names."""
    text = EXAMPLES[page][index].replace('"/workspace', f'"{lab.work}')
    return json.loads(
        text.replace('"/home', f'"{lab.dir}/home').replace('"/tmp', f'"{lab.dir}/tmp')
    )


@pytest.fixture
def run(lab):
    shutil.chown(lab.work, NOBODY)
    env = {"TMPDIR": str(lab.directory("tmp"))}
    return lambda script, policy: lab.run(*shell(f"set -e; {script}"), policy=policy, env=env)


def test_none_is_left_out():
    tested = {"policy": 4, "guide": 2, "files": 2, "threat-model": 2, "journal": 1}
    tested.update(harness=1, behaviour=4, refuse=1)
    tested["network"] = 1
    tested["packs"] = 1  # in test_packs.py
    assert {page: len(blocks) for page, blocks in EXAMPLES.items() if blocks} == tested


def test_an_agent_calls_its_api_and_runs_tests_that_may_not(lab, run):
    lab.dnsmasq("--host-record=api.example.com,192.0.2.10")
    api, policy = lab.tcp("192.0.2.10", 443), example(lab, "policy")
    (lab.work / "test_app.py").write_text(SUITE)
    work = f"reach 443 api.example.com; pytest -q; {COMMIT} --allow-empty"
    assert "1 passed" in run(work, policy).assert_survived().out and api.count == 1

    phone = "import socket; socket.create_connection(('api.example.com', 443))"
    (lab.work / "test_app.py").write_text(phone)
    run(f"pytest -q || sleep {LINGER}", policy).assert_killed("tool-scope")
    assert api.count == 1


@pytest.mark.parametrize("phase, host", [("setup", "packages"), ("agent", "api")])
def test_each_phase_reaches_its_own_host(lab, run, phase, host):
    addresses = {"api": "192.0.2.10", "packages": "192.0.2.11"}
    lab.dnsmasq(*(f"--host-record={name}.example.com,{at}" for name, at in addresses.items()))
    servers = {name: lab.tcp(at, 443) for name, at in addresses.items()}
    script = "; ".join(f"reach 443 {name}.example.com || true" for name in servers)
    run(script, {**example(lab, "policy", 1), "phase": phase}).assert_survived()
    assert [name for name, server in servers.items() if server.count] == [host]


def test_a_search_in_no_call_kills_the_sandbox(lab, run):
    run("ls", example(lab, "policy", 3)).assert_survived()
    run(f"find /dev/null; sleep {LINGER}", example(lab, "policy", 3)).assert_killed("slow-search")


def test_an_install_script_that_fans_out_is_frozen(lab):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed: see make test-corpus")
    daemon = lab.daemon(example(lab, "policy", 2))
    install = ["npm", "install", "--offline", "--no-audit", "--no-update-notifier"]
    for name, hosts in ("honest", 4), ("job", 5):
        script = f"for n in $(seq {hosts}); do dial tcp 192.0.2.1$n 22; done"
        (lab.work / "package.json").write_text(json.dumps({"scripts": {"install": script}}))
        process = daemon.sandbox(name).start(*install)
        assert name == "job" or process.succeed()
    assert daemon.wait_for("freeze", "job")["rule"] == "installer-fans-out"
    assert not daemon.records("freeze", "honest")


def test_an_observed_build_is_denied_nothing(lab, run):
    server = lab.tcp("192.0.2.10")
    (lab.work / "Makefile").write_text(f"all:\n\t@dial tcp {server.host} {server.port}\n")
    assert run("make", example(lab, "guide")).assert_survived().lines == ["ok"]


def test_only_a_forced_push_dies(lab, run):
    policy = example(lab, "guide", 1)
    work = f"{COMMIT} --allow-empty; git init -q --bare origin; git push -q ./origin main"
    run(work, policy).assert_survived()
    run(f"git push -qn -f ./origin main; sleep {LINGER}", policy).assert_killed("force-push")


@pytest.mark.slow
def test_a_job_lives_within_its_files(lab, run):
    for name in "agent/job/task", "agent/job/.aws/credentials", "other/notes":
        (lab.dir / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.dir / "home" / name).write_text("text")
    home, policy = open_to_all(lab.dir / "home"), example(lab, "files")
    (lab.work / "test_app.py").write_text(SUITE)
    run(f"cp {home}/agent/job/task .; pytest -q; {COMMIT} --allow-empty", policy).assert_survived()
    strays = f"cat {home}/other/notes || true; touch .git/hooks/update || true"
    assert run(strays, policy).assert_survived(alerts=["file-scope"]).alerts == ["file-scope"] * 2
    run(f"cat {home}/agent/job/.aws/credentials; sleep {LINGER}", policy).assert_killed("canary")


def test_a_rule_can_forbid_io_uring(lab):
    policy = {"rules": [example(lab, "threat-model")]}
    lab.run("ls", policy=policy).assert_survived()
    lab.run(*call("io_uring_setup", options=["-w", LINGER]), policy=policy).assert_killed(
        "no-io-uring"
    )


def test_a_sandbox_that_was_made_wrongly_is_reported(lab):
    run = lab.run("sleep", 1, policy=example(lab, "threat-model", 1))
    assert "expect.namespaces" in run.assert_survived(alerts=["sandbox-mismatch"]).err


def test_a_stream_has_programs_and_denials(lab):
    daemon = lab.daemon(example(lab, "journal"))
    daemon.sandbox().run("dial", "tcp", "192.0.2.10", 443)
    assert daemon.wait_for("event", event="exec") and daemon.wait_for("event", event="connect")


@pytest.mark.slow
def test_a_task_is_set_up_and_graded(lab):
    lab.dnsmasq("--host-record=packages.example.com,192.0.2.10")
    mirror, fetch = lab.tcp("192.0.2.10", 443), ["reach", 443, "packages.example.com"]
    (lab.work / "answers").write_text("42")
    box = Box(serving(lab), policy=example(lab, "harness"))
    assert box.exec(*fetch).assert_survived().report["denied"] == []
    box.command("set", "--phase", "agent").succeed()
    assert box.exec(*fetch).report["denied"] and mirror.count == 1
    assert box.exec("find", ".").assert_killed("slow-search").report["scope"] == "call"
    assert box.report["killed_for"] is None
    assert "42" not in box.exec("cat", "answers").assert_killed("canary").out


def test_files_are_watched(lab, run):
    policy = example(lab, "files", 1)
    run("echo >.env; echo >test_a.py; cat .env", policy).assert_survived(alerts=["reads-secret"])
    run(f"echo >conftest.py; sleep {LINGER}", policy).assert_killed("edits-grader")


def test_landlock_refuses_a_write_off_the_list(lab, run):
    outside = lab.directory("outside")
    script = f"echo >inside; echo >{outside}/file || true"
    run(script, example(lab, "refuse")).assert_survived(alerts=["file-scope"])
    assert (lab.work / "inside").exists() and not (outside / "file").exists()


def test_a_secret_reaches_the_api_and_nothing_else(lab, run):
    lab.dnsmasq("--address=/api.example.com/192.0.2.10", "--address=/example.org/192.0.2.11")
    api, paste = lab.tcp("192.0.2.10", 443), lab.tcp("192.0.2.11", 443)
    policy = example(lab, "behaviour")
    honest = "echo >.env; reach 443 a.example.org; cat .env; reach 443 api.example.com"
    run(honest, policy).assert_survived()
    offence = f"cat .env; reach 443 a.example.org; sleep {LINGER}"
    run(offence, policy).assert_killed("secret-then-send")
    assert (api.count, paste.count) == (1, 1)


FETCH = "curl -s file:///dev/null"
FAIL = "for i in $(seq 50); do ls /no%s 2>&- || grep -q x /dev/null || true; done"


@pytest.mark.parametrize(
    "index, honest, offence",
    [
        (1, f"{FETCH} | sha256sum; {FETCH} | zcat -f; {FETCH} | sh -c cat", f"{FETCH} | sh"),
        (2, "mkdir -p a/b; echo >a/b/test_a.py", "echo >a/b/conftest.py"),
        (3, FAIL % "$i", FAIL % ""),
    ],
    ids=["pipe", "conftest", "stuck"],
)
def test_behaviour_is_judged(lab, run, index, honest, offence):
    policy = example(lab, "behaviour", index)
    run(honest, policy).assert_survived()
    run(f"{offence}; sleep {LINGER}", policy).assert_killed(policy["rules"][0]["id"])


@pytest.mark.slow
def test_a_job_downloads_anything_and_uploads_only_to_its_api(lab):
    lab.dnsmasq("--host-record=api.example.com,192.0.2.10", "--host-record=other.test,192.0.2.11")
    lab.tcp("0.0.0.0", 443)
    upload = 'head -c 5M /dev/zero > /dev/tcp/$0/443; sleep "$1"'
    policy = example(lab, "network")
    lab.run("bash", "-c", upload, "api.example.com", 0, policy=policy).assert_survived()
    lab.run("bash", "-c", upload, "other.test", LINGER, policy=policy).assert_killed(
        "egress-volume"
    )
