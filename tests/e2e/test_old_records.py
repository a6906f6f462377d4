"""A collector that refuses records for their age holds up no sink."""

import json
from datetime import datetime, timedelta, timezone

import pytest
from lab.collector import Answer, Collector
from lab.journal import Journal

pytestmark = pytest.mark.slow

HOUR, WEEK = timedelta(hours=1), timedelta(days=7)
SINKS = {
    "otlp": ["--sink-option=protocol=http/json", "--sink-option=signals=logs"],
    "webhook": [],
}


def now():
    return datetime.now(timezone.utc)


def entries(request):
    """Each record's time, type and count of lost records."""
    body = json.loads(request.body)
    if isinstance(body, list):
        return [(datetime.fromisoformat(r["time"]), r["type"], r.get("lost")) for r in body]
    found = []
    for record in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"]:
        values = {pair["key"]: pair["value"] for pair in record["attributes"]}
        time = datetime.fromtimestamp(int(record["timeUnixNano"]) / 1e9, timezone.utc)
        lost = int(values["picket.lost"]["intValue"]) if "picket.lost" in values else None
        found.append((time, values["picket.type"]["stringValue"], lost))
    return found


class Loki:
    """
    Its default limits on one stream: nothing over a week old, or ten minutes ahead, or an hour
    behind the newest that it has. It keeps the rest of a request, and answers with a Status.
    """

    def __init__(self):
        self.kept = []

    def complaint(self, time):
        limit = "oldest acceptable timestamp is: {:%Y-%m-%dT%H:%M:%SZ}".format
        newest = max([kept[0] for kept in self.kept], default=time)
        if time < now() - WEEK:
            return f"entry for stream '{{}}' has timestamp too old: {time}, {limit(now() - WEEK)}"
        if time > now() + HOUR / 6:
            return f"entry for stream '{{}}' has timestamp too new: {time}"
        if time < newest - HOUR:
            return f"ignored, reason: 'entry too far behind, {limit(newest - HOUR)}',"
        return None

    def __call__(self, request):
        complaints = []
        for entry in entries(request):
            if complaint := self.complaint(entry[0]):
                complaints.append(complaint)
            else:
                self.kept.append(entry)
        text = "; ".join(complaints).encode()
        status = bytes([0x12, len(text) & 0x7F | 0x80, len(text) >> 7]) + text
        return Answer(400, body=status) if complaints else 204

    def count(self, type):
        return sum(lost or 1 for _, kept, lost in self.kept if kept == type)


def export(lab, sink, judge, ages):
    journal, collector = Journal(lab), lab.own(Collector(judge=judge)).start()
    for age in ages:
        journal.verdict(time=f"{now() - age:%Y-%m-%dT%H:%M:%S}Z")
    flags = ["--once", f"--{sink}", collector.url, *SINKS[sink], "--sink-option=batch_records=4"]
    err = journal.run("export", *flags).succeed().err
    sent = len(collector.requests)
    journal.run("export", *flags).succeed()
    assert len(collector.requests) == sent
    return err


@pytest.mark.parametrize("sink", SINKS)
@pytest.mark.parametrize("old", [0, 4, 6])
def test_of_a_backlog_only_what_is_too_old_is_lost(lab, sink, old):
    loki = Loki()
    err = export(lab, sink, loki, [2 * WEEK] * old + [n * HOUR for n in range(150, -1, -10)])
    assert (loki.count("kill"), loki.count("gap")) == (16, old)
    assert ("for their age" in err) == bool(old)


@pytest.mark.parametrize("sink", SINKS)
def test_records_behind_the_newest_of_a_stream_become_a_gap(lab, sink):
    loki = Loki()
    export(lab, sink, loki, [0 * HOUR] * 3 + [3 * HOUR] * 5 + [0 * HOUR])
    assert (loki.count("kill"), loki.count("gap")) == (4, 5)


@pytest.mark.parametrize("sink", SINKS)
def test_a_second_complaint_is_not_taken_for_the_first(lab, sink):
    loki = Loki()
    export(lab, sink, loki, [2 * WEEK, -WEEK])
    assert (loki.count("kill"), loki.count("gap")) == (0, 2)


@pytest.mark.parametrize("sink", SINKS)
@pytest.mark.parametrize("age", [WEEK, -WEEK])
def test_a_collector_that_gives_no_reason_gets_a_gap_of_today(lab, sink, age):
    kept = []

    def judge(request):
        if any(abs(now() - time) > HOUR for time, _, _ in entries(request)):
            return 400
        kept.extend(entries(request))
        return 200

    export(lab, sink, judge, [age] * 4 + [0 * HOUR])
    assert sum(lost or 0 for _, _, lost in kept) == 4 and kept[-1][1] == "kill"
