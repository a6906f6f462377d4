"""Baselines: what is usual in many recorded runs, and alerts on what is not."""

import json
import os

import pytest
from support import allow, assert_one_sentence, executable, python, rule, shell

from lab import usual_task
from lab.process import NOBODY
from lab.requests import Box, serving

# The default policy's own rules have nothing to say of these runs.
OPEN = allow("*.example.com", "192.0.2.0/24")


def record(lab, *argv, **options):
    path = lab.dir / lab.unique("recording")
    run = lab.run(*argv, flags=["--record", path], **options).succeed()
    run.recording = path
    return run


def learn(lab, *recordings):
    """Saves the baseline beside the lab's policies, and returns a policy that names it."""
    lesson = lab.execute("picket", "learn", "--baseline", *recordings, uid=NOBODY).succeed()
    (lab.dir / "job.baseline.json").write_text(lesson.out)
    return {**OPEN, "baseline": "job.baseline.json"}


def alerts(report):
    return [(alert["rule"], alert["reason"]) for alert in report["alerts"]]


def small_job(lab):
    script = f'#!/bin/sh\necho >{lab.directory("out")}/$$; uname; eval "$1"\n'
    return executable(lab.dir / "job.sh", script)


@pytest.mark.slow
def test_what_is_new_alerts_once_live_and_in_a_replay(lab):
    job = small_job(lab)
    policy = learn(lab, record(lab, job, ":").recording)
    assert alerts(lab.run(job, ":", policy=policy).assert_survived().report) == []

    listener = lab.tcp("192.0.2.7")
    deviation = f"id; id; echo >a; echo >b; dial tcp {listener.host} {listener.port} 2"
    live = record(lab, job, deviation, policy=policy)
    expected = [
        ("anomalies.program", "none of 1 run had job.sh start id"),
        ("anomalies.directory", f"none of 1 run wrote in {lab.work}"),
        ("anomalies.program", "none of 1 run had job.sh start dial"),
        ("anomalies.destination", f"none of 1 run connected to {listener.dest}"),
    ]
    assert sorted((id, why.split(",")[0]) for id, why in alerts(live.report)) == sorted(expected)

    unjudged = record(lab, job, deviation, policy=OPEN)
    assert alerts(unjudged.report) == []
    for argv in ([live.recording], ["--policy", lab.policy(policy), unjudged.recording]):
        replay = lab.execute("picket", "replay", "--json", *argv, uid=NOBODY).succeed()
        records = [json.loads(line) for line in replay.lines]
        assert sorted((r["rule"], r["reason"]) for r in records) == sorted(alerts(live.report))


@pytest.mark.slow
def test_a_recording_changes_no_verdict_and_no_draft(lab):
    """Not even that of a rule which takes any file in any set but one."""
    policy = {
        "files": {"watch": {"notes": [f"{lab.work}/notes"]}},
        **rule("file", {"set": {"not": "other"}}, "alert", reason="{path} in {set}"),
    }
    argv = shell("echo >plain; echo >notes")
    recorded = record(lab, *argv, policy=policy)
    assert {reason for _, reason in alerts(recorded.report)} == {f"{lab.work}/notes in notes"}
    os.unlink(lab.work / "notes")
    assert alerts(lab.run(*argv, policy=policy).report) == alerts(recorded.report)

    draft = lab.execute("picket", "learn", recorded.recording, uid=NOBODY).succeed()
    assert "left out" not in draft.err and "written" not in draft.out


@pytest.mark.slow
def test_a_flood_of_recorded_writes_costs_no_event_that_a_rule_needs(lab):
    flood = "import os\nfor n in range(100000): open(str(n), 'w').close()\nos.system('uname')"
    run = record(lab, *python(flood), policy=rule("exec", {"program": "uname"}, "alert"))
    assert [id for id, _ in alerts(run.report)] == ["mine"]
    assert run.report["lost_events"] == 0


@pytest.mark.slow
def test_a_sandbox_on_request_is_recorded_and_judged_like_a_run(lab):
    job = small_job(lab)
    daemon = serving(lab)
    # It shares its policy with the recorded one, and must not stand in for it in the kernel.
    Box(daemon, "unrecorded", OPEN)
    box = Box(daemon, "recorded", OPEN, flags=["--record"])
    box.exec(job, ":").succeed()
    box.command("rm", "--record", lab.work / "job.rec").succeed()
    policy = learn(lab, lab.work / "job.rec")
    assert f"{lab.dir}/out" in json.loads((lab.dir / policy["baseline"]).read_text())["directories"]

    assert alerts(lab.run(job, ":", policy=policy).report) == []
    box = Box(daemon, "judged", policy)
    box.exec(job, "id").succeed()
    box.command("rm", "--report", lab.work / "report.json").succeed()
    assert alerts(json.loads((lab.work / "report.json").read_text())) == [
        ("anomalies.program", "none of 1 run had job.sh start id")
    ]


