"""Escape calls. Outside a guest each is made under a seccomp filter, so that none can succeed."""

import signal

import pytest
from support import (
    AS_ROOT,
    BASE_TIER,
    LINGER,
    call,
    evidence,
    guest_only,
    number_of,
    python,
    rule,
    shell,
    skip_if_unsupported,
)

from lab.process import lingering
from lab.waiting import wait_until

CLONE_NEWUSER = 0x10000000
CLONE_FS = 0x200
PTRACE_ATTACH = 16
AT_FDCWD = -100
REFUSED = ["-s"]

ESCAPES = {
    **dict.fromkeys(
        "fsopen fsconfig fsmount fspick open_tree move_mount mount_setattr umount2 pivot_root "
        "chroot fchroot open_tree_attr setns process_vm_readv process_vm_writev pidfd_getfd bpf "
        "perf_event_open init_module finit_module delete_module kexec_load open_by_handle_at "
        "keyctl add_key request_key userfaultfd".split(),
        [],
    ),
    "mount": ["none", "/mnt", "tmpfs"],
    "unshare": [CLONE_NEWUSER],
    "clone": [CLONE_NEWUSER | signal.SIGCHLD],
    "clone3": [f"={CLONE_NEWUSER}", 88],
    "ptrace": [PTRACE_ATTACH, 0],
    "mknod": ["disk", 0o060600, 0x800],
    "mknodat": [AT_FDCWD, "memory", 0o020600, 0x101],
}
# Every occurrence as an alert of its own, with no score to end the job early.
EACH = {
    "rules": [{"id": "escape-syscall", "score": None}],
    "stream": {"events": ["syscall"]},
}


def script(commands):
    return shell("\n".join(" ".join(map(str, command)) for command in commands))


@pytest.mark.arm64
@pytest.mark.parametrize("bits", [64, 32])
def test_every_refused_escape_call_is_seen(lab, bits):
    daemon = lab.daemon(EACH)
    names = [name for name in ESCAPES if name != "mknod" or number_of(name, bits)]
    calls = [call(name, *ESCAPES[name], options=REFUSED, bits=bits) for name in names]
    skip_if_unsupported(daemon.sandbox().run(*script(calls))).succeed()
    wait_until(lambda: len(daemon.records("event")) >= len(names), "every call")
    events = daemon.records("event")
    assert [event["syscall"] for event in events] == names
    assert all(e["escape"] and e["failed"] and e["bits"] == bits for e in events)


@pytest.mark.arm64
def test_an_alert_has_the_arguments_and_the_result(lab):
    daemon = lab.daemon()
    job = daemon.sandbox().run(*call("mount", "none", "/mnt/../srv", "tmpfs", 6, options=REFUSED))
    assert job.lines == ["EPERM"]
    alert = daemon.wait_for("alert", rule="escape-syscall")
    assert alert["reason"] == "call called mount on /srv, which failed with EPERM"
    event = evidence(alert)
    assert (event["syscall"], event["arg3"], event["error"]) == ("mount", 6, "EPERM")
    assert "prevented" not in event


def test_harmless_kin_of_escape_calls_raise_nothing(lab):
    calls = [
        call("clone3", "=0", 88, options=REFUSED),
        call("clone", signal.SIGCHLD + 0),
        call("unshare", CLONE_FS),
        call("mknod", "fifo", 0o010600, 0),
    ]
    assert lab.run(*script(calls)).assert_survived().lines == ["ENOSYS", "ok", "ok", "ok"]


def test_escape_calls_that_go_on_are_killed_by_their_score(lab):
    run = lab.run(*call("chroot", "/", options=["-s", "-n", 5, "-w", LINGER]))
    run.assert_killed("score")


def test_strict_kills_for_one_before_the_next_instruction(lab):
    run = lab.run(*call("chroot", "/", options=REFUSED), policy="strict")
    assert run.assert_killed("escape-syscall").out == ""


def test_a_rule_can_name_any_syscall_and_is_a_tripwire(lab):
    policy = rule("syscall", {"syscall": "getpriority"})
    assert lab.run(*call("getpriority"), policy=policy).assert_killed("mine").out == ""
    assert lab.run(*call("getsid"), policy=policy).assert_survived().lines == ["ok"]


def test_a_fork_is_one_call_although_it_returns_twice(lab):
    policy = rule("syscall", {"syscall": "clone"}, count=3, within="1m")
    forks = [call("clone", signal.SIGCHLD + 0, options=["-n", n, "-w", 1]) for n in (2, 3)]
    lab.run(*forks[0], policy=policy).assert_survived()
    lab.run(*forks[1], policy=policy).assert_killed("mine")


def test_the_work_of_picket_run_breaks_no_rule(lab):
    policy = rule("syscall", {"syscall": ["setresuid", "setgroups"]})
    lab.run("true", policy=policy).assert_survived()


