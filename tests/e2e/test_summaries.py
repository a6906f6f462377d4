"""Readers that pass over archives give what they would have given by reading them."""

import gzip
import json
import random
import shutil
import signal

import pytest
from lab.journal import Journal, sandbox, stamp, summarized
from lab.waiting import wait_until

NAMES = ["job", "job[1]", "rare", "other"]
FILTERS = [
    [],
    ["--sandbox", "rare"],
    ["--sandbox", "job[1]", "--sandbox", "nobody"],
    ["--sandbox", "r*"],
    ["--rule", "fork-storm"],
    ["--call", "c7"],
    ["--type", "gap"],
    ["--type", "kill,phase", "--sandbox", "job"],
    ["--severity", "warning"],
    ["--severity", "critical"],
    ["--since", stamp(200)],
    ["--until", stamp(90)],
    ["--since", stamp(100), "--until", stamp(140), "--type", "event,gap"],
]


def fill(journal, seed):
    """Segments of all sizes, with a clock that steps both ways, holes, and names used again."""
    dice, offset = random.Random(seed), 0
    for _ in range(30):
        name = dice.choices(NAMES, [9, 3, 1, 9])[0]
        who = sandbox(name) | {"id": f"{NAMES.index(name)}{journal.seq // 60:015}"}
        for _ in range(dice.choice([1, 5, 25])):
            offset += dice.choices([0, -150, 150], [60, 1, 1])[0]
            members = {"sandbox": who, "time": stamp(journal.seq + offset)}
            call = {"call": {"id": f"c{dice.randrange(9)}"}}
            match dice.randrange(40):
                case 0:
                    journal.verdict(rule=dice.choice(["canary", "fork-storm"]), **members)
                case 1:
                    journal.verdict("alert", **call, **members)
                case 2:
                    journal.call_kill(**call, **members)
                case 3 if dice.randrange(2):
                    journal.seq += 2
                case _:
                    journal.add("event", summary="an event", **call, **members)
        if journal.active.stat().st_size:
            journal.rotate()
    journal.add("event", summary="the last")


def twin(lab, journal):
    """The same records, as plain text, which has no summary."""
    copy = Journal(lab)
    shutil.rmtree(copy.dir)
    shutil.copytree(journal.dir, copy.dir)
    for archive in copy.dir.glob("*.gz"):
        archive.with_suffix("").write_bytes(gzip.decompress(archive.read_bytes()))
        archive.unlink()
    return copy


def assert_same_events(journal, whole):
    for flags in FILTERS:
        expected = whole.run("events", "--json", *flags).succeed().lines
        assert journal.run("events", "--json", *flags).succeed().lines == expected, flags
        for last in (0, 1, 10, 150):
            lines = journal.run("events", "--json", "-n", last, *flags).succeed().lines
            assert lines == (expected[-last:] if last else []), (flags, last)


def assert_same_explanations(journal, whole):
    verdicts = map(json.loads, whole.run("events", "--json", "--severity", "warning").lines)
    verdicts = [verdict for verdict in verdicts if verdict["type"] != "gap"]
    ids = {*NAMES, "nobody", "v00", "v001", "v002", *(v["sandbox"]["id"] for v in verdicts)}
    questions = [[id] for id in ids | {v["id"][:n] for v in verdicts[::3] for n in (5, 6)}]
    for question in questions + [[name, "--call", call] for name in NAMES for call in ("c1", "c2")]:
        got, expected = (j.run("explain", "--json", *question) for j in (journal, whole))
        assert (got.out, got.err) == (expected.out, expected.err), question


@pytest.mark.parametrize("seed", range(4))
def test_the_results_are_those_of_a_full_scan(lab, seed):
    journal = Journal(lab)
    fill(journal, seed)
    journal.summarize()
    # One from the middle, which leaves a gap between two archives that are whole.
    sorted(journal.dir.glob("*.gz"))[12].unlink()
    whole = twin(lab, journal)
    assert_same_events(journal, whole)
    assert_same_explanations(journal, whole)


