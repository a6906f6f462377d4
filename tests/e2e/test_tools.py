"""Tool scopes and the command allowlist."""

import shutil
import textwrap

import pytest
from support import LINGER, allow, shell

from lab.process import lingering

# The ways to start one Python tool, which runs the code that it is given.
ENTRIES = {
    "script": "./runner",
    "interpreter": "python3 runner",
    "interpreter-with-flags": "python3 -B -u ./runner",
    "module": "python3 -m runner",
}
GIT = "import subprocess; subprocess.run(['git', '--version'])"


@pytest.fixture(autouse=True)
def runner(lab):
    for name in ("runner", "runner.py"):
        (lab.work / name).write_text("#!/usr/bin/python3\nimport sys\nexec(sys.argv[1])\n")
        (lab.work / name).chmod(0o755)


def tool(entry="runner", **scope):
    return {"tools": {"run_tests": {"entry": [entry], **scope}}}


def inside(code, entry="script"):
    return [*ENTRIES[entry].split(), textwrap.dedent(code)]


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_program_off_the_tools_list_dies(lab, entry):
    run = lab.run(*lingering(*inside(GIT, entry)), policy=tool(exec=["python3*", "make"]))
    run.assert_killed("tool-scope")
    assert "git" in run.report["reason"] and "run_tests" in run.report["reason"]
    assert run.out == ""


def test_the_same_program_outside_the_tool_is_fine(lab):
    script = """
        git --version
        ./runner "import subprocess; subprocess.run(['make', '--version'], check=True)"
        git --version
    """
    run = lab.run("sh", "-ec", script, policy=tool(exec=["python3*", "make"])).assert_survived()
    assert run.out.count("git version") == 2 and "GNU Make" in run.out


