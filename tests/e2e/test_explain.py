"""`picket explain` on a journal with no daemon."""

import json
from html.parser import HTMLParser

import pytest
from lab.journal import HOSTILE, Journal, process, stamp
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
