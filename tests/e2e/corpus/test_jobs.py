"""No honest job is killed, or raises an alert, under a shipped policy that is meant for it."""

import os

import pytest
from honest import JOBS
from support import shell

from lab.process import NOBODY
from lab.waiting import PATIENCE


@pytest.mark.parametrize(
    "name, policy", [(name, policy) for name, job in JOBS.items() for policy in job.policies]
)
def test_it_finishes_in_peace(lab, name, policy):
    job = JOBS[name]
    for path, text in job.files.items():
        (lab.work / path).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / path).write_text(text)
    for path in (lab.work, *lab.work.rglob("*")):
        os.chown(path, NOBODY, NOBODY)

    env = {"TMPDIR": str(lab.directory("tmp"))}
    run = lab.start_run(*shell(f"set -e\n{job.script}"), policy=policy, env=env)
    assert run.finish(PATIENCE * 10).assert_survived().lines[-1] == job.last_line, run
