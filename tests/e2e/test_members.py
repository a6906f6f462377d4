"""Who may do what: strangers, members, and calls that have their harness's uid."""

import json
import signal
import subprocess

import pytest
from support import LINGER, assert_one_sentence, python, rule, shell

from lab.process import ROOT
from lab.requests import ALICE, BOB, STRANGER, Box, as_user, picket, serving

slow = pytest.mark.slow
PHASED = {"phases": {"setup": {}, "agent": {}}, "phase": "agent"}
NO_ID = rule("exec", {"program": "id"})
ON_BOX = [
    ["set", "box", "--phase", "setup"],
    ["exec", "box", "--", "touch", "ran"],
    *[[command, "box"] for command in ("report", "freeze", "thaw", "kill", "rm")],
]
OF_ANY = [["create", "new"], ["run", "--daemon", "--", "touch", "ran"], ["ps"]]
ROUTES_ON_BOX = [
    ("GET", "", None),
    ("PATCH", "", {"phase": "setup"}),
    ("POST", "/calls", {"argv": ["true"]}),
    ("GET", "/calls/first", None),
    ("GET", "/recording", None),
    *[("POST", f"/{action}", None) for action in ("renew", "freeze", "thaw", "kill")],
    ("DELETE", "", None),
]
ROUTES = [(method, f"/v1/sandboxes/box{rest}", body) for method, rest, body in ROUTES_ON_BOX]
OTHER_ROUTES = [
    ("GET", "/v1/sandboxes", None),
    ("POST", "/v1/sandboxes", {"name": "new"}),
    ("GET", "/v1/records", None),
]


def curl(daemon, method, path, body):
    data = ["--json", json.dumps(body)] if body else []
    socket = ["--unix-socket", daemon.state_dir / "api.sock"]
    return ["curl", "-s", "-w", "\n%{http_code}", *socket, "-X", method, *data, f"http://p{path}"]


def assert_refused(process, command):
    assert_one_sentence(process, 125 if command in ("exec", "run") else 1, "permission denied")


def assert_untouched(box):
    assert (list(box.daemon.ps()), box.row["phase"]) == (["box"], "agent")
    assert not (box.lab.work / "ran").exists()
    box.exec("true").assert_survived()


@pytest.fixture
def box(lab):
    box = Box(serving(lab), policy=PHASED, flags=["--record"])
    box.exec("true", call="first").assert_survived()
    return box


def test_a_stranger_may_do_nothing(lab, box):
    for words in ON_BOX + OF_ANY:
        assert_refused(picket(box.daemon, STRANGER, *words), words[0])
    for route in ROUTES + OTHER_ROUTES:
        assert lab.execute(*as_user(STRANGER), *curl(box.daemon, *route)).lines[-1] == "403"
    assert picket(box.daemon, STRANGER, "events").finish().returncode == 1
    assert_untouched(box)


def test_another_member_may_use_only_its_own(lab, box):
    daemon = box.daemon
    for words in ON_BOX:
        assert_refused(picket(daemon, BOB, *words), words[0])
    for route in ROUTES:
        assert lab.execute(*as_user(BOB), *curl(daemon, *route)).lines[-1] == "403"
    assert_untouched(box)

    own = Box(daemon, "own", uid=BOB)
    assert own.exec("id", "-u").out == f"{BOB}\n"
    daemon.wait_for("call", "own")
    assert [
        row["name"] for row in json.loads(picket(daemon, BOB, "ps", "--json").succeed().out)
    ] == ["own"]
    events = picket(daemon, BOB, "events", "--json").succeed()
    assert {json.loads(line)["sandbox"]["name"] for line in events.lines} == {"own"}
    box.command("rm").succeed()
    assert picket(daemon, BOB, "report", "box").finish().returncode == 1
    assert box.report["outcome"] == "exited"


@slow
def test_the_owner_and_root_may_do_all_of_it(lab, box):
    for uid in (ALICE, ROOT):
        statuses = [lab.execute(*as_user(uid), *curl(box.daemon, *route)) for route in ROUTES]
        assert [each.lines[-1] for each in statuses] == ["200"] * len(ROUTES)
        Box(box.daemon, policy=PHASED, flags=["--record"]).exec("true", call="first")