@pytest.mark.slow
def test_a_journal_of_an_earlier_release_is_read_before_and_after(lab):
    journal = Journal(lab)
    fill(journal, 4)
    assert_same_events(journal, twin(lab, journal))
    before = {path: path.read_bytes() for path in journal.dir.glob("*.gz")}
    journal.summarize()
    for path, packed in before.items():
        assert path.read_bytes().startswith(packed)
        assert lab.execute("zcat", path).succeed().out == gzip.decompress(packed).decode()


@pytest.mark.slow
def test_an_archive_that_cannot_match_is_not_read(lab):
    journal = Journal(lab)
    journal.verdict(name="old")
    journal.rotate()
    new = journal.verdict(name="new")
    journal.summarize()
    # Stored as it is, the other record has the same length. Only a reader would find it.
    (archive,) = journal.dir.glob("*.gz")
    text = gzip.decompress(archive.read_bytes())
    archive.write_bytes(packed := gzip.compress(text, 0))
    journal.summarize()
    summary = archive.read_bytes()[len(packed) :]
    forged = text.replace(b'"old"', b'"new"').replace(b"T12", b"T13")
    archive.write_bytes(gzip.compress(forged, 0) + summary)

    assert len(journal.run("events", "--json", "--sandbox", "n*").lines) == 2
    for flags in (["--sandbox", "new"], ["--since", stamp(2), "--type", "kill"]):
        assert list(map(json.loads, journal.run("events", "--json", *flags).lines)) == [new]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut", "flipped", "keys", "renamed"])
def test_a_summary_that_is_damaged_or_anothers_is_not_believed(lab, damage):
    journal = Journal(lab)
    for name in ("first", "second"):
        journal.add("start", name)
        journal.rotate()
    journal.summarize()
    first, second = sorted(journal.dir.glob("*.gz"))
    data = bytearray(second.read_bytes())
    if damage == "flipped":
        data[-20] ^= 1
    elif damage == "keys":
        keys = data.rindex(b"\x1f\x8b\x08\x04") + 16
        data[keys : keys + 8] = bytes(8)
    elif damage == "renamed":
        summary = first.read_bytes()[first.read_bytes().rindex(b"\x1f\x8b\x08\x04") :]
        data[data.rindex(b"\x1f\x8b\x08\x04") :] = summary
    second.write_bytes(data[:-5] if damage == "cut" else data)
    assert len(journal.run("events", "--sandbox", "second").succeed().lines) == 1


@pytest.mark.slow
@pytest.mark.parametrize("count", [1000, 9000], ids=["many", "too-many"])
def test_each_of_an_archives_sandboxes_is_found(lab, count):
    journal = Journal(lab)
    names = [journal.add("start", f"job-{i}")["sandbox"]["name"] for i in range(count)]
    journal.rotate()
    journal.summarize()
    for name in names[:: count // 40]:
        assert len(journal.run("events", "--sandbox", name).lines) == 1


@pytest.mark.slow
def test_a_damaged_archive_is_left_alone(lab):
    journal = Journal(lab)
    for _ in range(2):
        journal.kills(50)
        journal.rotate()
    first, second = sorted(journal.dir.glob("*.gz"))
    first.write_bytes(cut := first.read_bytes()[:-200])
    lab.daemon(state_dir=journal.state_dir)
    wait_until(lambda: summarized(second), "the next one's summary")
    assert first.read_bytes() == cut
    assert "lost" in journal.run("events", "--json", "--type", "gap").succeed().out


@pytest.mark.slow
def test_a_daemon_that_is_killed_as_it_summarizes_loses_nothing(lab):
    journal = Journal(lab)
    for _ in range(150):
        journal.kills(60)
        journal.rotate()
    expected = journal.run("events", "--json", "--type", "kill").lines
    daemon = lab.daemon(state_dir=journal.state_dir, start=False)
    archives = sorted(journal.dir.glob("*.gz"))
    for archive in archives[10::30]:
        process = lab.start("picket", "daemon", *daemon.flags)
        wait_until(lambda: summarized(archive), "a summary")
        process.send_signal(signal.SIGKILL)
        process.wait()
        assert journal.run("events", "--json", "--type", "kill").lines == expected
    daemon.start()
    wait_until(lambda: all(map(summarized, archives)), "every summary")
    assert journal.run("events", "--json", "--type", "kill").lines == expected
