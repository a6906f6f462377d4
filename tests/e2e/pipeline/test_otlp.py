"""What is sent, as OpenTelemetry's own definitions read it."""

import json
from pathlib import Path

import pytest
from lab.collector import Collector
from lab.isolation import CHECKOUT, host
from lab.journal import CALL, HOSTILE, SPAN, TRACE, Journal, sandbox
from support import assert_inert


def decode(request, signal, encoding):
    modules = f"NODE_PATH={CHECKOUT}/build/otlp/node_modules"
    argv = ["env", modules, "node", Path(__file__).with_name("decode_otlp.js"), signal, encoding]
    decoded = json.loads(host(*argv, input=request.body, capture_output=True).stdout)
    if encoding == "json":
        # A misspelt name would have been dropped on the way.
        assert without_empties(json.loads(request.body)) == without_empties(decoded)
    (resource,) = decoded[f"resource{signal.title()}"]
    assert attributes(resource["resource"])["service.name"] == "picket"
    (scope,) = resource[f"scope{signal.title()}"]
    return scope["logRecords" if signal == "logs" else "metrics"]


def without_empties(value):
    if isinstance(value, dict):
        return {key: without_empties(item) for key, item in value.items() if item != []}
    return [without_empties(item) for item in value] if isinstance(value, list) else value


def plain(value):
    ((kind, inner),) = value.items()
    if kind == "arrayValue":
        return [plain(item) for item in inner["values"]]
    if kind == "kvlistValue":
        return attributes({"attributes": inner["values"]})
    return int(inner) if kind == "intValue" else inner


def attributes(item):
    return {pair["key"]: plain(pair["value"]) for pair in item["attributes"]}


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_logs_and_metrics_decode(lab, encoding):
    journal, otlp = Journal(lab), lab.own(Collector()).start()
    evidence = [{"summary": "x" * 300, "denied": True, "port": 443}]
    journal.verdict(score=12.5, evidence=evidence, sandbox=sandbox() | {"container_id": "abc"})
    journal.verdict("alert", HOSTILE, program=HOSTILE)
    flags = ["--once", "--otlp", otlp.url, "--sink-option", f"protocol=http/{encoding}"]
    journal.run("export", *flags).succeed()

    kill, alert = decode(otlp.accepted("/v1/logs")[0], "logs", encoding)
    assert (kill["timeUnixNano"], kill["eventName"]) == ("1772366401000000000", "picket.kill")
    assert (kill["severityNumber"], alert["severityNumber"]) == (20, 13)
    assert plain(kill["body"]) == "kill job: canary: curl read a canary [curl, pid 40]"
    expected = {
        "process.pid": 40,
        "process.command_args": ["curl", "-s"],
        "container.id": "abc",
        "security_rule.name": "canary",
        "picket.sandbox.name": "job",
        "picket.seq": 1,
        "picket.score": 12.5,
        "picket.confirmed": True,
        "picket.evidence": evidence,
    }
    assert {key: attributes(kill)[key] for key in expected} == expected
    assert_inert(plain(alert["body"]) + attributes(alert)["picket.sandbox.name"])

    metrics = {m["name"]: m for m in decode(otlp.accepted("/v1/metrics")[-1], "metrics", encoding)}
    kills = metrics["picket.kills"]["sum"]
    assert (kills["aggregationTemporality"], kills["isMonotonic"]) == (2, True)
    assert {attributes(p)["rule"]: p["asDouble"] for p in kills["dataPoints"]}["canary"] == 1
    (latency,) = metrics["picket.kill_latency"]["histogram"]["dataPoints"]
    assert (latency["count"], latency["sum"], latency["bucketCounts"][2]) == ("1", 0.0008, "1")
    assert len(latency["bucketCounts"]) == len(latency["explicitBounds"]) + 1
    assert metrics["picket.exporter.lag"]["unit"] == "s"


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_a_calls_records_join_its_trace(lab, encoding):
    journal, otlp = Journal(lab), lab.own(Collector()).start()
    journal.call_kill(sandbox=sandbox() | {"phase": "agent"})
    journal.returned(CALL | {"traceparent": f"00-{TRACE}-{SPAN}-00"})
    journal.returned({"id": "c2"})
    flags = ["--once", "--otlp", otlp.url, "--sink-option", f"protocol=http/{encoding}"]
    journal.run("export", *flags).succeed()

    records = decode(otlp.accepted("/v1/logs")[0], "logs", encoding)
    assert [[r.get(key) for key in ("traceId", "spanId", "flags")] for r in records] == [
        [TRACE, SPAN, 1],
        [TRACE, SPAN, 0],
        [None, None, None],
    ]
    expected = {"call.id": "c1", "call.tool": "pytest", "sandbox.phase": "agent", "scope": "call"}
    assert {key: attributes(records[0])[f"picket.{key}"] for key in expected} == expected
    assert plain(records[0]["body"]).startswith("kill job: only call c1 (pytest): slow-search: ")
    assert (records[0]["severityNumber"], records[1]["eventName"]) == (17, "picket.call")

    metrics = {m["name"]: m for m in decode(otlp.accepted("/v1/metrics")[-1], "metrics", encoding)}
    for name, count in (("picket.call_kills", 1), ("picket.kills", 0)):
        assert sum(point["asDouble"] for point in metrics[name]["sum"]["dataPoints"]) == count
