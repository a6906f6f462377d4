"""No honest job is killed, or raises an alert, under a shipped policy that is meant for it."""

import os

import honest
import honest_confined
import honest_languages
import honest_services
import pytest
from own_system import HOME, own_system
from support import sampled, shell, writable

from lab.isolation import CHECKOUT, PATH
from lab.process import NOBODY
from lab.waiting import PATIENCE

JOBS = honest.JOBS | honest_confined.JOBS | honest_languages.JOBS | honest_services.JOBS
FOR_ALL = ("default", "agent", "default+writes", "agent+writes")
RUNS = [f"{name}-{policy}" for name, job in JOBS.items() for policy in FOR_ALL + job.policies]
# These need no package beyond those of the end-to-end tests.
SAMPLE = ["git_clone_over_http-default+writes", "text_pipeline-strict", "bubblewrap-agent+writes"]
FROM_NPM = CHECKOUT / "build/corpus/node_modules"
EVERY_PACK = {
    "extends": "agent",
    "packs": ["reward-hacking", "resource-abuse"],
    "files": {"watch": {"resource-abuse.outside": ["/", f"!{HOME}", "!/tmp"]}},
}


def start(lab, job, policy, within):
    modules = lab.directory("node_modules")
    if FROM_NPM.exists():
        lab.mount(modules, "--bind", "-o", "ro", FROM_NPM)
    env = {"PATH": f"{PATH}:{modules}/.bin", "TMPDIR": "/tmp"}
    return lab.start_run(*shell(f"set -e\n{job.script}"), policy=policy, env=env, within=within)


@pytest.mark.parametrize("name", JOBS)
def test_it_raises_no_alert_with_every_pack(lab, name):
    """Its home is one that the packs know for a home, and has keys and tokens in it."""
    job = JOBS[name]
    run = start(lab, job, EVERY_PACK, own_system(lab, job.files)).finish(PATIENCE * 10)
    assert run.assert_survived().lines[-1] == job.last_line, run


@pytest.mark.parametrize("name_and_policy", sampled(RUNS, SAMPLE))
def test_it_finishes_in_peace(lab, name_and_policy):
    name, policy = name_and_policy.split("-")
    base, _, writes = policy.partition("+")
    job = JOBS[name]
    for path, text in job.files.items():
        (lab.work / path).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / path).write_text(text)
    for path in (lab.work, *lab.work.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    if writes:
        policy = {"extends": base, **writable(lab.work, "/tmp", deny=[lab.work / ".git/hooks"])}

    # In a mount namespace of its own, so that /tmp can be an empty one.
    private = ["unshare", "-m", *shell('mount -t tmpfs tmp /tmp && exec "$@"'), "sh"]
    run = start(lab, job, policy, private)
    alerts = ["confined-syscall"] * (job.confined and base != "agent")
    # Many try a cache of the system's first.
    alerts += {"file-unpermitted"} & set(run.finish(PATIENCE * 10).alerts)
    assert run.assert_survived(0, alerts).lines[-1] == job.last_line, run
