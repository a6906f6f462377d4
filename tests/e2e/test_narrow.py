"""The narrow syscall hooks see what the wide one sees, and give way to it when they could not."""

import json
import signal

import pytest
from support import BASE_TIER, LINGER, call, evidence, guest_only, limits
from support import phoning, python, rule, shell

from lab.containers import Host
from lab.process import lingering
from lab.waiting import wait_until

pytestmark = pytest.mark.narrow

WIDE = ["--syscall-hooks", "wide"]
WIDE_HOOK = {"wide-syscall_exit"}
MARK = 0x5EED
NO_ESCAPES = {"rules": [{"id": "escape-syscall", "action": "kill"}]}


def syscall_hooks(daemon):
    pins = daemon.state_dir.glob("pins/links-*/*")
    return {pin.name for pin in pins if pin.name.startswith(("wide-", "narrow-"))}


def narrow_daemon(lab, policy=None, flags=()):
    daemon = lab.daemon(policy, flags)
    assert "narrow-write" in syscall_hooks(daemon), daemon.process
    assert not syscall_hooks(daemon) & WIDE_HOOK
    return daemon


def rewrite(daemon, path, policy):
    path.write_text(json.dumps({"version": 1, **policy}))
    daemon.command("reload").succeed()


def test_the_wide_hook_can_be_asked_for_and_the_daemon_says_why_it_has_it(lab):
    daemon = lab.daemon(flags=WIDE)
    assert syscall_hooks(daemon) == WIDE_HOOK
    assert "hooking every syscall, because that was asked for" in daemon.process.err
    misuse = lab.start("picket", "daemon", "--syscall-hooks", "thin", "--watch", "x")
    assert misuse.finish().returncode == 2 and "auto, wide or narrow" in misuse.err


def test_asking_for_narrow_hooks_never_leaves_a_host_without_any(lab):
    daemon = lab.daemon(NO_ESCAPES, ["--syscall-hooks", "narrow"])
    job = daemon.sandbox()
    assert job.run(*call("chroot", "/", options=["-s"])).out == ""
    daemon.assert_killed(job, "escape-syscall")


@guest_only
def test_each_hooked_call_is_seen_once_as_the_wide_hook_sees_it(lab):
    path = lab.policy({})
    narrow = narrow_daemon(lab, path, BASE_TIER)
    names = {hook.removeprefix("narrow-") for hook in syscall_hooks(narrow)}
    # Those that take no arguments cannot be made to fail.
    names = sorted(n for n in names - {"fork", "vfork"} if not n.startswith("narrow_"))
    policy = rule("syscall", {"syscall": names, "arg4": MARK}, action="alert")
    policy["rules"].append({"id": "escape-syscall", "score": None})
    policy["stream"] = {"events": ["syscall"]}
    rewrite(narrow, path, policy)
    assert not syscall_hooks(narrow) & WIDE_HOOK

    ways = [(name, [], 64) for name in names]
    ways += [(name, [], 32) for name in ("write", "openat", "mount", "unshare")]
    ways += [(name, ["-s"], bits) for name in ("openat", "mount") for bits in (32, 64)]
    commands = [call(name, -1, -1, -1, -1, MARK, options=o, bits=bits) for name, o, bits in ways]
    script = shell("\n".join(" ".join(map(str, command)) for command in commands))

    def seen_by(daemon):
        events = (e for e in daemon.records("event") if e.get("arg4") == MARK)
        return [(e["syscall"], e["bits"], e.get("error")) for e in events]

    wide = lab.daemon(path, BASE_TIER + WIDE)
    for daemon in narrow, wide:
        daemon.sandbox().run(*script).succeed()
        wait_until(lambda: len(seen_by(daemon)) >= len(ways), "every call")
    assert [seen[:2] for seen in seen_by(wide)] == [(name, bits) for name, _, bits in ways]
    assert seen_by(narrow) == seen_by(wide)


@guest_only
def test_offenders_die_and_their_twins_live(lab):
    daemon = narrow_daemon(lab, {**NO_ESCAPES, **limits(disk="10MiB")}, BASE_TIER)
    disk, listener = lab.filesystem("ext4"), lab.tcp()
    twins = [
        ("disk-growth", ["fill", "tmpfile", 20, LINGER], ["fill", "tmpfile", 5]),
        ("escape-syscall", call("chroot", "/", options=["-s"]), call("chdir", "/", options=["-s"])),
        ("escape-syscall", call("chroot", "/", bits=32), call("chdir", "/", bits=32)),
        ("unexpected-network", phoning(listener, "cat", "/etc/passwd"), ["cat", "/etc/passwd"]),
    ]
    for broken, offence, honest in twins:
        offender, twin = (daemon.sandbox(lab.unique("job")) for _ in range(2))
        assert offender.run(*offence, cwd=disk).out == ""
        daemon.assert_killed(offender, broken)
        twin.run(*honest, cwd=disk).succeed()
        daemon.assert_no_verdict(twin.name)


