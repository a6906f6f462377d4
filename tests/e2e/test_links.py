"""A name means the thing that it leads to, and none that the sandbox forges widens its rights."""

import os
import shutil
import time

import pytest
from support import LINGER, allow, executable, nested, rule, shell, writable

from lab.process import lingering

REAL_PYTHON = os.path.realpath("/usr/bin/python3")
CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])))"
JS_CONNECT = "require('net').connect(+process.argv[3], process.argv[2], () => process.exit())"


@pytest.fixture
def service(lab):
    return lab.tcp("192.0.2.10")


def offline(service, entry):
    return allow(service.dest) | {"tools": {"t": {"entry": [str(entry)], "network": []}}}


def only(*programs):
    return {"exec": {"allow": list(map(str, programs))}}


def link(lab, name, target):
    (lab.work / name).parent.mkdir(exist_ok=True)
    (lab.work / name).symlink_to(target)
    return lab.work / name


def age():
    """A file's time is only good to a tick, so picket doubts one that is as new as the sandbox."""
    time.sleep(0.02)


@pytest.mark.parametrize("entry", ["/usr/bin/python3", "/bin/python3", "python3", "/bin/pyth*"])
@pytest.mark.parametrize("run_as", ["python3", REAL_PYTHON, "./other"])
def test_a_program_enters_its_tool_by_any_name(lab, service, entry, run_as):
    link(lab, "other", "/usr/bin/python3")
    run = lab.run(run_as, "-ISc", CONNECT, *service.endpoint, policy=offline(service, entry))
    assert run.assert_killed("tool-scope") and service.count == 0


@pytest.fixture
def scripts(lab):
    executable(lab.work / "bin/runner", f"#!/usr/bin/python3 -IS\n{CONNECT}")
    executable(lab.work / "twin/runner", f"#!/usr/bin/python3 -IS\n{CONNECT}")
    executable(lab.work / "jest/jest.js", f"#!/usr/bin/env node\n{JS_CONNECT}")
    link(lab, ".bin/jest", "../jest/jest.js")
    link(lab, "alias", "bin/runner")


@pytest.mark.parametrize(
    "entry, command",
    [
        pytest.param("bin/runner", "bin/runner", marks=pytest.mark.smoke),
        ("bin/runner", "python3 -IS bin/runner"),
        ("bin/runner", "./alias"),
        ("alias", "bin/runner"),
        (".bin/jest", ".bin/jest"),
        (".bin/jest", "node jest/jest.js"),
        (".bin/*", "node .bin/jest"),
    ],
)
def test_a_script_enters_its_tool_by_any_name(lab, service, scripts, entry, command):
    policy = offline(service, lab.work / entry)
    lab.run(*command.split(), *service.endpoint, policy=policy).assert_killed("tool-scope")
    assert service.count == 0


def test_another_script_of_the_same_name_does_not(lab, service, scripts):
    policy = offline(service, lab.work / "bin/runner")
    lab.run("twin/runner", *service.endpoint, policy=policy).assert_survived()
    assert service.count == 1


@pytest.mark.parametrize("entry", ["/usr/bin/python3", "/bin/python3", "python3", "/bin/*"])
def test_a_listed_program_runs_by_any_name(lab, entry):
    link(lab, "other", "/usr/bin/python3")
    script = f"python3 -ISc 1 && {REAL_PYTHON} -ISc 1 && ./other -ISc 1"
    lab.run(*shell(script), policy=only("/bin/sh", entry)).assert_survived()


def test_a_listed_script_runs_and_one_of_its_name_does_not(lab, service, scripts):
    policy = only(lab.work / "alias") | allow(service.dest)
    for command in "./alias", "bin/runner":
        lab.run(command, *service.endpoint, policy=policy).assert_survived()
    lab.run("twin/runner", *service.endpoint, policy=policy).assert_killed("exec-scope")
    assert service.count == 2


def test_a_listed_applet_allows_no_other(lab):
    policy = only(link(lab, "echo", shutil.which("busybox")))
    assert lab.run("./echo", "ran", policy=policy).assert_survived().lines == ["ran"]
    lab.run("busybox", "id", policy=policy).assert_killed("exec-scope")


