"""`picket events` on a journal with no daemon."""

import json
import subprocess

import pytest
from lab.journal import CALL, HOSTILE, Journal, process
from lab.process import NOBODY
from support import assert_inert


@pytest.fixture
def journal(lab):
    journal = Journal(lab)
    journal.add("start", "job-1")
    journal.add("start", "other[1]")
    journal.verdict("alert", "job-1", "metadata-access")
    journal.rotate()
    journal.verdict("kill", "other[1]", "fork-storm")
    journal.add("end", "other[1]", outcome="killed", usage={"wall_seconds": 90, "disk_bytes": 2048})
    return journal


@pytest.mark.parametrize(
    "flags, expected",
    [
        ([], [1, 2, 3, 4, 5]),
        (["--sandbox", "job-*"], [1, 3]),
        (["--sandbox", "other[1]"], [2, 4, 5]),
        (["--rule", "fork-storm", "--rule", "meta*"], [3, 4]),
        (["--type", "kill,end", "--type", "alert"], [3, 4, 5]),
        (["--severity", "error"], [4]),
        (["--since", "2026-03-01 12:00:03", "--until", "2026-03-01T13:00:04+01:00"], [3, 4]),
        (["--since", "1s"], []),
        (["--until", "1 minute ago", "-n", "2", "--type", "start,kill"], [2, 4]),
    ],
)
def test_filters(journal, flags, expected):
    lines = journal.run("events", "--json", *flags, env={"TZ": "UTC"}).succeed().lines
    assert [json.loads(line)["seq"] for line in lines] == expected


def test_it_reads_well(journal):
    assert journal.run("events", "-n", 2, env={"TZ": "UTC"}).succeed().lines == [
        "2026-03-01 12:00:04.000  kill    other[1]      "
        "fork-storm: curl read a canary [curl, pid 40]  id v0004x",
        "2026-03-01 12:00:05.000  end     other[1]      killed after 1.5 min, disk 2 KiB",
    ]


def test_calls_and_phases_read_well(lab):
    journal, killed = Journal(lab), {"outcome": "killed", "exit_code": 137, "killed_for": "canary"}
    journal.add("phase", phase="setup", previous=None, policy="task")
    journal.add("phase", phase="setup", previous="setup", policy="strict")
    journal.add("event", event="exec", process=process(), call={"id": "a b"})
    journal.returned(denied=[{"count": 2}, {"count": 1}], left_running=1, usage={"wall_seconds": 2})
    journal.returned(outcome="timeout", exit_code=124)
    journal.verdict("alert", call=CALL, scope="call", would="kill")
    journal.call_kill(rule="canary")
    journal.returned(scope="call", **killed)
    journal.verdict(call=CALL)
    journal.returned(scope="sandbox", **killed)
    verdict = "c1 (pytest): canary: curl read a canary [curl, pid 40]"
    assert [" ".join(line.split()[2:]) for line in journal.run("events").succeed().lines] == [
        "phase job no phase -> setup, policy task",
        "phase job setup, policy strict",
        "event job in call 'a b': process 40 ran curl -s",
        "call job c1 (pytest): exited with 0 after 2 s, 3 denied, 1 left running",
        "call job c1 (pytest): timed out",
        f"alert job in call {verdict}; would kill the call id v0006x",
        f"kill job only call {verdict} id v0007x",
        "call job c1 (pytest): killed for canary",
        f"kill job in call {verdict} id v0009x",
        "call job c1 (pytest): killed with its sandbox for canary",
    ]

    def seqs(*flags):
        return [json.loads(line)["seq"] for line in journal.run("events", "--json", *flags).lines]

    assert seqs("--type", "phase,call") == [1, 2, 4, 5, 8, 10]
    assert (seqs("--severity", "error"), seqs("--severity", "critical")) == ([7, 9], [9])


def test_hostile_names_are_inert(journal):
    journal.returned({"id": HOSTILE, "tool": HOSTILE}, outcome=HOSTILE, killed_for=HOSTILE)
    journal.add("phase", phase=HOSTILE, previous=HOSTILE + "2", policy=HOSTILE)
    journal.verdict(name=HOSTILE, program=HOSTILE)
    journal.add("event", HOSTILE, event=HOSTILE, **{HOSTILE: [HOSTILE]})
    listing = journal.run("events").succeed()
    assert_inert(listing.out)
    assert len(listing.lines) == 9


def test_it_follows_across_rotation(journal):
    follower = journal.start("events", "-f", "-n", 1).wait_for_output("killed after")
    journal.rotate()
    journal.verdict(rule="later")
    assert len(follower.wait_for_output("later").lines) == 2


def test_following_ends_with_its_reader(journal):
    follower = journal.start("events", "-f", stdout=subprocess.PIPE)
    assert all(follower.stdout.readline() for _ in range(5))
    follower.stdout.close()
    follower.succeed()


@pytest.mark.parametrize("flag", ["--type", "--severity", "--since", "--last"])
def test_a_bad_value_is_named(journal, flag):
    listing = journal.run("events", flag, "soon")
    assert (listing.returncode, "'soon'" in listing.err) == (2, True), listing


def test_it_says_why_there_is_no_journal(lab, journal):
    assert "as root" in journal.run("events", uid=NOBODY).err
    missing = lab.execute("picket", "events", "--state-dir", lab.dir / "none")
    assert (missing.returncode, "no journal in" in missing.err) == (1, True), missing