@slow
def test_a_member_is_never_more_than_itself(lab, box):
    daemon = box.daemon
    daemon.sandbox("watched")
    for user in ("root", str(BOB), f"{ALICE}:0"):
        assert_refused(box.exec("touch", "ran", flags=["--user", user]), "exec")
    box.exec("true", flags=["--user", str(ALICE)]).assert_survived()
    for flags in (["--cgroup", lab.unwatched().cgroup], ["--container", "0" * 64]):
        assert_refused(picket(daemon, ALICE, "create", "new", *flags), "create")
    assert_refused(picket(daemon, ALICE, "kill", "watched"), "kill")
    assert picket(daemon, ALICE, "reload").finish().returncode == 1

    private = lab.dir / "private"
    (private / "open").mkdir(parents=True)
    (private / "p.json").write_text('{"version": 1, "secret-word": 1}')
    private.chmod(0o700)
    assert_one_sentence(box.command("set", "--policy", private / "p.json"), 1, "permission denied")
    for route in [
        ("POST", "/v1/sandboxes/box/calls", {"argv": ["pwd"], "cwd": str(private / "open")}),
        ("POST", "/v1/sandboxes", {"policy": str(private / "p.json")}),
        ("POST", "/v1/sandboxes", {"policy": {"version": 1, "extends": str(private / "p.json")}}),
    ]:
        answer = lab.execute(*as_user(ALICE), *curl(daemon, *route))
        assert answer.lines[-1] == "400" and "secret-word" not in answer.out, answer


@slow
def test_a_call_with_its_owners_uid_may_not_use_the_daemon(box):
    state = ["--state-dir", box.daemon.state_dir]
    for command, *words in ON_BOX + OF_ANY:
        inside = box.exec("picket", command, *state, *words, flags=["--quiet"])
        assert_refused(inside, command)
    for route in ROUTES + OTHER_ROUTES:
        assert box.exec(*curl(box.daemon, *route)).lines[-1] == "000"
    assert_untouched(box)


@slow
@pytest.mark.parametrize("kind", ["watched", "run", "another daemon's"])
def test_nor_may_any_other_sandbox_that_can_see_the_socket(lab, box, kind):
    other = lab.daemon() if kind == "another daemon's" else box.daemon
    for uid in (ALICE, ROOT):
        for route in ROUTES + OTHER_ROUTES if kind == "watched" else ROUTES[:1]:
            command = [*as_user(uid), *curl(box.daemon, *route)]
            if kind == "run":
                answer = lab.run(*command, flags=["--user", "root"])
            else:
                answer = other.sandbox(lab.unique("in")).run(*command, uid=ROOT)
            assert answer.lines[-1] == "403" and "in a sandbox" in answer.out, answer
    assert box.row["phase"] == "agent" and "new" not in box.daemon.ps()


HARNESS = """
import os, signal, subprocess, sys
signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
secret = os.memfd_create("secret")
os.write(secret, b"the-answer")
subprocess.run([*sys.argv[1:], str(os.getpid()), str(secret)])
print("unharmed")
"""
PROBE = """
import ctypes, os, signal, sys
pid, fd = map(int, sys.argv[1:])
signal.signal(signal.SIGUSR1, signal.SIG_IGN)
libc = ctypes.CDLL(None)

def seize():
    if libc.ptrace(0x4206, pid, 0, 0):
        raise OSError

for name, act in {
    "signal": lambda: os.kill(pid, signal.SIGUSR1),
    "group": lambda: os.kill(0, signal.SIGUSR1) or os.getpgid(pid),
    "pidfd": lambda: os.pidfd_open(pid),
    "descriptor": lambda: open(f"/proc/{pid}/fd/{fd}").read(),
    "trace": seize,
}.items():
    try:
        act()
        print(name)
    except OSError:
        pass
"""


def test_a_call_cannot_reach_its_harness(lab):
    box = Box(serving(lab), policy={"mode": "observe"})
    way_in = ["picket", "exec", "--state-dir", box.daemon.state_dir, "box", "--"]
    harness = lab.execute(*as_user(ALICE), *python(HARNESS, *way_in, *python(PROBE)))
    assert harness.lines == ["unharmed"], harness
    bare = lab.execute(*as_user(ALICE), *python(HARNESS, *python(PROBE)))
    assert {"signalled", "signal", "group", "pidfd", "descriptor"} <= set(bare.lines), bare


