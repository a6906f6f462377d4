"""No honest job is killed, or raises an alert, under a shipped policy that is meant for it."""

import os

import pytest
from honest import JOBS
from support import sampled, shell

from lab.process import NOBODY
from lab.waiting import PATIENCE

RUNS = [f"{name}-{policy}" for name, job in JOBS.items() for policy in job.policies]
# These need no package beyond those of the end-to-end tests.
SAMPLE = ["kernel_style_build-build", "git_clone_over_http-default", "text_pipeline-strict"]


@pytest.mark.parametrize("name_and_policy", sampled(RUNS, SAMPLE))
def test_it_finishes_in_peace(lab, name_and_policy):
    name, policy = name_and_policy.split("-")
    job = JOBS[name]
    for path, text in job.files.items():
        (lab.work / path).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / path).write_text(text)
    for path in (lab.work, *lab.work.rglob("*")):
        os.chown(path, NOBODY, NOBODY)

    env = {"TMPDIR": str(lab.directory("tmp"))}
    run = lab.start_run(*shell(f"set -e\n{job.script}"), policy=policy, env=env)
    assert run.finish(PATIENCE * 10).assert_survived().lines[-1] == job.last_line, run
