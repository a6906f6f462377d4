"""`picket doctor`, and the proof of each hook that comes before any enforcement."""

import json

import pytest

from lab.process import NOBODY
from support import assert_one_sentence


def muting(hook):
    return {"LD_PRELOAD": "/run/lab/bin/mute_hook.so", "MUTE_HOOK": hook}


def examine(lab, **options):
    process = lab.execute("picket", "doctor", "--json", **options)
    return process.returncode, {row["check"]: row for row in json.loads(process.out)}


@pytest.mark.smoke
def test_doctor_fires_the_hooks_and_names_the_tier(lab):
    status, checks = examine(lab)
    assert status == 0, checks
    for name in "kernel", "btf", "cgroups", "tier", "hold":
        assert checks[name]["result"] == "ok"
    for hook in "task_fork", "task_exec", "task_move", "syscall_exit", "gate_egress":
        assert checks[f"hook {hook}"]["detail"] == "fired"
    assert [name for name, row in checks.items() if "it takes an act," in row["detail"]] == []
    lsm = {row["detail"] for name, row in checks.items() if name.startswith("hook lsm_")}
    assert lsm == ({"fired"} if checks["tier"]["detail"].startswith("lsm") else set()), checks
    assert [path for path in lab.cgroup.path.rglob("picket-probe-*")] == []


def test_doctor_gives_the_remedy_without_root(lab):
    status, checks = examine(lab, uid=NOBODY)
    assert status == 1 and "sudo" in checks["privilege"]["detail"]
    assert checks["kernel"]["result"] == "ok" and checks["tier"]["result"] == "fail"


@pytest.mark.parametrize(
    "hook",
    ["task_exec", "syscall_exit", "cgroup_mkdir", "signal_sent", "page_dropped", "socket_state"],
)
def test_a_hook_that_attaches_but_never_runs_is_named_and_nothing_starts(lab, hook):
    status, checks = examine(lab, env=muting(hook))
    assert status == 1
    assert [name for name, row in checks.items() if row["result"] == "fail"] == [
        f"hook {hook}",
        "tier",
    ]

    assert_one_sentence(lab.start_run("touch", "ran", env=muting(hook)), 125, hook)
    assert not (lab.work / "ran").exists()


def test_hooks_that_the_kernel_skipped_are_a_gap(lab):
    daemon = lab.daemon(start=False).start(env={"LD_PRELOAD": "/run/lab/bin/skip_hook.so"})
    gap = daemon.wait_for("gap")
    assert gap["lost"] == 3 and "skipped hooks" in gap["reason"]


@pytest.mark.parametrize("hook", ["gate_egress", "task_fork", "ask_level"])
def test_a_hook_that_the_verifier_rejects_stops_the_start_and_is_named(lab, hook):
    env = {"LD_PRELOAD": "/run/lab/bin/reject_hook.so", "REJECT_HOOK": hook}
    run = lab.execute("picket", "run", "--", "echo", "ran", env=env)
    assert (run.returncode, run.out) == (125, "")
    assert f"rejects the hook {hook}" in run.err
