"""`picket explain` on a journal with no daemon."""

import json
from html.parser import HTMLParser

import pytest
from lab.journal import CALL, HOSTILE, Journal, process, stamp
from support import assert_inert


def tell(journal, name="job", program="curl"):
    """A sandbox whose score rose in three steps, beside one that did nothing."""
    journal.add("start", name)
    journal.add("start", "bystander")
    journal.add("event", name, event="exec", process=process("make", 31))
    journal.add("event", "bystander", event="exec", process=process("innocent", 99))
    journal.rotate()
    journal.add("event", name, event="sample", summary="2 processes", processes=2, memory=4096)
    evidence = [
        {"time": stamp(5 + score / 200), "summary": f"{program} tried mount", "event": "syscall"}
        | {"rule": "escape-syscall", "points": 40, "score": score, "process": process(program)}
        for score in (40, 79, 118)
    ]
    ancestors = [{"pid": 30, "argv": ["sh", "-c", "a b"]}, {"pid": 1, "argv": ["agent"]}]
    return journal.verdict(
        name=name,
        rule="score",
        reason=f"{program} took the score to 118",
        process=process(program) | {"ancestors": ancestors},
        limit={"score": 100, "half_life_seconds": 60},
        remedy="raise score.kill",
        score=118,
        evidence=evidence,
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def journal(lab):
    return Journal(lab)


def test_it_tells_the_whole_story(journal):
    text = journal.run("explain", tell(journal)["id"]).succeed().out
    assert text.startswith("job was killed for score:\ncurl took the score to 118\n")
    assert "Limit        score 100, half_life 1 min\n" in text
    assert "To allow it  raise score.kill\n" in text
    assert "  1 agent\n    30 sh -c 'a b'\n      40 curl -s  <- did it\n      31 make -s\n" in text
    assert "-3.000 s  process 31 ran make -s\n" in text
    assert "curl tried mount  [escape-syscall +40, score 79]\n" in text
    assert text.count("+40 escape-syscall") == 3
    assert "innocent" not in text


def test_children_that_are_alike_are_folded(journal):
    for pid in range(50, 60):
        journal.add("event", event="exec", process=process("sleep", pid))
    journal.add("event", event="exec", process=process("date", 70, 55))
    text = journal.run("explain", tell(journal)["id"]).succeed().out
    assert "      50 sleep -s  (and 8 like it)\n      55 sleep -s\n        70 date -s\n" in text


def test_a_name_stands_for_the_latest_kill(journal):
    journal.kills(3)
    kill = tell(journal)
    journal.verdict("alert")
    story = json.loads(journal.run("explain", "--json", "job").succeed().out)
    assert {key: story[key] for key in kill} == kill
    assert [node["depth"] for node in story["tree"]] == [0, 1, 2, 2]
    assert len(story["timeline"]) == 6


@pytest.mark.parametrize("id, words", [("v000", "several ids"), ("gone", "no verdict"), ("", "no")])
def test_an_id_that_picks_no_one_verdict_is_refused(journal, id, words):
    journal.kills(2)
    explain = journal.run("explain", id)
    assert (explain.returncode, words in explain.err) == (1, True), explain


def interleave(journal, call=CALL):
    """Two calls side by side, of which one is killed alone. The sandbox ends much later."""
    journal.add("start")
    for pid, each in enumerate([call, {"id": "c2"}] * 2, 50):
        journal.add("event", event="exec", process=process(f"step{pid}", pid), call=each)
    journal.add("phase", phase="agent", previous="setup", policy="default")
    evidence = [{"time": stamp(journal.seq + 0.5), "summary": "curl ran", "rule": "slow-search"}]
    kill = journal.call_kill(call, evidence=[evidence[0] | {"call": {"id": call["id"]}}])
    journal.returned(call, outcome="killed", killed_for="slow-search", scope="call")
    journal.returned({"id": "c2"})
    journal.returned(call)
    journal.add("end", outcome="exited")
    return kill


def test_the_kill_of_a_call_is_told_call_by_call(journal):
    interleave(journal)
    text = journal.run("explain", "job").succeed().out
    assert text.startswith("call c1 (pytest) of job was killed for slow-search:\n")
    assert "every process of the call is gone" in text and "the sandbox was spared" in text
    processes, steps = text.split("Processes\n")[1].split("What led there\n")
    assert "step52" in processes and "step53" not in processes
    assert [line.strip() for line in steps.splitlines()] == [
        "In no call",
        "-6.000 s  start: picket began to watch",
        "-1.000 s  phase: setup -> agent, policy default",
        "Call c2",
        "-4.000 s  process 51 ran step51 -s",
        "-2.000 s  process 53 ran step53 -s",
        "Call c1 (pytest)",
        "-5.000 s  process 50 ran step50 -s",
        "-3.000 s  process 52 ran step52 -s",
        "-0.500 s  curl ran",
        "0  kill of the call: slow-search: curl read a canary [curl, pid 40]",
        "+1.000 s  call: killed for slow-search",
    ]
    page = Page(journal.run("explain", "--html", "job").succeed().out).text.split("led there")[1]
    places = [page.index(words) for words in ("Call c2", "step53", "Call c1 (pytest)", "step50")]
    assert places == sorted(places)


def test_a_call_is_asked_for_within_its_sandbox(journal):
    first, kill = journal.call_kill({"id": "other"}), journal.verdict(call={"id": "c2"})
    late = journal.call_kill()

    def chosen(*argv):
        return json.loads(journal.run("explain", "--json", *argv).succeed().out)["id"]

    assert chosen("job") == kill["id"]
    assert [chosen("job", "--call", id) for id in ("other", "c1")] == [first["id"], late["id"]]
    assert "no verdict has the id" in journal.run("explain", "other").err
    assert "no verdict in a call 'c9'" in journal.run("explain", "job", "--call", "c9").err


def test_of_many_calls_those_that_matter_and_the_latest_are_shown(journal):
    journal.verdict("alert", call={"id": "early"})
    for i in range(100):
        journal.returned({"id": f"quiet-{i}"})
    journal.verdict(call=CALL)
    text = journal.run("explain", "job").succeed().out
    assert text.startswith("job was killed for canary") and "no rule fired: 92)" in text
    headings = [
        line.split()[1] for line in text.split("led there")[1].split("\n") if "Call" in line
    ]
    assert headings == ["early", *(f"quiet-{i}" for i in range(92, 100)), "c1"]


def test_a_hostile_call_is_inert(lab, journal):
    other = Journal(lab)
    interleave(other)
    honest = Page(other.run("explain", "--html", "job").succeed().out)
    interleave(journal, {"id": HOSTILE, "tool": HOSTILE, "traceparent": HOSTILE})
    html = journal.run("explain", "--html", "job").succeed().out
    assert (Page(html).tags, Page(html).attributes) == (honest.tags, honest.attributes)
    assert_inert(html + journal.run("explain", "job").succeed().out)


def test_hostile_names_are_inert(lab, journal):
    honest = Page(journal.run("explain", "--html", tell(journal)["id"]).succeed().out)
    id = tell(journal, HOSTILE, HOSTILE)["id"]
    journal.run("explain", "--html", lab.dir / "kill.html", id).succeed()
    html = (lab.dir / "kill.html").read_text()
    page = Page(html)

    assert (page.tags, page.attributes) == (honest.tags, honest.attributes)
    assert page.tags.count("svg") == 4 and "<img src=x onerror=alert(1)>" in page.text
    assert "script" not in page.tags and not {"src", "href"} & page.attributes
    assert_inert(html)
    assert_inert(journal.run("explain", id).succeed().out)
    assert_inert(journal.run("explain", "--json", id).succeed().out)
