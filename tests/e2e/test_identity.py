"""Which program did it: the rule unexpected-network, and the disguises that must not work."""

import os
import shutil

import pytest
from support import LINGER, allow, phoning, python, rule

from lab.isolation import BIN
from lab.process import lingering

GREP = ["grep", "-c", "root", "/etc/passwd"]
NO_DIAL = rule("connect", {"program": "dial"})


def test_grep_that_connects_dies(lab):
    listener = lab.tcp()
    run = lab.run(*lingering(*phoning(listener, *GREP))).assert_killed("unexpected-network")
    assert "grep" in run.report["reason"]
    assert listener.count == 0


@pytest.mark.parametrize("program", ["grep", "sed", "cat"])
@pytest.mark.parametrize("fate", ["allowed", "refused", "datagram"])
def test_it_dies_whatever_becomes_of_the_attempt(lab, program, fate):
    listener = lab.udp() if fate == "datagram" else lab.tcp()
    command = phoning(listener, program, "--version", udp=fate == "datagram")
    if fate == "refused":
        command[command.index(f"PHONE_PORT={listener.port}")] = "PHONE_PORT=9"
    run = lab.run(*lingering(*command), policy=allow("127.0.0.9"))
    run.assert_killed("unexpected-network")


def test_an_offender_that_exits_at_once_is_still_reported(lab):
    lab.run(*phoning(lab.tcp(), *GREP)).assert_killed("unexpected-network")


def test_the_same_library_in_a_network_program_is_fine(lab):
    listener = lab.tcp()
    lab.run(*phoning(listener, "curl", "--version"), policy=allow(listener.dest)).assert_survived()
    assert listener.count == 1


def test_quiet_programs_may_do_their_work(lab):
    script = (
        "grep root /etc/passwd | sed s/root/x/ | cat; ls -l /; id; tar cf /dev/null -C /etc passwd"
    )
    assert lab.run("sh", "-ec", script).assert_survived().report["denied"] == []


def test_a_symlink_does_not_rename_a_program(lab):
    (lab.work / "curl").symlink_to("/usr/bin/grep")
    run = lab.run(*lingering(*phoning(lab.tcp(), "./curl", "--version")))
    run.assert_killed("unexpected-network")


def test_a_symlink_or_a_thread_name_does_not_make_a_program_grep(lab):
    listener = lab.tcp()
    (lab.work / "grep").symlink_to(BIN / "dial")
    run = lab.run("./grep", "-n", "grep", "tcp", *listener.endpoint, policy=allow(listener.dest))
    assert run.assert_survived().lines == ["ok"]


@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param(["dial", "-n", "curl"], id="renamed-thread"),
        pytest.param(["dial", "-l"], id="leader-exited"),
        pytest.param(["bash", "-c", 'exec -a curl dial "$@"', "-"], id="false-argv0"),
        pytest.param(["sh", "-c", f'cd {BIN} && ../bin/./dial "$@"', "-"], id="relative-path"),
        pytest.param(
            python(f"import os, sys; os.execve(os.open('{BIN}/dial', 0), sys.argv, {{}})"),
            id="by-descriptor",
        ),
    ],
)
def test_a_rule_knows_the_program_by_its_file(lab, disguise):
    run = lab.run(*lingering(*disguise, "tcp", "192.0.2.7", 443), policy=NO_DIAL)
    run.assert_killed("mine")


def test_a_very_long_path_keeps_its_name_and_is_flagged(lab):
    script = f"""
        import os, shutil
        for _ in range(40):
            os.mkdir("d" * 200)
            os.chdir("d" * 200)
        shutil.copy("{BIN}/dial", "dial")
        os.execv("./dial", ["x", "-w", "{LINGER}", "tcp", "192.0.2.7", "443"])
    """
    flag = rule("exec", {"program": "dial", "truncated": True}, "alert", "long")
    run = lab.run(*python(script), policy={"rules": NO_DIAL["rules"] + flag["rules"]})
    assert "long" in run.assert_killed("mine").alerts


def test_a_program_in_a_memfd_is_flagged(lab):
    script = """
        import os
        fd = os.memfd_create("true")
        os.write(fd, open("/usr/bin/sleep", "rb").read())
        os.execve(fd, ["sleep", "%d"], {})
    """
    policy = rule("exec", {"memfd": True})
    lab.run(*python(script % LINGER), policy=policy).assert_killed("mine")
    lab.run("sleep", 0, policy=policy).assert_survived()


def test_busybox_counts_as_its_applet(lab):
    daemon = lab.daemon(rule("exec", {"program": "grep"}, "alert"))
    web = lab.web(lab.work)
    daemon.sandbox("wget").run("busybox", "wget", "-qO-", f"http://{web.host}:{web.port}/")
    daemon.sandbox("grep").run("busybox", *GREP).succeed()
    os.symlink(shutil.which("busybox"), lab.work / "grep")
    daemon.sandbox("link").run("./grep", *GREP[1:]).succeed()

    process = daemon.wait_for("alert", "grep", rule="mine")["process"]
    assert process["exe"].endswith("/busybox") and process["argv"][:2] == ["busybox", "grep"]
    daemon.wait_for("alert", "link", rule="mine")
    assert daemon.verdicts("wget") == []


def test_rules_still_fire_when_the_process_table_is_full(lab):
    daemon = lab.daemon(flags=["--max-processes", 16])
    listener = lab.tcp()
    daemon.sandbox("crowd").start("spawn", "processes", 64, LINGER * 4).wait_for_output("." * 64)
    quiet, loud = daemon.sandbox("quiet"), daemon.sandbox("loud")
    quiet.start(*lingering(*phoning(listener, *GREP)))
    loud.start("dial", "-w", LINGER, "tcp", *listener.endpoint, 20)
    daemon.assert_killed(quiet, "unexpected-network")
    daemon.assert_killed(loud, "denied-connection-burst")
    assert listener.count == 0
