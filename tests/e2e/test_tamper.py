"""A sandbox that leaves its cgroup, or acts against the picket that watches it."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support import AS_ROOT, BASE_TIER, LINGER, call, evidence, guest_only, python, shell

from lab.isolation import BIN
from lab.process import NOBODY, lingering
from lab.waiting import wait_until

PTRACE_SEIZE = 0x4206


def test_a_process_that_moves_itself_out_dies_with_its_sandbox(lab):
    daemon, outside = lab.daemon(), lab.unwatched()
    job = daemon.sandbox()
    bystander = job.start("sleep", LINGER)
    script = f"read _ </proc/{bystander.pid}/stat; echo 0 >{outside.cgroup.path}/cgroup.procs"
    escaper = job.run(*shell(f"{script}; echo free; sleep {LINGER}"), uid=0)
    assert (escaper.returncode, escaper.out) == (-signal.SIGKILL, "")
    assert evidence(daemon.assert_killed(job, "cgroup-escape"))["cgroup"] == "unwatched"
    assert bystander.finish().returncode == -signal.SIGKILL


def test_a_sleeper_that_is_moved_out_dies_too(lab):
    daemon, outside = lab.daemon(), lab.unwatched()
    job = daemon.sandbox()
    sleeper = job.start(*python("import signal; print('up'); signal.pause()"))
    (outside.cgroup.path / "cgroup.procs").write_text(str(sleeper.wait_for_output("up").pid))
    daemon.assert_killed(job, "cgroup-escape")
    assert not outside.cgroup.populated()


def test_a_child_born_outside_never_runs(lab):
    source = """
        import ctypes, os, signal, sys, time
        cgroup = os.open(sys.argv[1], os.O_RDONLY)
        args = (ctypes.c_uint64 * 11)(1 << 33, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0, cgroup)
        if ctypes.PyDLL(None).syscall(435, args, ctypes.sizeof(args)) == 0:
            print("free")
        time.sleep(int(sys.argv[2]))
    """
    outside = lab.unwatched()
    run = lab.run(*python(source, outside.cgroup.path, LINGER), flags=AS_ROOT)
    assert run.assert_killed("cgroup-escape").out == ""
    assert not outside.cgroup.populated()


def test_moving_within_the_sandbox_is_no_escape(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    inner = job.child("inner").cgroup.path
    assert job.run(*shell(f"echo 0 >{inner}/cgroup.procs; echo in"), uid=0).lines == ["in"]
    daemon.assert_no_verdict()


def test_the_escaper_dies_while_the_daemon_is_down(lab):
    daemon, outside = lab.daemon(), lab.unwatched()
    job = daemon.sandbox()
    daemon.stop(signal.SIGKILL)
    escaper = job.run(*shell(f"echo 0 >{outside.cgroup.path}/cgroup.procs; echo free"), uid=0)
    assert (escaper.returncode, escaper.out) == (-signal.SIGKILL, "")
    daemon.start().assert_killed(job, "cgroup-escape")


def test_each_act_against_the_daemon_kills(lab):
    policy = lab.policy({})
    daemon = lab.daemon(policy, BASE_TIER)
    pid, state = daemon.process.pid, daemon.state_dir
    thread = max(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    pidfd = f"import os, signal; signal.pidfd_send_signal(os.pidfd_open({pid}), signal.SIGWINCH)"
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{state}/control.sock')"
    acts = {
        "refused-signal": (65534, call("kill", pid, 9)),
        "signal": (0, call("kill", pid, signal.SIGWINCH + 0)),
        "thread": (65534, call("tkill", thread, 15)),
        "pidfd": (0, python(pidfd)),
        "trace": (65534, call("ptrace", PTRACE_SEIZE, pid, options=["-s"])),
        "memory": (65534, call("open", f"/proc/{pid}/mem")),
        "socket": (0, python(connect)),
        "refused-journal": (65534, shell(f": >{state}/journal/forged")),
        "journal": (0, shell(f"cd {state}/journal; : >>$(ls *.jsonl)")),
        "pins": (0, ["mkdir", state / "pins/planted"]),
        "policy": (0, shell(f": >>{policy}")),
        "refused-policy": (65534, ["rm", "-f", policy]),
    }
    for name, (uid, command) in acts.items():
        job = daemon.sandbox(name)
        job.start(*lingering(*command), uid=uid)
        record = daemon.assert_killed(job, "tamper")
        assert ("failed" in evidence(record)) == (uid != 0), record


def test_a_reload_guards_the_new_policy_file_and_lets_go_of_the_old(lab):
    policy, old = lab.policy({}), lab.dir / "old.json"
    daemon = lab.daemon(policy, BASE_TIER)
    policy.rename(old)
    lab.policy({"description": "new"}).rename(policy)
    daemon.command("reload").succeed()

    daemon.sandbox("honest").run(*shell(f": >>{old}"), uid=0).succeed()
    for name, path in ("policy", policy), ("lock", daemon.state_dir / "lock"):
        job = daemon.sandbox(name)
        job.start(*lingering(*shell(f": >>{path}")), uid=0)
        daemon.assert_killed(job, "tamper")
    assert daemon.verdicts("honest") == []


@pytest.mark.parametrize("act", [": >>{}", "mv {other} {}"], ids=["written", "replaced"])
def test_the_helper_programs_are_guarded(lab, act):
    place = lab.directory("bin")
    for program in BIN.glob("picket*"):
        shutil.copy(program, place)
    daemon = lab.daemon(flags=BASE_TIER, start=False).start(env={"PATH": str(place)})

    def script(name):
        shutil.copy("/bin/true", place / "other")
        return shell(act.format(place / name, other=place / "other"))

    daemon.sandbox("honest").run(*script("neighbour"), uid=0).succeed()
    daemon.sandbox("reader").run(place / "picket-export", "--help", uid=0).succeed()
    daemon.assert_no_verdict()
    for name in "picket-export", "picket-start-gate":
        job = daemon.sandbox(name)
        job.start(*lingering(*script(name)), uid=0)
        daemon.assert_killed(job, "tamper")


def test_a_journal_that_was_made_again_is_guarded(lab):
    daemon = lab.daemon(flags=BASE_TIER)
    daemon.journal_dir.rename(lab.dir / "old")
    wait_until(lambda: "writing the journal" in daemon.process.err, "the new journal")
    (segment,) = daemon.journal_dir.glob("*.jsonl")
    daemon.sandbox("reader").run("cat", segment, uid=0).succeed()
    daemon.assert_no_verdict()

    job = daemon.sandbox()
    job.start(*lingering(*shell(f"for i in $(seq 100); do : >>{segment}; sleep 0.2; done")), uid=0)
    daemon.assert_killed(job, "tamper")


def test_the_exporter_and_the_guardian_are_picket_too(lab):
    daemon = lab.daemon(flags=["--metrics", "127.0.0.1:9477"])
    children = lambda: lab.execute("pgrep", "-P", daemon.process.pid).lines  # noqa: E731
    job = daemon.sandbox()
    job.start(*lingering(*call("kill", wait_until(children, "the exporter")[0], 9)))
    daemon.assert_killed(job, "tamper")
    lab.run(*shell("kill -9 $(pgrep -P $PPID pk-guardian); echo lived")).assert_killed("tamper")


def test_root_that_kills_picket_run_dies_first(lab):
    run = lab.run(*shell("kill -9 $PPID; echo lived"), flags=[*AS_ROOT, *BASE_TIER])
    assert (run.returncode, run.out) == (-signal.SIGKILL, "")


def test_what_only_brushes_picket_is_no_tampering(lab):
    policy = lab.policy({})
    script = f"""
        trap : WINCH; kill -WINCH 0; kill -CHLD $PPID; kill -0 $PPID
        cat {policy} /proc/$PPID/status >/dev/null; : >{lab.work}/$$; echo lived
    """
    for flags in [], AS_ROOT:
        run = lab.run(*shell(script), policy=policy, flags=flags)
        assert run.assert_survived().lines == ["lived"]


@guest_only
@pytest.mark.parametrize("flags", [BASE_TIER, []], ids=["base", "lsm"])
def test_taking_hold_of_a_map_kills(lab, flags):
    daemon = lab.daemon(flags=flags)
    job = daemon.sandbox()
    (pinned,) = daemon.state_dir.glob("pins/maps-*/policies")
    reader = job.run(*lingering("bpftool", "map", "show", "pinned", pinned), uid=0)
    assert evidence(daemon.assert_killed(job, "tamper"))["operation"] == "bpf"
    assert reader.out == ""


@guest_only
def test_the_lsm_tier_keeps_root_from_the_daemon_and_its_journal(lab):
    daemon = lab.daemon()
    (segment,) = daemon.journal_dir.glob("*.jsonl")
    for name, command in ("kill", call("kill", daemon.process.pid, 9)), ("rm", ["rm", segment]):
        job = daemon.sandbox(name)
        job.start(*lingering(*command), uid=0)
        assert evidence(daemon.assert_killed(job, "tamper"))["prevented"]
    assert daemon.process.alive and segment.exists()


@pytest.mark.parametrize("flags", [[], AS_ROOT])
def test_pkill_and_killall_on_a_jobs_own_processes_miss_picket(lab, flags):
    # No other process on the host has this name in its command line.
    name = f"server-{os.getpid()}"
    shutil.copy("/bin/sleep", lab.work / name)
    script = "./$NAME 30 & sleep 0.3; pkill -f $NAME; ./$NAME 30 & sleep 0.3; killall $NAME; wait"
    policy = lab.policy({}).rename(lab.dir / f"{name}.json")
    lab.run(*shell(script), env={"NAME": name}, policy=policy, flags=flags).assert_survived()

    daemon = lab.daemon(policy)
    daemon.sandbox().run(*shell(script), env={"NAME": name}, uid=0 if flags else NOBODY).succeed()
    daemon.assert_no_verdict()


@pytest.mark.parametrize("then", ["true", "echo {} >policy.json"])
def test_git_clean_may_remove_the_policy_but_nothing_may_take_its_place(lab, then):
    policy = lab.policy({}).rename(lab.work / "policy.json")
    os.chown(lab.work, NOBODY, NOBODY)
    run = lab.run(*shell(f"git init -q && git clean -qfdx && {then}"), policy=policy)
    if then == "true":
        assert run.assert_survived() and not policy.exists()
    else:
        run.assert_killed("tamper")
