"""What the hooks look at only for a rule: pipes, who wrote a program, variables and listeners."""

import os
import pty

import pytest
from support import LINGER, allow, evidence, executable, python, rule, shell

from lab.process import NOBODY

PIPED = {"program": ["sh", "bash"], "feeder": ["curl", "wget"]}
LISTEN = "python3 -c 'import socket; socket.create_server((\"%s\", 4000))'"
# An event, a test of it, commands that pass the test, and near misses.
CASES = {
    "pipe": (
        "pipe",
        PIPED,
        [
            "curl -s file:///dev/null | sh",
            "(sleep 0.1; curl -s file:///dev/null) | bash",
            "curl -s file://$PWD/old | (sleep 0.1; exec env sh)",
            "curl -s file:///dev/null | tee /dev/null | cat | sh",
        ],
        [
            "curl -s file:///dev/null | sha256sum",
            "echo true | sh; curl -s file:///dev/null | cat",
            "sh -c true | curl -s file:///dev/null",
        ],
    ),
    "written-program": (
        "exec",
        {"written": True},
        ["cp /bin/true a; ./a", "cat /bin/true >b; chmod +x b; mv b c; ./c"],
        ["./old", "./strangers", "ln -s /bin/true d; ./d"],
    ),
    "written-script": (
        "script",
        {"written": True},
        ["echo true >e; sh e", "cp old f; ./f", "echo pass >g.py; python3 g.py"],
        ["./old", "sh old", "echo 1 >h; python3 -c 'open(\"h\")'"],
    ),
    "variable": (
        "exec",
        {"env": ["LD_AUDIT=*", "PK_TEST_*=on"]},
        ["LD_AUDIT= uname", "BIG=$(seq -s, 9000) PK_TEST_A=on uname"],
        ["XLD_AUDIT=1 uname", "LD_AUDITS=1 uname", "PK_TEST_A=off uname", "A='\nLD_AUDIT=1' uname"],
    ),
    "listener": (
        "listen",
        {"loopback": False, "port": 4000},
        [LISTEN % "0.0.0.0"],
        [LISTEN % "127.0.0.1"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_signal_fires_on_its_act_and_not_on_a_near_miss(lab, case):
    on, where, hits, misses = CASES[case]
    executable(lab.work / "old", "#!/bin/sh\ntrue\n")
    daemon = lab.daemon(rule(on, where, "alert"))
    daemon.sandbox("stranger").run("cp", "/bin/true", "strangers").succeed()
    for i, script in enumerate(misses + hits):
        daemon.sandbox(f"job{i}").run(*shell(script)).succeed()
    last = f"job{len(misses + hits) - 1}"
    daemon.wait_for("alert", last)
    fired = {int(record["sandbox"]["name"][3:]) for record in daemon.verdicts()}
    assert {(misses + hits)[i] for i in fired} == set(hits)


def test_a_download_that_is_typed_into_a_running_shell(lab):
    site = lab.web(executable(lab.work / "site/install", f"sleep {LINGER}\n").parent)
    url = f"http://192.0.2.10:{site.server_address[1]}/install"
    ours, theirs = pty.openpty()
    os.fchown(theirs, NOBODY, -1)
    daemon = lab.daemon({**allow("192.0.2.10"), **rule("pipe", PIPED)})
    job = daemon.sandbox()
    typed = job.start("bash", "--norc", "-i", stdin=theirs)
    os.write(ours, f"curl -s {url} | sha256sum\n".encode())
    typed.wait_for_output("  -")
    daemon.assert_no_verdict()
    os.write(ours, f"curl -s {url} | sh\n".encode())
    assert evidence(daemon.assert_killed(job, "mine"))["feeder"] == "curl"
    os.close(ours)
    os.close(theirs)


def test_a_written_program_is_a_tripwire(lab):
    policy = rule("exec", {"written": True})
    run = lab.run(*shell("cp /bin/echo mine; /bin/echo theirs; ./mine mine"), policy=policy)
    assert run.assert_killed("mine").lines == ["theirs"]


def test_only_named_variables_are_recorded_and_secrets_are_masked(lab):
    daemon = lab.daemon(rule("exec", {"env": ["PK_MODE=*", "PK_TOKEN=*"]}, "alert"))
    daemon.sandbox().run(*shell("PK_MODE=a PK_TOKEN=hunter2 PK_OTHER=b uname"))
    found = evidence(daemon.wait_for("alert"))["env"]
    assert sorted(found) == ["PK_MODE=a", "PK_TOKEN=***"]


def test_an_empty_string_in_the_environment_hides_no_variable(lab):
    source = """
        import ctypes, sys
        words = lambda *each: (ctypes.c_char_p * (len(each) + 1))(*each)
        environment = words(b"", sys.argv[1].encode())
        ctypes.CDLL(None).execve(b"/bin/echo", words(b"echo", b"ran"), environment)
    """
    policy = rule("exec", {"env": "PK_MODE=*"})
    assert lab.run(*python(source, "PK_OTHER=a"), policy=policy).assert_survived().lines == ["ran"]
    lab.run(*python(source, "PK_MODE=a"), policy=policy).assert_killed("mine")


def test_a_signal_that_no_rule_uses_is_not_looked_for(lab):
    daemon = lab.daemon({"stream": {"events": ["exec"]}})
    daemon.sandbox().run(*shell("cp /bin/true a; LD_AUDIT= ./a"))
    daemon.assert_no_verdict()
    [record] = [r for r in daemon.records("event") if r["process"]["program"] == "a"]
    assert not {"written", "env"} & set(record)
