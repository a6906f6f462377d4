"""Tracing and nested sandboxes, which cannot lead out. What could is tried only in a guest."""

import pytest
from support import AS_ROOT, LINGER, call, guest_only, nested, python, rule, shell

from lab.process import NOBODY

CONFINED = ["confined-syscall"]
TOOLS = {
    "gdb": ["gdb", "-nx", "-batch", "-ex", "run", "--args", "/bin/echo", "ran"],
    "strace": ["strace", "-f", "-o", "/dev/null", *shell("/bin/echo ran | cat")],
    "bwrap": nested("echo", "ran"),
    "bwrap in bwrap": nested(*nested("echo", "ran")),
    "unshare": ["unshare", "-Urmnpf", *shell("mount -t tmpfs x /mnt && chroot / echo ran")],
}


def ten_times(argv):
    return [*shell('for i in $(seq 10); do "$@" || exit; done'), "sh", *argv]


@pytest.mark.parametrize("tool", TOOLS)
def test_default_alerts_once_and_scores_nothing(lab, tool):
    command = TOOLS[tool] if tool == "gdb" else ten_times(TOOLS[tool])
    run = lab.run(*command).assert_survived(alerts=CONFINED)
    assert "ran" in run.lines and run.alerts == CONFINED


@pytest.mark.parametrize("policy", ["agent", "eval"])
def test_the_policies_that_are_meant_for_them_say_nothing(lab, policy):
    assert "ran" in lab.run(*nested(*TOOLS["strace"]), policy=policy).assert_survived().lines


def test_ten_runs_under_a_sanitizer_finish(lab):
    (lab.work / "main.c").write_text("int main(void) { return 0; }")
    lab.execute("cc", "-fsanitize=address", "-o", "main", "main.c").succeed()
    assert lab.run(*ten_times(["./main"]), policy="build").assert_survived(0, CONFINED).alerts


@pytest.mark.parametrize("tool", ["strace", "bwrap"])
def test_strict_still_kills(lab, tool):
    assert "ran" not in lab.run(*TOOLS[tool], policy="strict").assert_killed("escape-syscall").out


def test_a_tripwire_can_tell_confined_calls_from_the_rest(lab):
    policy = {"rules": [{"id": "escape-syscall", "action": "kill"}]}
    lab.run(*TOOLS["unshare"], policy=policy).assert_survived(alerts=CONFINED)
    lab.run(*TOOLS["unshare"], policy=rule("syscall", {"confined": True})).assert_killed("mine")


def test_an_alert_says_what_was_made(lab):
    [alert] = lab.run("unshare", "-Un", "true").assert_survived(alerts=CONFINED).report["alerts"]
    assert alert["reason"].startswith("unshare made new user and network namespaces by unshare")


def test_a_refused_call_counts_even_in_a_namespace_of_its_own(lab):
    refused = call("mount", "none", "/mnt", "tmpfs", options=["-s", "-n", 5, "-w", LINGER])
    reason = lab.run("unshare", "-Urm", *refused).assert_killed("score").report["reason"]
    assert reason.endswith('; 100 from escape-syscall; the shipped policy "agent" would fit')
    refused[refused.index(LINGER)] = 0
    lab.run("unshare", "-Urm", *refused, policy="agent").assert_survived(alerts=["escape-refused"])


def test_only_a_nested_sandbox_may_ask_for_namespaces_in_vain(lab):
    ask = call("unshare", 0x20000)  # CLONE_NEWNS
    assert lab.run("unshare", "-U", *ask).assert_survived(alerts=CONFINED).lines == ["EPERM"]
    assert lab.run(*ask).assert_survived(alerts=["escape-syscall"]).lines == ["EPERM"]


# With no buffers it copies nothing, so it can take nothing from the other process.
PEEK = " ".join(map(str, call("process_vm_readv")))


@pytest.mark.parametrize("tracer, alert", [("", "confined-syscall"), ("nice", "escape-syscall")])
def test_a_tool_may_not_trace_a_process_that_is_outside_it(lab, tracer, alert):
    policy = {"tools": {"offline": {"entry": ["nice"], "network": []}}}
    run = lab.run(*shell(f"sleep {LINGER} & {tracer} {PEEK} $!"), policy=policy)
    assert run.assert_survived(alerts=[alert]).lines == ["ok"]


@guest_only
def test_tracing_an_outsider_counts(lab):
    outsider = lab.start("sleep", LINGER, uid=NOBODY)
    lab.run(*PEEK.split(), outsider.pid).assert_survived(alerts=["escape-syscall"])


@guest_only
def test_the_hosts_privileges_confine_nothing(lab):
    lab.run("unshare", "-U", "true", flags=AS_ROOT).assert_survived(alerts=["escape-syscall"])
    lab.run(*TOOLS["strace"], flags=AS_ROOT).assert_killed("score")


@guest_only
def test_an_outsiders_namespace_is_not_its_own(lab):
    outsider = lab.start("unshare", "-Urm", *shell(f"echo up; sleep {LINGER}"), uid=NOBODY)
    outsider.wait_for_output("up")
    enter = ["nsenter", "--preserve-credentials", "-U", "-m", "-t", outsider.pid]
    mounts = shell(f"for i in 1 2 3 4; do mount -t tmpfs x /mnt; done; sleep {LINGER}")
    assert "confined-syscall" not in lab.run(*enter, *mounts).assert_killed("score").alerts


@pytest.mark.parametrize("command", ["ss -ltnp", "find / -maxdepth 5 -path /sys -prune -o -type d"])
def test_strict_lets_a_job_look_around(lab, command):
    lab.start("spawn", "processes", 200, LINGER).wait_for_output("." * 200)
    run = lab.run(*shell(f"{command} >/dev/null 2>&1; true"), policy="strict").finish()
    assert run.report["outcome"] == "exited" and set(run.alerts) <= {"event-loss"}, run


def test_a_program_that_execs_as_it_joins_is_named_for_itself(lab):
    daemon = lab.daemon()
    source = "import ctypes; ctypes.CDLL(None).chroot(b'/')"
    for n in range(10):
        daemon.sandbox(f"job-{n}").run(*python(source))
    for n in range(10):
        alert = daemon.wait_for("alert", f"job-{n}")
        assert alert["reason"].startswith("python3") and "python3" in alert["process"]["exe"]