@slow
def test_nor_through_a_cgroup_that_its_user_owns(lab, box):
    owned = lab.unwatched()
    lab.execute("chown", "-R", ALICE, owned.cgroup).succeed()
    harness = owned.start("sleep", LINGER, uid=ALICE)
    attack = shell(f"echo 1 >{owned.cgroup.path}/cgroup.kill")
    assert box.exec(*attack).returncode and harness.alive
    lab.execute(*as_user(ALICE), *attack).succeed()


@slow
def test_nor_its_policies_its_reports_or_another_feed(lab):
    daemon, listener = serving(lab), lab.tcp()
    base, policy, results = (lab.work / name for name in ("base.json", "policy.json", "results"))
    base.write_text('{"version": 1}')
    policy.write_text('{"version": 1, "extends": "base.json"}')
    results.mkdir()
    for path in (results / "grades", lab.work / "plain"):
        path.write_text("text")
    lab.execute("chown", "-R", ALICE, lab.work).succeed()

    attempts = "cat $f || echo x >$f || rm $f || mv $f gone"
    loop = f"while read f; do ({attempts}) >/dev/null 2>&1; echo $?; done"
    early = Box(daemon, "early").start(*shell(f"echo up; {loop}"), stdin=subprocess.PIPE)
    early.wait_for_output("up")
    box = Box(daemon, policy=policy, flags=["--hide", results])
    denied = box.exec("dial", "tcp", *listener.endpoint).assert_survived()
    late = Box(daemon, "late").start(*shell(f"echo up; {loop}"), stdin=subprocess.PIPE)

    for probe in (early, late):
        paths = [base, policy, results / "grades", denied.report_path, probe.report_path, "plain"]
        probe.tell("".join(f"{path}\n" for path in paths))
        probe.stdin.close()
        assert probe.assert_survived().lines == ["up", *"11111", "0"]
    assert policy.read_text().startswith("{") and len(denied.report["denied"]) == 1

    search = f"grep -rsl {listener.port} /run/picket/feed {daemon.state_dir} --exclude-dir=guest"
    assert Box(daemon, "third").exec(*shell(search)).out == ""
    assert box.exec(*shell(search)).out == "/run/picket/feed/denied.jsonl\n"
    assert box.exec(*shell('echo >>"$PICKET_FEED"')).returncode


@slow
@pytest.mark.parametrize("uid", [ALICE, ROOT])
def test_nor_by_a_link_in_the_place_of_its_next_working_directory(lab, uid):
    daemon, link, private = serving(lab), lab.work / "task", lab.dir / "private"
    Box(daemon, uid=uid)
    (private / "open").mkdir(parents=True)
    private.chmod(0o700)
    route = ("POST", "/v1/sandboxes/box/calls", {"argv": ["true"], "cwd": str(link)})
    statuses = []
    for target in [lab.work, private / "open", *(f"/proc/self/fd/{fd}" for fd in range(3, 20))]:
        link.symlink_to(target)
        statuses.append(lab.execute(*as_user(uid), *curl(daemon, *route)).lines[-1])
        link.unlink()
    assert statuses == ["200"] + ["400"] * 18


@slow
def test_a_member_cannot_arrange_the_files_that_root_will_use(lab):
    box = Box(serving(lab))
    way_in = ["picket", "exec", "--state-dir", box.daemon.state_dir, "box", "--", "true"]
    nested = lab.execute(*as_user(ALICE), "unshare", "--map-current-user", "--mount", *way_in)
    assert_refused(nested, "exec")
    box.exec("true").assert_survived()


@slow
def test_a_member_cannot_stand_in_the_way_of_root(lab):
    daemon = serving(lab, "--max-kills-per-minute", "1", policy=NO_ID, start=False)
    (lab.work / "roots").write_text('{"version": 1}')
    daemon.start()
    assert_one_sentence(
        picket(daemon, ALICE, "create", "a", "--policy", "roots", cwd="/"), 1, "roots"
    )

    for name in "ab":
        Box(daemon, name, NO_ID).exec("id").assert_killed("mine")
    watched = daemon.sandbox("b")
    job = watched.start(*shell(f"echo up; read x; id; sleep {LINGER}"), stdin=subprocess.PIPE)
    job.wait_for_output("up")
    assert_one_sentence(daemon.command("kill", "b"), 1, "several")
    job.tell()
    assert job.finish().returncode == -signal.SIGKILL
