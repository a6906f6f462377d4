"""The config file, `reload`, `kill`, `freeze`, `thaw`, `report`, and the cap on kills."""

import json
import os
import signal
import subprocess

import pytest
from support import LINGER, allow, assert_one_sentence, burst, phoning, rule, shell

from lab.isolation import host
from lab.process import lingering
from lab.waiting import wait_until

BURST = "denied-connection-burst"


def save(path, document):
    """As editors do: a new file, renamed into place."""
    text = document if isinstance(document, str) else json.dumps({"version": 1, **document})
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)
    return path


def waiting(sandbox, then):
    """A shell that runs `then` once it is told to."""
    process = sandbox.start(*shell(f"echo ready; read go; {then}"), stdin=subprocess.PIPE)
    return process.wait_for_output("ready")


def is_frozen(sandbox):
    return "frozen 1" in sandbox.cgroup.read("cgroup.events")


def report(daemon, name):
    return json.loads(daemon.command("report", name).succeed().out)


def test_a_config_gives_the_settings_and_flags_override_it(lab):
    save(lab.directory("policies") / "jobs.json", {"mode": "observe"})
    config = lab.dir / "config.json"
    config.write_bytes(b'\xef\xbb\xbf{\r\n// ours\r\n"policy_dir": "policies", "policy": "jobs",}')
    for flags, expected in (([], "jobs"), (["--policy", "default"], "default")):
        daemon = lab.daemon(flags=["--config", config, *flags])
        daemon.sandbox("job")
        assert daemon.ps()["job"]["policy"] == expected


@pytest.mark.parametrize(
    "document, mention",
    [
        ({"polcy": "default"}, '"policy"'),
        ({"max_kills_per_minute": 0}, "max_kills_per_minute"),
        ({"journal_size": "1KiB"}, "64KiB"),
        ({"containers": {"select": [{"policy": "default"}]}}, "selector"),
        ({"containers": {"select": [{"name": "*", "policy": "nope"}]}}, "nope"),
        ({"export": {"sinks": [{"type": "pigeon"}]}}, "config.json:1"),
        ("{", "config.json:1"),
    ],
)
def test_a_broken_config_is_refused_with_its_cause(lab, document, mention):
    config = save(lab.dir / "config.json", document)
    check = lab.start("picket", "daemon", "--check", "--watch", "x", "--config", config)
    assert_one_sentence(check, 1, mention)


@pytest.mark.parametrize("how", ["command", "signal"])
def test_a_reload_reaches_present_and_future_sandboxes(lab, how):
    listener, path = lab.tcp(), lab.policy({})
    daemon = lab.daemon(path)
    dial = f"dial tcp {listener.host} {listener.port}"
    present = waiting(daemon.sandbox("present"), dial)
    assert daemon.sandbox("early").run(*shell(dial)).lines == ["EPERM"]

    save(path, allow(listener.dest))
    if how == "command":
        daemon.command("reload").succeed()
    else:
        daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.process.err, "the reload")
    present.tell()
    assert present.succeed().lines == ["ready", "ok"]
    daemon.stop(signal.SIGKILL)
    assert daemon.sandbox("born-while-down").run(*shell(dial)).lines == ["ok"]


@pytest.mark.parametrize("broken", ["policy", "config", "fixed"])
def test_a_broken_reload_changes_nothing_and_says_why(lab, broken):
    listener = lab.tcp()
    path, config = lab.policy(allow(listener.dest)), save(lab.dir / "config.json", {})
    daemon = lab.daemon(path, ["--config", config])
    save(path, '{"version": 1, "limts": {}}' if broken == "policy" else {})
    save(config, {"config": "[", "fixed": {"journal_size": "1MiB"}}.get(broken, {}))
    cause = {"policy": "limts", "config": "config.json:1", "fixed": "journal_size"}[broken]
    assert_one_sentence(daemon.command("reload"), 1, "nothing was reloaded", cause)
    assert daemon.sandbox().run("dial", "tcp", *listener.endpoint).lines == ["ok"]


@pytest.mark.slow
def test_reloads_do_not_use_up_the_kernels_policies(lab):
    path = lab.policy({})
    daemon = lab.daemon(path)
    daemon.sandbox("job")
    for processes in range(1000, 1300):
        save(path, {"limits": {"processes": processes}})
        daemon.command("reload").succeed()
    assert daemon.ps()["job"]["limits"]["processes"] == 1299


@pytest.mark.parametrize("program, dies", [("id", False), ("uname", True)])
def test_a_process_stays_in_its_tool_when_a_reload_reorders_them(lab, program, dies):
    mine = {"mine": {"entry": ["env"], "exec": ["sh", "dash", "id", "sleep"]}}
    other = {"other": {"entry": ["nice"], "exec": ["uname", "sleep"]}}
    path = lab.policy({"tools": mine})
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    script = shell(f"echo ready; read go; {program}; echo done; read end")
    process = job.start("env", *script, stdin=subprocess.PIPE).wait_for_output("ready")
    save(path, {"tools": other | mine})
    daemon.command("reload").succeed()
    process.tell()
    if dies:
        assert "mine" in daemon.assert_killed(job, "tool-scope")["reason"]
    else:
        process.wait_for_output("done")
        daemon.assert_no_verdict()


