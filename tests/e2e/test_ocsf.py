"""Records as OCSF events, against what version 1.9.0 of the schema requires."""

import json
import socket

import pytest
from lab.collector import Collector
from lab.journal import CALL, HOSTILE, Journal, process, sandbox
from lab.waiting import wait_until
from support import assert_inert, burst, shell

OCSF = ["--sink-option", "format=ocsf"]
EVERY = {"activity_id", "category_uid", "class_uid", "metadata", "severity_id", "time", "type_uid"}
COMMON = EVERY | {"activity_name", "category_name", "class_name", "type_name", "severity"}
COMMON |= {"message", "count", "status", "status_id", "unmapped", "actor", "device"}
COMMON |= {"action", "action_id", "disposition", "disposition_id", "is_alert", "risk_score"}
NETWORK = {"src_endpoint", "dst_endpoint", "connection_info"}
# What each class requires beyond that, and what else it may have.
CLASSES = {
    0: (set(), set()),
    1001: ({"actor", "device", "file"}, set()),
    1003: ({"actor", "device", "kernel"}, set()),
    1007: ({"actor", "device", "process"}, {"exit_code"}),
    2004: ({"finding_info"}, {"evidences", "resources"}),
    4001: ({"src_endpoint"}, NETWORK),
    4003: ({"src_endpoint"}, NETWORK | {"query", "answers"}),
}
OBJECTS = {
    "metadata": {"product", "version"},
    "device": {"type_id", "hostname"},
    "actor": {"process"},
    "process": {"pid"},
    "parent_process": {"pid"},
    "file": {"name", "type_id"},
    "kernel": {"name", "type_id"},
    "finding_info": {"uid"},
    "analytic": {"type_id", "uid"},
    "connection_info": {"direction_id"},
    "query": {"hostname"},
    "answers": {"rdata"},
}


def assert_whole(key, value):
    assert value is not None, key
    if isinstance(value, list):
        for item in value:
            assert_whole(key, item)
    elif isinstance(value, dict) and key != "unmapped":
        assert value and OBJECTS.get(key, set()) <= set(value), (key, value)
        for inner, item in value.items():
            assert_whole(inner, item)


def valid(text):
    event = json.loads(text)
    required, optional = CLASSES[event["class_uid"]]
    assert EVERY | required <= set(event) <= COMMON | required | optional
    assert event["category_uid"] == event["class_uid"] // 1000
    assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
    assert_whole("", event)
    return event


def events(journal):
    return [valid(line) for line in journal.run("export", "--once", "--stdout", *OCSF).lines]


def test_a_kill_is_a_detection_finding(lab):
    journal = Journal(lab)
    offender = process() | {"uid": 0, "ancestors": [process("sh", 30, 1)]}
    record = journal.verdict(process=offender, sandbox=sandbox() | {"container_id": "abc"})
    (event,) = events(journal)
    assert [event[key] for key in ("type_uid", "severity_id", "action_id")] == [200401, 5, 2]
    assert (event["time"], event["unmapped"]) == (1772366401000, record)
    assert (event["finding_info"]["uid"], event["finding_info"]["title"]) == ("v0001x", "canary")
    assert event["device"]["container"] == {"uid": "abc", "name": "job"}
    seen = event["evidences"][0]["process"]
    assert (seen["cmd_line"], seen["user"], seen["sandbox"]) == ("curl -s", {"uid": "0"}, "job")
    assert [ancestor["name"] for ancestor in seen["ancestry"]] == ["sh"]


