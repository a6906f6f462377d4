"""`picket why` in real containers, whose image has no library."""

import json
from pathlib import Path

import pytest
from node import OFFENCE, records, run, until
from test_engines import ENGINES, IMAGE, Engine

pytestmark = pytest.mark.usefixtures("wide_hook")

OPTIONS = "--label picket.policy=agent -v /var/lib/picket/guest:/run/picket:ro"
WHY = "/run/picket/picket why --json"


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, archive):
    return Engine(request.param, archive)


def why(engine, name):
    """An emulated guest can be slower than `why` is patient."""
    command = f"exec {name} sh -c '{WHY} >/tmp/why && cat /tmp/why'"
    denials = json.loads(until(lambda: engine(command, None), f"the feed of {name}"))
    return [(denial["dest"], denial["count"]) for denial in denials]


def test_a_container_has_its_feed_from_its_first_instruction(engine):
    command = "cat /run/picket/feed/denied.jsonl"
    assert engine(f"run --rm --network none {OPTIONS} {IMAGE} {command}") == ""
    until(lambda: not any(Path("/var/lib/picket/feeds").iterdir()), "the removal of its feed")


def test_each_sees_its_own_denials_and_keeps_them_over_a_restart(engine):
    denied, other = (engine.run(f"-d {OPTIONS}", "sleep 3600") for _ in range(2))
    try:
        engine(f"exec {denied} {OFFENCE}", 1)
        assert why(engine, denied) == [("192.0.2.1:80", 1)]
        assert why(engine, other) == []
        write = "sh -c 'exec 2>&1; echo >>/run/picket/feed/denied.jsonl'"
        assert "can't create" in engine(f"exec {denied} {write}", None)

        run("systemctl restart picket")
        engine(f"exec {denied} {OFFENCE}", 1)
        assert why(engine, denied) == [("192.0.2.1:80", 1)] * 2  # each exec is a call
        assert not records(denied, "gap", "alert", "kill")
    finally:
        engine(f"kill {denied} {other}")
        engine(f"rm {denied} {other}")
