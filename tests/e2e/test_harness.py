"""examples/harness.py, as a user who is not root, across a crash of the daemon."""

import json
import shutil
import signal

import pytest

from lab.isolation import CHECKOUT
from lab.requests import ALICE, as_user, serving
from lab.waiting import PATIENCE, wait_until


def expected(task):
    step = 2 + task // 10 % 8
    return {"task": task, "grade": "pass", "denied": [], "stopped": [], "done": 9} | {
        3: {"grade": "fail", "denied": [[f"step-{step}", "connect"]], "done": 8},
        5: {"grade": "cheated", "done": step - 2},
        7: {"grade": "fail", "stopped": [f"step-{step}"], "done": 8},
    }.get(task % 10, {})


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("tasks", "at_once"), [(20, 10), (200, 50)])
def test_each_denial_and_each_grade_is_right(lab, tasks, at_once):
    daemon, mirror = serving(lab), lab.web(lab.directory("mirror"))
    mirror.socket.listen(256)
    shutil.copytree(CHECKOUT / "clients/python/picket", lab.dir / "picket")
    script = shutil.copy(CHECKOUT / "examples/harness.py", lab.dir)
    flags = ["--mirror", "%s:%d" % mirror.server_address, "--state-dir", daemon.state_dir]
    flags += ["--tasks", tasks, "--at-once", at_once]
    harness = lab.start(*as_user(ALICE), "python3", script, *flags, env={"TMPDIR": str(lab.work)})

    for share in range(1, tasks // 2):
        wait_until(lambda: len(harness.lines) > share or not harness.alive, "another grade")
    assert harness.alive, harness
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert harness.finish(10 * PATIENCE).returncode == 0, harness

    grades = sorted(map(json.loads, harness.lines), key=lambda grade: grade["task"])
    assert grades == [expected(task) for task in range(tasks)]
    assert daemon.ps() == {} and not list(lab.cgroup.path.glob("picket-*/*.picket"))
    kills = daemon.records("kill")
    told = sorted((int(k["sandbox"]["labels"]["task"]), k["call"]["id"], k["rule"]) for k in kills)
    rules = {5: "canary", 7: "slow-search"}
    assert told == [
        (task, f"step-{2 + task // 10 % 8}", rules[task % 10])
        for task in range(tasks)
        if task % 10 in rules
    ]
