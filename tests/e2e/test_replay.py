"""Recording a run, replaying it, and learning a policy from it."""

import json
import os
import re

import pytest
from support import (
    LINGER,
    allow,
    assert_inert,
    assert_one_sentence,
    burst,
    limits,
    phoning,
    rule,
    shell,
)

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


def test_a_run_is_judged_in_its_phase_or_in_another(lab):
    listener = lab.tcp()
    policy = {"phases": {"setup": allow(listener.dest), "agent": {}}, "phase": "setup"}
    path = record(lab, *burst(listener, "-w", 0), policy=policy).assert_survived().recording
    assert replay(lab, path) == replay(lab, path, policy) == []

    kill = json.loads(picket(lab, "replay", "--json", "--phase", "agent", path).succeed().out)
    assert (kill["rule"], kill["sandbox"]["phase"]) == ("denied-connection-burst", "agent")
    assert_one_sentence(picket(lab, "replay", "--phase", "x", path), 1, "setup, agent")
    assert_one_sentence(picket(lab, "replay", "--policy", "default", path), 1, '"setup"')
    alone = picket(lab, "replay", "--policy", "default", "--no-phase", path).succeed()
    assert alone.out.endswith("a kill\n")


def test_each_phase_learns_from_the_runs_that_were_in_it(lab):
    servers = {"setup": lab.tcp("192.0.2.20"), "agent": lab.tcp("192.0.2.21")}
    shared = lab.tcp("192.0.2.22")

    def job(server, linger=0):
        return shell(
            f"dial tcp {shared.host} {shared.port}; "
            f"dial -w {linger} tcp {server.host} {server.port}"
        )

    observed = {**OBSERVE, "phases": {"setup": {}, "agent": {}}}
    runs = [record(lab, *job(servers[p]), policy={**observed, "phase": p}) for p in servers]
    policy = learn(lab, *(run.recording for run in runs))
    assert (policy["phase"], policy["network"]) == ("setup", {"allow": [shared.dest]})
    assert policy["phases"] == {p: allow(servers[p].dest, shared.dest) for p in servers}

    agent = {**policy, "phase": "agent"}
    assert lab.run(*job(servers["agent"]), policy=agent).assert_survived().lines == ["ok", "ok"]
    lab.run(*job(servers["setup"], LINGER), policy=agent).assert_killed(LEARNED)
    assert servers["setup"].count == 1


def test_a_task_with_phases_and_calls_replays_as_it_ran(lab):
    mirror, daemon, path = lab.tcp("192.0.2.20"), lab.daemon(), lab.dir / "task.rec"
    denied = rule("connect", {"denied": True}, scope="call")
    policy = {
        "tools": {"fetch": {"entry": "wget"}},
        "phases": {"setup": allow(mirror.dest), "agent": denied},
        "phase": "setup",
    }

    def fetch(call, linger):
        flags = ["--call", call, "--tool", "fetch", "task", "--"]
        return daemon.command("exec", *flags, "dial", "-w", linger, "tcp", *mirror.endpoint)

    daemon.command("create", "--policy", lab.policy(policy), "--record", "task").succeed()
    fetch("c1", 0).succeed()
    daemon.command("set", "--phase", "agent", "task").succeed()
    assert [fetch("c2", LINGER).returncode for _ in range(2)] == [137, 137]
    daemon.command("rm", "--record", path, "task").succeed()
    daemon.wait_for("end", "task")
    path.chmod(0o644)

    def essence(records):
        return [(r["reason"], r["scope"], r["call"], r["sandbox"]["phase"]) for r in records]

    live = essence(daemon.verdicts("task"))
    assert len(live) == 2 and live[0][1:] == ("call", {"id": "c2", "tool": "fetch"}, "agent")
    assert essence(replay(lab, path)) == live
    assert picket(lab, "replay", path).succeed().err == ""
    assert essence(replay(lab, path, {**policy, "description": "judged anew"})) == live
    spared = picket(lab, "replay", "--phase", "setup", path).succeed()
    assert "0 verdicts" in spared.out and "killed 2 calls that this policy spares" in spared.err


def test_a_calls_kill_is_shown_as_a_calls(lab):
    def frame(tag, body):
        return bytes([tag, len(body)]) + body

    def execution(call, program):
        texts = b"".join(bytes([len(text) + 1]) + text + b"\0" for text in (call, program))
        return frame(1, bytes([0, 0, 1, 0, 0]) + texts)

    header = {"start": "0", "clock_offset": "0", "sandbox": {}, "policy": "p"}
    header["events"] = [{}, {"call_id": "text", "program": "text"}]
    own = {"version": 1, "phases": {"agent": {}}, "phase": "agent"}
    text = f"picket recording 1\n{json.dumps(header)}\n{json.dumps(own)}\n"
    path = lab.work / "recording"
    execs = execution(b"c1", b"find") * 2 + execution(b"c\033", b"find")
    path.write_bytes(text.encode() + execs + frame(67, b"\0"))
    policy = lab.policy({**own, **rule("exec", {"program": "find"}, scope="call")})

    first, second, summary = picket(lab, "replay", "--policy", policy, path).succeed().lines
    assert "kill call  [phase agent, call c1] mine: " in first
    assert_inert(second)
    assert summary.endswith("so far, 2 verdicts, 2 of them kills of calls, no kill of the sandbox")
    difference = picket(lab, "replay", "--json", "--compare", policy, path).succeed()
    added = [{"action": "kill", "rule": "mine", "scope": "call"}]
    assert json.loads(difference.out) == {"recording": str(path), "removed": [], "added": added}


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


@pytest.mark.slow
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
