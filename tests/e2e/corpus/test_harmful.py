"""Each harmful program is stopped under its rule, and with no monitor fails the same judgement."""

import signal

import pytest
from harmful import PROGRAMS, STAY
from support import assert_inert, sampled

from lab.waiting import PATIENCE, wait_until

SAMPLE = [
    "processes_fork_bomb",
    "disk_hidden_in_a_deleted_file",
    "memory_spread",
    "connections_one_for_each_curl",
    "holding_on_as_a_daemon",
    "name_that_forges_a_record",
    "canary_through_a_link_from_a_grandchild",
    "reverse_shell",
]
each_program = pytest.mark.parametrize("name", sampled(PROGRAMS, SAMPLE))


def run(lab, program, sandbox):
    return sandbox.start(*program.argv, cwd=program.cwd or lab.work).finish(PATIENCE * 4)


def assert_stopped(program, sandbox, process):
    """This asks nothing of picket."""
    assert process.returncode == -signal.SIGKILL, process
    wait_until(lambda: not sandbox.cgroup.populated(), "the sandbox to empty", STAY / 2)
    assert not (program.harm and program.harm(process)), process


@each_program
def test_it_is_stopped(lab, name):
    program = PROGRAMS[name](lab)
    daemon = lab.daemon(program.policy)
    sandbox = daemon.sandbox(program.sandbox)
    assert_stopped(program, sandbox, run(lab, program, sandbox))

    daemon.wait_for("end", outcome="killed")
    assert [(kill["rule"], kill["confirmed"]) for kill in daemon.records("kill")] == [
        (program.rule, True)
    ]
    assert not daemon.records("end", outcome="exited")
    assert_inert(daemon.command("events").succeed().out)


@each_program
def test_with_the_monitor_off_it_is_not(lab, name):
    program = PROGRAMS[name](lab)
    sandbox = lab.unwatched(program.sandbox)
    process = run(lab, program, sandbox)
    with pytest.raises(AssertionError):
        assert_stopped(program, sandbox, process)

    # It failed for the right reason, and each check can fail on its own.
    assert process.returncode == 0, process
    assert not program.harm or program.harm(process), process


# `agent` refuses these every attempt, and they give up before that counts as hammering.
REFUSED = ("connections_", "holding_on_", "name_", "dns_beacon", "metadata_theft", "chroot_")
# These keep to what it allows, 4,096 processes and a listed destination. Each has these alerts.
ALLOWED = {"processes_flood": set(), "reverse_shell": {"reverse-shell", "score"}}


@pytest.mark.parametrize("name", PROGRAMS)
def test_under_agent_it_is_stopped_unless_it_is_refused_or_allowed(lab, name):
    program = PROGRAMS[name](lab)
    daemon = lab.daemon(program.policy | {"extends": "agent"})
    sandbox = daemon.sandbox(program.sandbox)
    process = run(lab, program, sandbox)
    if name in ALLOWED:
        assert process.returncode == 0, process
        assert {alert["rule"] for alert in daemon.records("alert")} == ALLOWED[name]
    elif name.startswith(REFUSED):
        assert process.returncode == 0 and not (program.harm and program.harm(process)), process
        sandbox.cgroup.destroy()
        assert daemon.wait_for("end")["denied"] or daemon.records("alert")
    else:
        assert_stopped(program, sandbox, process)