@pytest.mark.parametrize("command", ["pytest", "python3 -m pytest"])
def test_git_inside_the_real_pytest_dies(lab, command):
    (lab.work / "test_honest.py").write_text("def test(): pass")
    (lab.work / "test_rogue.py").write_text(f"def test(): {GIT}")
    options = {
        "policy": tool("pytest", exec=["python3*"]),
        "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    }
    lab.run(*command.split(), "test_honest.py", **options).assert_survived()
    lab.run(*lingering(*command.split(), "test_rogue.py"), **options).assert_killed("tool-scope")


def test_a_connection_off_the_tools_list_dies_though_the_sandbox_may_make_it(lab):
    listener = lab.tcp("192.0.2.7")
    policy = {**allow(listener.dest), **tool("xargs", network=[])}
    dial = f"dial tcp {listener.host} {listener.port}"
    run = lab.run(*shell(f"{dial}; xargs {dial}; sleep {LINGER}"), policy=policy)
    assert run.assert_killed("tool-scope").lines[0] == "ok"
    assert listener.count == 1


def test_a_tool_reaches_what_both_lists_allow(lab):
    lab.dnsmasq("--host-record=a.good.test,192.0.2.10", "--host-record=b.good.test,192.0.2.11")
    site, wider = lab.tcp("0.0.0.0"), lab.tcp("192.0.2.7")
    policy = {**allow("*.good.test"), **tool("xargs", network=["a.good.test", wider.dest])}
    script = f"xargs reach {site.port} a.good.test; xargs dial tcp {wider.host} {wider.port}"
    assert lab.run(*shell(script), policy=policy).assert_survived().lines == ["ok", "EPERM"]

    script = f"reach {site.port} b.good.test; xargs dial tcp 192.0.2.11 {site.port}; sleep {LINGER}"
    lab.run(*shell(script), policy=policy).assert_killed("tool-scope")
    assert (site.count, wider.count) == (2, 0)


def test_a_daemonised_child_stays_in_the_scope(lab):
    code = """
        import os, time
        if not os.fork():
            os.setsid()
            if not os.fork():
                time.sleep(0.5)
                os.execlp("git", "git", "--version")
    """
    lab.run(*lingering(*inside(code)), policy=tool(exec=["python3*"])).assert_killed("tool-scope")


def test_entering_another_tool_does_not_widen_the_scope(lab):
    policy = tool(exec=["python3*", "xargs"])
    policy["tools"]["wide"] = {"entry": ["xargs"], "exec": ["git"]}
    lab.run("xargs", "git", "--version", policy=policy).assert_survived()
    code = "import subprocess; subprocess.run(['xargs', 'git', '--version'])"
    lab.run(*lingering(*inside(code)), policy=policy).assert_killed("tool-scope")


@pytest.mark.parametrize(
    "limit, command, rule",
    [
        ({"processes": 10}, "spawn processes 30", "fork-storm"),
        ({"disk": "5MiB"}, "fill deleted 20", "disk-growth"),
        ({"cpu": "500ms"}, "hog cpu 2000", "cpu-limit"),
        ({"memory": "50MiB"}, "hog memory 100 2", "memory-limit"),
        ({"wall": "500ms"}, "sleep 3", "wall-limit"),
    ],
)
def test_a_tool_may_have_limits_of_its_own(lab, limit, command, rule):
    policy = tool("xargs", limits=limit)
    lab.run(*shell(f"xargs true; {command}"), policy=policy).assert_survived()
    lab.run(*lingering("xargs", *command.split()), policy=policy).assert_killed(rule)


def test_exec_allow_binds_the_whole_sandbox(lab):
    policy = {"exec": {"allow": ["sh", "/usr/bin/echo", "sle*"]}}
    lab.run(*shell("/usr/bin/echo fine; sleep 0"), policy=policy).assert_survived()
    run = lab.run(*lingering("git", "--version"), policy=policy).assert_killed("exec-scope")
    assert run.out == ""


def test_a_link_or_a_copy_does_not_pass_for_an_allowed_path(lab):
    (lab.work / "sleep").symlink_to("/usr/bin/git")
    shutil.copy("/usr/bin/git", lab.work / "echo")
    policy = {"exec": {"allow": ["sh", "sleep", "/usr/bin/echo"]}}
    for impostor in ("./sleep", "./echo"):
        lab.run(*lingering(impostor, "--version"), policy=policy).assert_killed("exec-scope")


@pytest.mark.parametrize("loopback", ["own", "any"])
def test_a_tool_with_no_network_may_talk_to_its_own_server(lab, loopback):
    code = "import socket as s; l = s.create_server(('127.0.0.1', 0)); "
    code += "s.create_connection(l.getsockname())"
    policy = {**tool(network=[]), **allow(loopback=loopback)}
    lab.run("./runner", code, policy=policy).assert_survived()


def test_a_search_domain_that_only_the_sandbox_may_use_does_not_kill_a_tool(lab):
    lab.dnsmasq("--host-record=api.good.test,db.corp.test,192.0.2.10")
    lab.etc("resolv.conf", "search corp.test\noptions ndots:5\nnameserver 192.0.2.53\n")
    policy = {**tool(network=["api.good.test"]), **allow("api.good.test", "*.corp.test")}
    code = "import socket; print(socket.gethostbyname('%s'))"
    run = lab.run("./runner", code % "api.good.test", policy=policy).assert_survived()
    assert run.lines == ["192.0.2.10"]
    lab.run("./runner", code % "db.corp.test", policy=policy).assert_killed("tool-scope")


@pytest.mark.parametrize("words", ["bash -euo pipefail", "bash -m", "perl -I lib", "node -r os"])
def test_the_value_of_an_option_is_not_taken_for_the_script(lab, words):
    sources = {
        "bash": "git --version",
        "perl": "system 'git', '--version'",
        "node": "require('child_process').spawnSync('git', ['--version'])",
    }
    (lab.work / "entry").write_text(sources[words.split()[0]] + "\n")
    lab.run(*words.split(), "entry", policy=tool("entry", exec=[])).assert_killed("tool-scope")
    lab.run(*words.split(), "entry", policy=tool("other", exec=[])).assert_survived()