@guest_only
def test_containment_needs_neither_the_daemon_nor_a_hooked_call(lab):
    daemon = narrow_daemon(lab, NO_ESCAPES)
    job, neighbour = daemon.sandbox(), daemon.sandbox("neighbour")
    source = f"""
        import time
        print("up")
        for _ in range({LINGER * 40}):
            time.sleep(0.1)
    """
    quiet, twin = (box.start(*python(source)).wait_for_output("up") for box in (job, neighbour))
    daemon.stop(signal.SIGKILL)
    assert job.run(*call("chroot", "/", options=["-s"])).returncode == -signal.SIGKILL
    assert quiet.finish().returncode == -signal.SIGKILL and twin.alive

    # The next daemon's narrow hooks take over from these.
    daemon.start().assert_killed(job, "escape-syscall")
    assert not syscall_hooks(daemon) & WIDE_HOOK
    assert neighbour.run(*call("chroot", "/")).returncode == -signal.SIGKILL


@guest_only
def test_the_maps_that_feed_the_handlers_are_guarded(lab):
    daemon = narrow_daemon(lab, flags=BASE_TIER)
    (table,) = daemon.state_dir.glob("pins/links-*/narrow-narrow_call")
    job = daemon.sandbox()
    job.run(*lingering("bpftool", "map", "show", "pinned", table), uid=0)
    assert evidence(daemon.assert_killed(job, "tamper"))["operation"] == "bpf"


@guest_only
def test_a_rule_on_an_unhooked_call_brings_the_wide_hook(lab):
    path = lab.policy({})
    daemon = narrow_daemon(lab, path)
    rewrite(daemon, path, rule("syscall", {"syscall": "getpriority"}))
    assert syscall_hooks(daemon) == WIDE_HOOK
    assert "because a rule names the syscall getpriority" in daemon.process.err
    job = daemon.sandbox()
    assert job.run(*call("getsid")).lines == ["ok"]
    assert job.run(*call("getpriority")).out == ""
    daemon.assert_killed(job, "mine")


@guest_only
def test_seccomp_is_hooked_only_once_a_policy_wants_its_refusals(lab):
    path = lab.policy(NO_ESCAPES | {"seccomp_refusals": False})
    daemon = narrow_daemon(lab, path)
    assert "narrow-narrow_seccomp" not in syscall_hooks(daemon)
    refused = call("chroot", "/", options=["-s"])
    job, offender = daemon.sandbox(), daemon.sandbox("offender")
    assert job.run(*refused).lines == ["EPERM"]
    assert offender.run(*call("chroot", "/")).out == ""
    daemon.assert_killed(offender, "escape-syscall")

    rewrite(daemon, path, NO_ESCAPES)
    assert not syscall_hooks(daemon) & WIDE_HOOK
    assert job.run(*refused).out == ""
    daemon.assert_killed(job, "escape-syscall")


@guest_only
def test_containers_have_the_narrow_hooks_until_one_is_under_a_policy_that_needs_more(lab):
    host = Host(lab, {"jobs": NO_ESCAPES, "needy": rule("syscall", {"syscall": "getpriority"})})
    assert host.run("offender", *lingering(*call("chroot", "/")), policy="jobs").wait() == 137
    host.daemon.wait_for("kill", "offender", rule="escape-syscall")
    assert host.run("honest", *call("getpriority"), policy="jobs").wait() == 0
    assert "narrow-write" in syscall_hooks(host.daemon), host.daemon.process
    assert not syscall_hooks(host.daemon) & WIDE_HOOK

    for name in "first", "later":
        assert host.run(name, *lingering(*call("getpriority")), policy="needy").wait() == 137
        host.daemon.wait_for("kill", name, rule="mine")
        wait_until(lambda: not syscall_hooks(host.daemon), "no hook while nothing is watched")


@guest_only
def test_a_kernel_that_preempts_gets_the_wide_hook(lab):
    daemon = narrow_daemon(lab)
    debugfs = lab.directory("debugfs")
    lab.mount(debugfs, "-t", "debugfs", "none")
    setting = debugfs / "sched/preempt"
    lab.callback(setting.write_text, "voluntary")
    setting.write_text("full")
    wait_until(lambda: syscall_hooks(daemon) == WIDE_HOOK, "the wide hook")
    daemon.stop()
    assert syscall_hooks(daemon.start()) == WIDE_HOOK
    assert "may preempt" in daemon.process.err