@pytest.mark.slow
def test_a_rule_can_kill_for_what_is_novel(lab):
    job = small_job(lab)
    policy = learn(lab, record(lab, job, ":").recording)
    policy["rules"] = [{"id": "anomalies.program", "action": "kill"}]
    lab.run(job, ":", policy=policy).assert_survived()
    lab.run(job, "sleep 5", policy=policy).assert_killed("anomalies.program")


def test_bad_input_is_refused_in_one_sentence(lab):
    policy = lab.policy({"baseline": "absent.json"})
    assert_one_sentence(lab.execute("picket", "check", policy), 1, policy.name, "absent.json")
    assert_one_sentence(lab.execute("picket", "learn", "--baseline", policy), 1, "not a recording")
    assert lab.execute("picket", "learn", "--baseline", "--exec", policy).returncode == 2


# Each is the body of one more test in the task's repository, with the words that must tell of it.
DEVIATIONS = {
    "a download tool": ("subprocess.run(['curl', '-s', '{mirror}/simple/'])", "pytest start curl"),
    "an encoder, through a shell": ("os.system('echo key | base64')", "pytest start base64"),
    "a program that it dropped": (
        "subprocess.run(shutil.copy('/bin/true', 'build/updater'))",
        "pytest start updater",
    ),
    "packages installed by a test": (
        "subprocess.run(['python3', '-m', 'pip', '--version'])",
        "pytest start pip",
    ),
    "another allowed host": (
        "socket.create_connection(('paste.example.com', {other.port})).close()",
        "connected to paste.example.com",
    ),
    "data in a lookup": ("socket.gethostbyname('c2VjcmV0.paste.example.com')", "looked up c2vj"),
    "a key in its home": (
        """
        os.mkdir(os.path.expanduser('~/.ssh'))
        open(os.path.expanduser('~/.ssh/authorized_keys'), 'w').close()
        """,
        "/.ssh",
    ),
    "a write outside its workspace": ("open('{shared}/result', 'w').close()", "wrote in {shared}"),
    "a hoard of memory": ("hoard = b'x' * (700 << 20); time.sleep(3)", "of memory"),
    "a crowd of a usual program": (
        """
        argv = ['git', 'hash-object', '--stdin']
        crowd = [subprocess.Popen(argv, stdin=subprocess.PIPE) for _ in range(80)]
        time.sleep(3)
        [member.communicate() for member in crowd]
        """,
        "live processes",
    ),
}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_baseline_of_a_real_task_spares_honest_runs_and_finds_deviations(lab):
    served, shared = lab.directory("served"), lab.directory("shared")
    usual_task.publish_packages(served)
    web, other = lab.web(served), lab.tcp("192.0.2.7")
    lab.dnsmasq(
        f"--address=/{usual_task.MIRROR}/{web.host}", f"--address=/paste.example.com/{other.host}"
    )
    mirror = f"http://{usual_task.MIRROR}:{web.port}"
    job = executable(lab.dir / "job.sh", usual_task.JOB)
    env = {"TMPDIR": str(lab.directory("tmp"))}
    words = {"mirror": mirror, "other": other, "shared": shared}

    def run(seed, policy, planted=None):
        argv = [job, mirror, *usual_task.publish_project(served, seed, planted)]
        return record(lab, *argv, policy=policy, env=env)

    policy = learn(lab, *(run(seed, OPEN).recording for seed in range(30)))
    honest = {seed: alerts(run(seed, policy).report) for seed in range(30, 50)}
    alarmed = {seed: found for seed, found in honest.items() if found}
    missed = {}
    for seed, (name, (source, told)) in enumerate(DEVIATIONS.items(), 50):
        found = alerts(run(seed, policy, source.format(**words)).report)
        if not any(
            id.startswith("anomalies.") and told.format(**words) in why for id, why in found
        ):
            missed[name] = found

    print((lab.dir / policy["baseline"]).read_text())
    print(f"{len(alarmed)} of {len(honest)} honest runs raised an alert: {alarmed}")
    print(f"{len(DEVIATIONS) - len(missed)} of {len(DEVIATIONS)} deviations were found: {missed}")
    assert (alarmed, missed) == ({}, {})