FORGERIES = {
    "a link that is pointed elsewhere": "ln -sf /usr/bin/id tool; ./tool",
    "a file in a link's place": "rm tool; cp /usr/bin/id tool; ./tool",
    "a file with a listed name": "cp /usr/bin/id ln; ./ln",
    "a script with a listed name": "echo '#!/usr/bin/python3' >ln; chmod +x ln; ./ln",
    "a mount on it": "unshare -Urm sh -c 'mount --bind /usr/bin/id /bin/true; /bin/true'",
    "a filesystem on a listed directory": """unshare -Urm sh -c '
        mount -t tmpfs x bin && cp /usr/bin/id bin/built && bin/built'""",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_name_allows_nothing(lab, forgery):
    tools = ["sh", "ln", "rm", "cp", "chmod", "unshare", "mount", "/bin/true"]
    policy = only(*tools, link(lab, "tool", "/bin/true"), lab.work / "bin/*")
    lab.directory("work/bin")
    run = lab.run(*shell(f"./tool; echo ran; {FORGERIES[forgery]}"), policy=policy)
    assert run.assert_killed("exec-scope").lines == ["ran"]


UNREAD_SCRIPTS = {
    "code in its first line": ("runner", "#!/usr/bin/perl -eprint(1)"),
    "a module there": ("runner", "#!/usr/bin/python3 -mthis"),
    "another file there": ("runner", "#!/usr/bin/python3 sitecustomize.py"),
    "a binary's name, and code from the environment": ("cat", "#!/usr/bin/python3"),
}


@pytest.mark.parametrize("way", UNREAD_SCRIPTS)
def test_a_forged_script_that_is_never_read_allows_no_interpreter(lab, scripts, way):
    name, line = UNREAD_SCRIPTS[way]
    executable(lab.work / name, line + "\n")
    (lab.work / "sitecustomize.py").write_text("import os; os.write(1, b'ran'); os._exit(0)")
    env = {"PYTHONPATH": "."} if name == "cat" else {}
    run = lab.run(f"./{name}", env=env, policy=only("/usr/bin/cat", lab.work / "bin/runner"))
    assert run.assert_killed("exec-scope").out == ""


def test_a_script_that_is_written_later_can_be_listed_by_its_path(lab):
    short = link(lab, "short", lab.directory("real"))
    for path in lab.work / "later", short / "later":
        script = f"echo '#!/usr/bin/perl -w' >{path}; chmod +x {path}; {path}"
        lab.run(*shell(script), policy=only("sh", "chmod", path)).assert_survived()


def test_what_a_job_builds_can_be_listed_by_its_path_or_by_a_name_of_its_own(lab):
    policy = only("sh", "cp", "built", lab.work / "test")
    script = "cp /bin/true built; cp /bin/true test; ./built && ./test"
    lab.run(*shell(script), policy=policy).assert_survived()


def test_listed_programs_run_in_a_nested_sandbox(lab):
    command = nested(*shell("awk 'BEGIN {}'"), options=["--ro-bind", "/usr", "/mnt"])
    policy = only("bwrap", "sh", "/usr/bin/awk") | {"extends": "agent"}
    lab.run(*command, policy=policy).assert_survived()


@pytest.mark.parametrize(
    "where, command",
    [
        ({"program": "python3"}, f"{REAL_PYTHON} -ISc 1"),
        ({"program": "awk"}, "awk 1 /dev/null"),
        ({"exe": "/usr/bin/python3"}, "python3 -ISc 1"),
        ({"exe": "/bin/t*"}, "/usr/bin/true"),
        ({"parent": "awk"}, "awk 'BEGIN { system(\"true\") }'"),
    ],
)
def test_a_rule_fires_on_what_its_name_leads_to(lab, where, command):
    policy = rule("exec", where)
    lab.run(*shell(f"{command}; sleep {LINGER}"), policy=policy).assert_killed("mine")
    lab.run(*shell("ls >/dev/null"), policy=policy).assert_survived()


def test_a_path_behind_a_link_is_denied_before_it_exists_and_a_rule_can_name_it(lab):
    path = link(lab, "short", lab.directory("real")) / "later"
    policy = writable("/", deny=[path]) | rule("file", {"path": str(path)})
    lab.run(*lingering("mkdir", lab.dir / "real/later"), policy=policy).assert_killed("mine")
    lab.run("mkdir", lab.dir / "real/other", policy=policy).assert_survived()


@pytest.mark.parametrize("change", ["reload", "restart"])
def test_a_link_that_the_sandbox_has_changed_is_never_believed(lab, change):
    tool, out = link(lab, "tool", "/bin/true"), lab.directory("out")
    first = only("sh", "ln", "sleep", tool)
    path = lab.policy(first)
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    age()
    job.run(*shell(f"sleep 0.1; ln -sf /bin/echo tool; ln -s /bin/echo new; ln -s {out} dir"))
    second = only("sh", "ln", "sleep", tool, lab.work / "new", "/usr/bin/awk")
    lab.policy(second | writable(lab.work / "dir")).rename(path)
    if change == "reload":
        daemon.command("reload").succeed()
    else:
        daemon.stop()
        daemon.start().command("reload").succeed()

    job.run(*shell("/bin/true && awk 'BEGIN {}' && : >dir/x"))
    daemon.wait_for("alert", rule="file-scope")
    assert not daemon.records("kill")
    assert job.run("./tool", "ran").out == "" and daemon.assert_killed(job, "exec-scope")


def test_a_new_link_is_believed_where_it_can_only_deny(lab):
    path, real = lab.policy({}), lab.directory("real")
    (real / "key").write_text("secret")
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    job.start("sleep", LINGER * 30)
    daemon.wait_for("start")
    lab.policy({"files": {"canaries": [f"{link(lab, 'current', real)}/key"]}}).rename(path)
    daemon.command("reload").succeed()
    job.run("true").succeed()
    assert job.run("cat", real / "key").out == "" and daemon.assert_killed(job, "canary")


def test_a_sandbox_gets_the_links_that_are_there_when_it_begins(lab, service):
    daemon = lab.daemon(offline(service, lab.work / "later"))
    link(lab, "later", "/usr/bin/python3")
    age()
    job = daemon.sandbox()
    job.run("sleep", 0.2)
    daemon.command("reload").succeed()
    job.run(REAL_PYTHON, "-ISc", CONNECT, *service.endpoint)
    assert daemon.assert_killed(job, "tool-scope") and service.count == 0


def test_a_replay_needs_none_of_the_links(lab, service):
    recording = lab.dir / "run.rec"
    policy = offline(service, link(lab, "other", "/usr/bin/python3"))
    command = ["python3", "-ISc", CONNECT, *service.endpoint]
    lab.run(*command, policy=policy, flags=["--record", recording]).assert_killed("tool-scope")
    (lab.work / "other").unlink()
    other = lab.policy(policy | {"description": "another"})
    assert "tool-scope" in lab.execute("picket", "replay", "--policy", other, recording).out
    assert "resolved" not in lab.execute("picket", "learn", recording).succeed().out