def test_a_misspelt_syscall_is_refused(lab):
    check = lab.execute("picket", "check", lab.policy(rule("syscall", {"syscall": "mountt"})))
    assert check.returncode == 1 and "mountt" in check.err and '"mount"' in check.err


def ignored_calls(lab, daemon):
    """How many syscall numbers the hook returns from at once."""
    (shared,) = daemon.state_dir.glob("pins/maps-*/bss")
    return lab.execute("bpftool", "map", "dump", "pinned", shared).succeed().out.count('"any": 0')


@pytest.mark.slow
def test_a_named_syscall_costs_nothing_once_no_rule_names_it(lab):
    daemon = lab.daemon()
    ignored = ignored_calls(lab, daemon)
    daemon.stop()
    daemon.flags += ["--policy", lab.policy(rule("syscall", {"syscall": "getpriority"}))]
    assert ignored_calls(lab, daemon.start()) == ignored - 2
    daemon.stop()
    del daemon.flags[-2:]
    daemon.start()
    wait_until(lambda: ignored_calls(lab, daemon) == ignored, "the call to leave the table")


def test_strict_alerts_on_a_burst_of_refusals_but_not_of_missing_files(lab):
    (lab.dir / "locked").touch(mode=0o600)
    for name, alerts in (("locked", ["refusal-burst"]), ("missing", [])):
        command = call("open", lab.dir / name, options=["-n", 60])
        lab.run(*command, policy="strict").assert_survived(alerts=alerts)


@pytest.mark.slow
def test_strict_alerts_on_sudden_growth(lab):
    grow = "sleep 1.5; spawn processes {} 3"
    runs = [lab.start_run(*shell(grow.format(count)), policy="strict") for count in (150, 20)]
    runs[0].assert_survived(alerts=["resource-surge"])
    runs[1].assert_survived()


@pytest.mark.parametrize("policy", ["strict", "build", "eval"])
def test_an_honest_build_passes_every_shipped_policy(lab, policy):
    (lab.work / "main.c").write_text('int puts(const char *); int main(void) { puts("built"); }')
    run = lab.run(*shell("cc -o main main.c && ./main && ps ax >/dev/null"), policy=policy)
    assert run.assert_survived().lines == ["built"]


@guest_only
def test_eval_alerts_on_tracing_an_outsider(lab):
    outsider = lab.start("sleep", LINGER)
    run = lab.run(*call("process_vm_readv", outsider.pid), policy="eval")
    run.assert_survived(alerts=["escape-syscall"])


@guest_only
@pytest.mark.parametrize("name", ["unshare", "clone", "clone3"])
def test_a_namespace_that_was_made_is_seen_once(lab, name):
    run = lab.run(*call(name, *ESCAPES[name])).assert_survived(alerts=["confined-syscall"])
    assert (run.lines, len(run.alerts)) == (["ok"], 1)


@guest_only
def test_the_base_tier_kills_after_a_mount_and_the_lsm_tier_before(lab):
    for flags, happens in (BASE_TIER, True), ([], False):
        target = lab.directory(lab.unique("mount"))
        daemon = lab.daemon("strict", flags)
        job = daemon.sandbox()
        job.run(*lingering(*call("mount", "none", target, "tmpfs")), uid=0)
        event = evidence(daemon.assert_killed(job, "escape-syscall"))
        assert (target.is_mount(), "prevented" not in event) == (happens, happens)


def test_a_shell_on_a_connection_alerts_and_a_filter_on_one_does_not(lab):
    source = """
        import socket, subprocess, sys
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        subprocess.run(sys.argv[1:], stdin=client, stdout=client, check=True)
    """
    lab.run(*python(source, "sh", "-c", ":")).assert_survived(alerts=["reverse-shell", "score"])
    lab.run(*python(source, "true")).assert_survived()


def test_a_policy_can_expect_things_of_its_sandbox(lab):
    daemon = lab.daemon({"expect": {"no_route": True, "namespaces": ["net", "pid"]}})
    own_network = ["unshare", "--net", "enter", daemon.sandbox().cgroup, 65534]
    lab.start(*own_network, "sleep", LINGER)
    alert = daemon.wait_for("alert", rule="sandbox-mismatch")
    assert "shares the host's pid namespace" in alert["reason"]
    assert len(daemon.verdicts()) == 1


def test_eval_notices_a_route_out(lab):
    # The route leads to the other end of a pair, in a network namespace that has nothing else.
    network = "ip link add out type veth peer name end; ip link set out up; "
    network += 'ip route add default dev out; exec "$@"'
    command = ["picket", "run", "--policy", "eval", "--", "true"]
    routed = lab.execute("unshare", "--net", "sh", "-ec", network, "sh", *command).succeed()
    assert "sandbox-mismatch: the sandbox has a route out, through out" in routed.err
    assert lab.execute("unshare", "--net", *command).succeed().err == ""


def test_strict_notices_a_privileged_sandbox(lab):
    lab.run("true", policy="strict", flags=AS_ROOT).assert_survived(alerts=["sandbox-mismatch"])