def test_kill_empties_one_sandbox_even_in_observe_mode(lab):
    daemon = lab.daemon({"mode": "observe"})
    job, neighbour = daemon.sandbox("job"), daemon.sandbox("neighbour")
    victim, bystander = waiting(job, "true"), waiting(neighbour, "true")
    daemon.command("kill", "--reason", "over budget", "job").succeed()
    assert not job.cgroup.populated() and victim.finish().returncode == -signal.SIGKILL
    assert daemon.assert_killed(job, "operator")["reason"] == "over budget"
    assert bystander.alive


def test_freeze_lasts_over_a_restart_until_thaw(lab):
    daemon = lab.daemon()
    job = daemon.sandbox("job")
    process = waiting(job, "echo ran")
    daemon.command("freeze", "job").succeed()
    assert is_frozen(job) and daemon.wait_for("freeze", "job")["rule"] == "operator"
    process.tell()
    daemon.stop()
    assert daemon.start().ps()["job"]["state"] == "frozen" and "ran" not in process.out
    daemon.command("thaw", "job").succeed()
    assert "ran" in process.succeed().out and daemon.wait_for("thaw", "job")
    assert_one_sentence(daemon.command("thaw", "job"), 1, "not frozen")


def test_what_a_rule_froze_can_be_killed(lab):
    daemon = lab.daemon(rule("exec", {"program": "id"}, "freeze"))
    job = daemon.sandbox("job")
    job.start(*lingering("id"))
    daemon.wait_for("freeze", "job", rule="mine")
    daemon.command("kill", "job").succeed()
    daemon.assert_killed(job, "operator")


@pytest.mark.parametrize("command", ["kill", "freeze", "thaw", "report"])
def test_an_unknown_or_shared_name_is_refused(lab, command):
    second = lab.cgroup.child("second")
    daemon = lab.daemon(flags=["--watch", second])
    daemon.sandbox("twin")
    second.child("twin")
    assert_one_sentence(daemon.command(command, "nobody"), 1, "nobody")
    assert_one_sentence(daemon.command(command, "twin"), 1, "several")
    assert report(daemon, f"{second.kernel_path}/twin")["outcome"] == "exited"


@pytest.mark.parametrize("tripwire", [False, True])
def test_past_the_cap_offenders_are_frozen(lab, tripwire):
    listener = lab.tcp()
    offence = lingering(*phoning(listener, "cat", "/dev/null")) if tripwire else burst(listener)
    daemon = lab.daemon(flags=["--max-kills-per-minute", 2])
    waiting(daemon.sandbox("by-hand"), "true")
    daemon.command("kill", "by-hand").succeed()
    for name in ("first", "second"):
        daemon.sandbox(name).start(*offence)
        daemon.wait_for("kill", name)
        if name == "first":
            daemon.stop()
            daemon.start()

    third = daemon.sandbox("third")
    process = third.start(*offence)
    assert "cap" in daemon.wait_for("freeze", "third", would="kill")["reason"]
    wait_until(lambda: is_frozen(third), "the freeze")
    assert process.alive
    daemon.command("kill", "third").succeed()
    daemon.assert_killed(third, "operator")


def test_a_report_is_the_same_live_gone_and_with_no_daemon(lab):
    listener = lab.tcp()
    daemon = lab.daemon()
    job = daemon.sandbox("job")
    job.start(*burst(listener))
    daemon.assert_killed(job, BURST)
    live = report(daemon, "job")
    assert (live["outcome"], live["exit_code"], live["killed_for"]) == ("killed", 137, BURST)
    assert live.keys() == lab.run(*burst(listener)).report.keys() and live["denied"]
    job.cgroup.destroy()
    assert report(daemon, "job") == live
    daemon.stop()
    assert report(daemon, "job") == live


def test_a_report_is_of_the_last_sandbox_of_that_name(lab):
    daemon = lab.daemon()
    for argv, outcome in ((burst(lab.tcp()), "killed"), (["true"], "exited")):
        job = daemon.sandbox("job")
        job.run(*argv)
        job.cgroup.destroy()
        assert report(daemon, "job")["outcome"] == outcome
    daemon.sandbox("job").start("sh", "-c", f"echo up; sleep {LINGER}").wait_for_output("up")
    assert report(daemon, "job")["outcome"] == "running"


def test_pins_in_a_shared_bpffs_outlive_the_daemons_mount_namespace(lab):
    bpffs, listener = lab.directory("bpffs"), lab.tcp()
    host("mount", "-t", "bpf", "bpf", bpffs)
    daemon = lab.daemon(flags=["--pin-dir", bpffs / "picket"], start=False)
    daemon.process = lab.start("unshare", "--mount", "picket", "daemon", *daemon.flags)
    wait_until(lambda: daemon.command("ps").returncode == 0, "ps")
    daemon.stop()
    assert daemon.sandbox("a").run("dial", "tcp", *listener.endpoint).lines == ["EPERM"]
    daemon.command("detach").succeed()
    assert not os.listdir(bpffs / "picket")
    assert daemon.sandbox("b").run("dial", "tcp", *listener.endpoint).lines == ["ok"]


def test_a_pin_directory_must_be_in_a_bpffs(lab):
    daemon = lab.daemon(flags=["--pin-dir", lab.dir / "plain"], start=False)
    assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, "bpffs")
