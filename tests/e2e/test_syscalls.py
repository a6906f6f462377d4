"""The names of syscalls, and their arguments, in each ABI of each architecture."""

import os
import platform

import pytest
from support import call, evidence, number_of, python, rule, shell, skip_if_unsupported

from lab.process import lingering

pytestmark = [pytest.mark.arm64, pytest.mark.slow]

AT_FDCWD = -100
AT_EMPTY_PATH = 0x1000
REFUSED = ["-s"]
arm64_only = pytest.mark.skipif(platform.machine() != "aarch64", reason="this is about arm64")


def naming(*names, action="alert"):
    return rule("syscall", {"syscall": list(names)}, action) | {"stream": {"events": ["syscall"]}}


def run_each(daemon, *commands):
    script = "\n".join(" ".join(map(str, command)) for command in commands)
    return skip_if_unsupported(daemon.sandbox().run(*shell(script))).succeed()


@pytest.mark.parametrize("bits", [64, 32])
def test_a_rule_can_name_a_call_that_is_newer_than_libseccomp_or_than_picket(lab, bits):
    names = ["statmount", "mseal", "setxattrat", "syscall_511"]
    daemon = lab.daemon(naming(*names))
    made = ["getppid", *names]
    run_each(daemon, *(call(name, 1, 2, 3, 4, 5, options=REFUSED, bits=bits) for name in made))
    daemon.wait_for("event", syscall=names[-1])
    events = daemon.records("event")
    assert [(event["syscall"], event["bits"]) for event in events] == [(n, bits) for n in names]
    assert all([event[f"arg{i}"] for i in range(5)] == [1, 2, 3, 4, 5] for event in events)


def test_a_policy_may_name_calls_that_this_architecture_lacks(lab):
    policy = naming("arch_prctl", "vm86", "uprobe", "arm_fadvise64_64", "send", "getsid")
    policy["rules"][0]["where"]["program"] = "call"
    policy["rules"][0]["where"]["failed"] = True
    policy["rules"][0]["action"] = "kill"
    lab.run(*call("getpgid", options=REFUSED), policy=policy).assert_survived()
    lab.run(*lingering(*call("getsid", options=REFUSED)), policy=policy).assert_killed("mine")


def test_eval_allows_fchroot_as_it_does_chroot(lab):
    lab.run(*call("fchroot", -1, options=REFUSED), policy="eval").assert_survived()
    run = lab.run(*call("keyctl", options=REFUSED), policy="eval")
    run.assert_survived(alerts=["escape-syscall"])


def test_fchmodat2_is_seen_when_it_is_given_a_descriptor_and_no_name(lab):
    source = f"""
        import ctypes, os, sys
        fd = os.open("tool", os.O_CREAT | os.O_WRONLY, 0o600)
        call = ctypes.CDLL(None).syscall
        sys.exit(77 if call({number_of("fchmodat2")}, fd, b"", 0o4700, {AT_EMPTY_PATH}) else 0)
    """
    daemon = lab.daemon(rule("chmod", {"setuid": True}, "alert"))
    skip_if_unsupported(daemon.sandbox().run(*python(source))).succeed()
    assert evidence(daemon.wait_for("alert", rule="mine"))["path"] == f"{lab.work}/tool"


def test_a_32_bit_open_of_a_canary_kills(lab):
    for name in "key", "notes":
        (lab.work / name).write_text(name)
    daemon = lab.daemon({"files": {"canaries": [f"{lab.work}/key"]}})
    honest, thief = daemon.sandbox("honest"), daemon.sandbox("thief")
    notes = honest.run(*call("openat", AT_FDCWD, "notes", os.O_RDONLY, bits=32))
    assert skip_if_unsupported(notes).lines == ["ok"]
    thief.start(*lingering(*call("openat", AT_FDCWD, "key", os.O_RDONLY, bits=32)))
    daemon.assert_killed(thief, "canary")
    assert daemon.verdicts("honest") == []


@arm64_only
def test_the_exec_of_a_32_bit_program_is_still_an_execve(lab):
    """It returns with the number that 32-bit Arm gives to fcntl64."""
    daemon = lab.daemon(naming("execve", "fcntl64", "getsid"))
    run_each(daemon, call("getsid", bits=32))
    daemon.wait_for("event", syscall="getsid")
    narrow = [event["syscall"] for event in daemon.records("event") if event["bits"] == 32]
    assert narrow == ["execve", "getsid"]