@pytest.mark.slow
def test_each_record_has_its_class_or_for_want_of_a_field_none(lab):
    journal, by = Journal(lab), {"process": process(HOSTILE)}
    expected = [
        (200401, journal.verdict("alert", HOSTILE)),
        (200401, journal.call_kill()),
        (100701, journal.add("event", event="exec", **by)),
        (100702, journal.add("event", event="exit", exit_code=3, **by)),
        (100104, journal.add("event", event="file", operation="remove", path="/a/b", **by)),
        (100199, journal.add("event", event="file", operation="link", path="/a/b", **by)),
        (100304, journal.add("event", event="syscall", syscall="mount", **by)),
        (400104, journal.add("event", event="failure", addr="192.0.2.1", port=1)),
        (400107, journal.add("event", event="listen", addr="::", port=80, **by)),
        (400301, journal.add("event", event="lookup", name_="example.com", **by)),
        (400302, journal.add("event", event="answer", name_="example.com", addr="192.0.2.1")),
        (99, journal.add("event", event="file", operation="remove", **by)),
        (99, journal.add("event", event="exec")),
        (99, journal.add("kill")),
        (99, journal.returned(CALL)),
        (99, journal.add("gap", reason="test", lost=1)),
        (99, journal.add("of-a-later-version")),
    ]
    # `name` is the sandbox's to Journal.add().
    journal.active.write_text(journal.active.read_text().replace('"name_"', '"name"'))
    found = events(journal)
    assert [event["type_uid"] for event in found] == [uid for uid, _ in expected]
    assert (found[0]["action"], found[1]["metadata"]["event_code"]) == ("Observed", "call-kill")
    assert (found[5]["activity_name"], found[-3]["activity_name"]) == ("link", "call")
    assert found[10]["answers"] == [{"rdata": "192.0.2.1"}] and "dst_endpoint" not in found[10]
    assert_inert("".join(event["message"] for event in found))


@pytest.mark.slow
def test_a_daemons_own_records_are_valid(lab):
    hook, listener = lab.own(Collector()).start(), lab.tcp()
    policy = {"stream": {"events": ["fork", "exec", "exit", "connect"]}}
    daemon = lab.daemon(policy, ["--webhook", hook.url, *OCSF])
    job = daemon.sandbox()
    job.run(*shell("/bin/true; :"))
    job.start(*burst(listener))
    wait_until(lambda: any(event["severity_id"] == 5 for event in hook.records), "the kill")
    assert {valid(json.dumps(e))["type_uid"] for e in hook.records} >= {99, 100701, 100702, 400101}
    denied = next(event for event in hook.records if event["type_uid"] == 400101)
    assert denied["dst_endpoint"] == dict(zip(("ip", "port"), listener.endpoint))
    assert (denied["disposition"], denied["actor"]["process"]["name"]) == ("Blocked", "dial")


@pytest.mark.slow
def test_otlp_has_the_event_for_its_body(lab):
    journal, otlp = Journal(lab), lab.own(Collector()).start()
    journal.verdict(program=HOSTILE)
    journal.run("export", "--once", "--otlp", otlp.url, "--sink-option=protocol=http/json", *OCSF)
    (logs,) = json.loads(otlp.accepted("/v1/logs")[0].body)["resourceLogs"][0]["scopeLogs"]
    assert valid(logs["logRecords"][0]["body"]["stringValue"])["class_uid"] == 2004


@pytest.mark.slow
@pytest.mark.parametrize("host", ["node", "n" * 253])
def test_an_event_that_is_cut_for_syslog_stays_valid(lab, host):
    journal, server = Journal(lab), lab.own(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", 0))
    server.settimeout(30)
    journal.verdict(evidence=[{"summary": "é" * 100}] * 48)
    journal.verdict(name=HOSTILE * 9, program="😀" * 999, rule="r" * 64)
    journal.add("start")
    url = f"udp://127.0.0.1:{server.getsockname()[1]}"
    journal.run("export", "--once", "--syslog", url, *OCSF, env={"PICKET_HOST_NAME": host})
    datagrams = [server.recv(65536).decode("ascii") for _ in range(3)]
    assert max(map(len, datagrams)) <= 2048
    found = [valid(datagram.split("] ", 1)[1]) for datagram in datagrams]
    assert [event["metadata"].get("is_truncated") for event in found] == [True, True, None]
    assert found[0]["finding_info"]["title"] == "canary"


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags, words",
    [
        (["--slack", "http://127.0.0.1:1"], "unknown key 'format'"),
        (["--syslog", "udp://127.0.0.1", "--sink-option=message_bytes=900"], "must be at least"),
    ],
)
def test_a_sink_that_cannot_carry_it_says_so(lab, flags, words):
    exporter = Journal(lab).run("export", "--check", *flags, *OCSF)
    assert exporter.returncode != 0 and words in exporter.err
