"""Recording a run, replaying it, and learning a policy from it."""

import json
import os
import re

import pytest
from support import LINGER, allow, assert_one_sentence, burst, limits, phoning, rule, shell

from lab.process import NOBODY, lingering
from lab.waiting import GUEST, wait_until

OBSERVE = {"mode": "observe"}
LEARNED = "unlearned-destination"


def record(lab, *argv, **options):
    path = lab.dir / lab.unique("recording")
    run = lab.run(*argv, flags=["--record", path], **options)
    run.recording = path
    return run


def picket(lab, *argv):
    return lab.execute("picket", *argv, uid=NOBODY)


def replay(lab, recording, policy=None):
    flags = [] if policy is None else ["--policy", lab.policy(policy)]
    output = picket(lab, "replay", "--json", *flags, recording).succeed()
    return [json.loads(line) for line in output.lines]


def verdicts(records):
    return [(record["rule"], record["reason"]) for record in records]


def live_verdicts(run):
    return re.findall(r"^picket: (?:killed|alert|would \w+): (\S+): (.*)$", run.err, re.M)


def learn(lab, *argv):
    lesson = picket(lab, "learn", *argv).succeed()
    assert "would still" not in lesson.err
    return json.loads(lesson.out)


OFFENCES = {
    "denied-connection-burst": lambda lab: (burst(lab.tcp()), {}),
    "unexpected-network": lambda lab: (phoning(lab.tcp(), "grep", "x", "/dev/null"), {}),
    "fork-storm": lambda lab: (["spawn", "processes", 50, LINGER], limits(processes=10)),
    "wall-limit": lambda lab: (["sleep", LINGER], limits(wall="300ms")),
    "score": lambda lab: (
        shell(f"uname; uname; uname; sleep {LINGER}"),
        rule("exec", {"program": "uname"}, "alert", score=40),
    ),
}


@pytest.mark.parametrize("offence", OFFENCES)
def test_replay_gives_the_live_verdicts(lab, offence):
    argv, policy = OFFENCES[offence](lab)
    run = record(lab, *argv, policy=policy).assert_killed(offence)
    records = replay(lab, run.recording)
    assert verdicts(records) == live_verdicts(run)
    assert [r["rule"] for r in records if r["type"] == "kill"] == [offence]
    assert [r["seq"] for r in records] == list(range(1, len(records) + 1))


def test_an_honest_run_replays_to_nothing(lab):
    run = record(lab, *shell("ls / | sort | wc -l")).assert_survived()
    output = picket(lab, "replay", run.recording).succeed()
    assert re.search(r": \d\d+ events, 0 verdicts, no kill$", output.out) and output.err == ""


def test_compare_shows_what_a_policy_would_change(lab):
    listener = lab.tcp()
    noisy = record(lab, *burst(listener, "-w", 0), policy=OBSERVE)
    quiet = record(lab, "true", policy=OBSERVE)
    flags = ["--policy", "default", "--compare", lab.policy(allow(listener.dest))]
    assert picket(lab, "replay", *flags, noisy.recording, quiet.recording).succeed().lines == [
        str(noisy.recording),
        "  - kill denied-connection-burst",
        "1 of 2 differ: 0 newly killed, 1 no longer killed",
    ]


def test_a_recording_that_was_cut_off_replays_up_to_the_cut(lab):
    path = lab.dir / "recording"
    policy = rule("exec", {"program": "uname"}, "alert")
    run = lab.start_run(*lingering("uname"), policy=policy, flags=["--record", path])
    wait_until(lambda: "alert  mine" in picket(lab, "replay", path).out, "the alert on disk")
    run.kill()
    run.finish()
    output = picket(lab, "replay", path).succeed()
    assert "alert  mine" in output.out and "cut off" in output.err


def test_a_recording_holds_no_secret(lab):
    run = record(lab, "true", "--password=hunter2", "https://me:hunter2@example.com")
    text = lab.execute("sh", "-c", f"zcat {run.recording} | tr -cd '[:print:]'").succeed().out
    assert "--password=***" in text and "hunter2" not in text


def test_a_sandbox_cannot_swap_its_recording(lab):
    path = lab.work / "recording"
    lab.run(*shell("rm -f recording; echo forged >recording"), flags=["--record", path])
    assert picket(lab, "replay", path).succeed().err == ""


def test_a_planted_link_is_not_followed(lab):
    (lab.work / "link").symlink_to(lab.dir / "target")
    run = lab.run("touch", "ran", flags=["--record", lab.work / "link"])
    assert_one_sentence(run, 125, "symlink")
    assert not (lab.dir / "target").exists() and not (lab.work / "ran").exists()


@pytest.mark.skipif(bool(GUEST), reason="filling the pipe takes too long under emulation")
@pytest.mark.slow
def test_a_reader_that_stalls_holds_up_no_kill(lab):
    fifo = lab.dir / "fifo"
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    lab.callback(os.close, reader)
    noise = "for i in $(seq 1500); do /bin/true $(head -c 900 /dev/urandom | base64); done"
    script = f"{noise}; dial -w {LINGER} tcp 192.0.2.7 443 20"
    run = lab.start_run(*shell(script), flags=["--record", fifo]).finish(500)
    assert "fell behind" in run.assert_killed("denied-connection-burst").err


def test_a_learned_policy_passes_its_run_and_kills_it_aimed_elsewhere(lab):
    lab.etc("resolv.conf", "nameserver 192.0.2.53\nsearch corp.test\noptions ndots:5\n")
    lab.dnsmasq("--address=/good.test/192.0.2.10", "--address=/evil.test/192.0.2.66")
    site, database, other = lab.tcp("0.0.0.0"), lab.tcp("192.0.2.20"), lab.tcp("192.0.2.21")

    def job(name="api.good.test", server=database, linger=0):
        return shell(f"reach {site.port} {name}; dial -w {linger} tcp {server.host} {server.port}")

    policy = learn(lab, record(lab, *job(), policy=OBSERVE).recording)
    assert policy["network"] == {"allow": [database.dest, f"api.good.test:{site.port}"]}
    assert lab.run(*job(), policy=policy).assert_survived().lines == ["ok", "ok"]

    heard = site.count
    lab.run(*job(name="api.evil.test", linger=LINGER), policy=policy).assert_killed(LEARNED)
    assert site.count == heard
    lab.run(*job(server=other, linger=LINGER), policy=policy).assert_killed(LEARNED)
    assert other.count == 0


def test_a_tool_is_held_to_the_programs_that_it_ran(lab):
    tools = {"tools": {"build": {"entry": ["make"]}}}
    (lab.work / "Makefile").write_text("all:\n\tuname | cat\nmore:\n\tid\n")
    policy = learn(lab, record(lab, "make", policy={**OBSERVE, **tools}).recording)
    assert policy["tools"]["build"]["exec"] == ["cat", "sh", "uname"]
    lab.run(*shell("id; make"), policy=policy).assert_survived()
    lab.run("make", "more", policy=policy).assert_killed("tool-scope")


def test_a_metadata_address_is_never_learned(lab):
    stand_in = lab.tcp()
    policy = {**OBSERVE, "network": {"metadata": [stand_in.host]}}
    run = record(lab, "dial", "tcp", *stand_in.endpoint, policy=policy)
    lesson = picket(lab, "learn", run.recording).succeed()
    assert "allow" not in json.loads(lesson.out)["network"]
    assert f"left out {stand_in.dest}, a cloud metadata address" in lesson.err
