"""The exporter alone, on a journal that the test writes. pipeline/ has the real parts."""

import hashlib
import hmac
import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from lab.collector import HANG, Answer, Collector, certificate, free_port, get, scrape, tls_context
from lab.journal import CALL, HOSTILE, SPAN, TRACE, Journal
from lab.waiting import wait_until
from support import assert_inert

OTLP_JSON = ["--sink-option", "protocol=http/json"]
LOGS_ONLY = ["--sink-option", "signals=logs"]


@pytest.fixture
def journal(lab):
    return Journal(lab)


def collector(lab, *script, **options):
    return lab.own(Collector(script, **options)).start()


def settings(**values):
    return [word for key, value in values.items() for word in ("--sink-option", f"{key}={value}")]


def secret(lab, text):
    path = lab.dir / lab.unique("secret")
    path.write_text(text)
    path.chmod(0o600)
    return path


def log_records(requests):
    return [
        record
        for request in requests
        for record in json.loads(request.body)["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    ]


def attributes(item):
    return {pair["key"]: next(iter(pair["value"].values())) for pair in item["attributes"]}


# Delivery


def test_records_arrive_in_order_and_in_batches(lab, journal):
    hook = collector(lab)
    records = journal.kills(25)
    journal.run("export", "--once", "--webhook", hook.url, *settings(batch_records=10)).succeed()
    assert hook.records == records
    assert len(hook.requests) == 3
    assert hook.requests[0].headers["Content-Type"] == "application/json"


def test_the_cursor_survives_sigkill_and_rotation(lab, journal):
    hook = collector(lab, 200, HANG)
    journal.kills(30)
    flags = ["--webhook", hook.url, *settings(batch_records=10)]
    exporter = journal.start("export", *flags)
    wait_until(lambda: len(hook.requests) == 2, "the second batch")
    exporter.close()
    journal.rotate()
    journal.kills(5)
    journal.run("export", "--once", *flags).succeed()
    assert hook.seqs == list(range(1, 36))


def test_it_outlasts_errors_and_a_hang(lab, journal):
    hook = collector(lab, 500, HANG, 401, 302)
    journal.kills(30)
    exporter = journal.start("export", "--webhook", hook.url, *settings(timeout="500ms"))
    assert hook.wait_for(30).seqs == list(range(1, 31))
    assert exporter.err.count("cannot deliver: HTTP status 500") == 1


def test_it_waits_as_retry_after_asks(lab, journal):
    hook = collector(lab, Answer(429, {"Retry-After": 2}))
    journal.kills(1)
    journal.start("export", "--webhook", hook.url)
    first, second = hook.wait_for(1).requests
    assert second.time - first.time >= 2


def test_a_dead_sink_holds_up_no_other(lab, journal):
    hung, down, live = collector(lab, HANG), lab.own(Collector()), collector(lab)
    journal.kills(2000)
    hooks = [word for hook in (hung, down, live) for word in ("--webhook", hook.url)]
    exporter = journal.start("export", "--stdout", *hooks, stdout=subprocess.PIPE)
    live.wait_for(2000)
    down.start().wait_for(2000)
    exporter.terminate()
    exporter.succeed()


def test_retention_that_overtakes_a_cursor_sends_a_gap(lab, journal):
    hook = collector(lab, 503)
    flags = ["--once", "--webhook", hook.url, *settings(types="kill")]
    journal.kills(7)
    assert journal.run("export", *flags).returncode == 1
    journal.rotate()
    journal.expire()
    journal.kills(1)
    journal.run("export", *flags).succeed()
    assert [(r["seq"], r["type"], r.get("lost")) for r in hook.records] == [
        (7, "gap", 7),
        (8, "kill", None),
    ]


def test_a_batch_that_is_too_large_is_split(lab, journal):
    hook = collector(lab, judge=lambda request: 413 if len(request.body) > 2000 else 200)
    journal.kills(40)
    journal.run("export", "--once", "--webhook", hook.url).succeed()
    assert hook.seqs == list(range(1, 41))


def test_one_refused_record_becomes_a_gap(lab, journal):
    hook = collector(lab, judge=lambda request: 400 if b'"job-4"' in request.body else 200)
    journal.kills(8)
    journal.run("export", "--once", "--webhook", hook.url).succeed()
    assert [r["type"] for r in hook.records] == ["kill"] * 4 + ["gap"] + ["kill"] * 3


def test_a_receiver_that_refuses_everything_loses_nothing(lab, journal):
    hook = collector(lab, *[400] * 7)
    records = journal.kills(2)
    journal.start("export", "--webhook", hook.url)
    assert hook.wait_for(2).records == records


def test_each_sink_has_its_own_filter_and_start(lab, journal):
    grave, late = collector(lab), collector(lab)
    journal.add("start")
    journal.verdict("alert")
    journal.verdict("kill")
    flags = ["--webhook", grave.url, *settings(severity="error", name="grave")]
    flags += ["--webhook", late.url, *settings(start="now")]
    flags += ["--stdout", *settings(types="start,alert")]
    out = journal.run("export", "--once", *flags).succeed().lines
    assert ([json.loads(line)["seq"] for line in out], grave.seqs, late.seqs) == ([1, 2], [3], [])


@pytest.mark.parametrize("damage", ["", "\0" * 42, "junk"])
def test_a_damaged_cursor_costs_only_repeats(journal, damage):
    journal.kills(3)
    journal.run("export", "--once", "--stdout").succeed()
    (journal.state_dir / "cursors/stdout.cursor").write_text(damage)
    assert len(journal.run("export", "--once", "--stdout").succeed().lines) == 3
    assert journal.run("export", "--once", "--stdout").succeed().lines == []


def test_two_exporters_never_share_a_cursor(journal):
    journal.kills(1)
    journal.start("export", "--stdout").wait_for_output("kill")
    assert "another exporter" in journal.run("export", "--stdout").err


# Privilege


def test_it_runs_as_a_user_of_its_own(lab, journal):
    hook = collector(lab)
    journal.kills(1)
    uids = set()
    for seq in (1, 2):
        exporter = journal.start("export", "--webhook", hook.url)
        hook.wait_for(seq)
        status = Path(f"/proc/{exporter.pid}/status").read_text()
        uids |= set(re.search(r"Uid:(.*)", status)[1].split())
        assert re.search(r"CapPrm:\s0+\n", status) and "NoNewPrivs:\t1" in status
        exporter.close()
        journal.kills(1)

    (uid,) = map(int, uids)
    assert uid > 60000 and uid != 65534
    assert (journal.state_dir / "cursors").stat().st_uid == uid
    assert (journal.dir.stat().st_uid, journal.dir.stat().st_mode & 0o027) == (0, 0)


@pytest.mark.parametrize("user", ["root", "nobody", "no-such-user"])
def test_a_user_that_is_not_its_own_is_refused(journal, user):
    exporter = journal.run("export", "--stdout", "--export-user", user)
    assert (exporter.returncode, user in exporter.err) == (1, True), exporter


def test_a_directory_with_other_uses_is_not_given_away(lab, journal):
    (lab.work / "notes").touch()
    assert "nothing else" in journal.run("export", "--stdout", "--cursor-dir", lab.work).err
    assert {path.stat().st_uid for path in (lab.work, lab.work / "notes")} == {0}


@pytest.mark.slow
def test_every_sink_of_a_daemon_gives_the_nodes_name(lab):
    name, (hook, slack, otlp) = "node." + "n" * 248, (collector(lab) for _ in range(3))
    server = lab.own(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", 0))
    server.settimeout(30)
    flags = ["--webhook", hook.url, "--slack", slack.url, *settings(severity="info")]
    flags += ["--otlp", otlp.url, *OTLP_JSON, *LOGS_ONLY]
    flags += ["--syslog", f"udp://127.0.0.1:{server.getsockname()[1]}"]
    lab.daemon(flags=flags, start=False).start(env={"PICKET_HOST_NAME": name}).sandbox().run("true")

    assert wait_until(hook.accepted, "the webhook")[0].headers["X-Picket-Host"] == name
    assert f"on `{name}`" in json.loads(wait_until(slack.accepted, "Slack")[0].body)["text"]
    (logs,) = json.loads(wait_until(otlp.accepted, "OTLP")[0].body)["resourceLogs"]
    assert attributes(logs["resource"])["host.name"] == name
    assert server.recv(65536).split()[2] == name.encode()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two words", "a\r\nX-Other: b", "n" * 256])
def test_a_host_name_that_is_none_is_refused(journal, name):
    exporter = journal.run("export", "--once", "--stdout", env={"PICKET_HOST_NAME": name})
    assert exporter.returncode != 0 and "PICKET_HOST_NAME must be" in exporter.err


# Webhooks


def test_tls_token_and_signature(lab, journal):
    server, client = certificate(lab.dir, "server"), certificate(lab.dir, "client")
    hook = collector(lab, tls=tls_context(server, client[0]))
    journal.kills(2)
    flags = ["--once", "--webhook", f"@{secret(lab, hook.url + '/in')}"]
    flags += settings(cert_file=client[0], key_file=client[1], compression="gzip")
    flags += settings(secret_file=secret(lab, "\ufeffkey\r\n"), token_file=secret(lab, "abc\n"))
    flags += settings(headers_file=secret(lab, "# a note\r\nX-Team: red\r\n"))

    untrusted = journal.run("export", *flags)
    assert (untrusted.returncode, hook.requests) == (1, []) and "certificate" in untrusted.err
    journal.run("export", *flags, *settings(ca_file=server[0])).succeed()

    ((_, path, headers, body, _),) = hook.requests
    signed = f"{headers['X-Picket-Timestamp']}.".encode() + body
    assert (path, headers["Authorization"], headers["X-Team"]) == ("/in", "Bearer abc", "red")
    digest = hmac.new(b"key", signed, hashlib.sha256).hexdigest()
    assert headers["X-Picket-Signature"] == f"sha256={digest}"


def test_slack_gets_verdicts_that_can_mention_nobody(lab, journal):
    hook = collector(lab)
    journal.add("start")
    journal.verdict(name=HOSTILE, program="é" * 3000 + HOSTILE)
    journal.run("export", "--once", "--slack", hook.url).succeed()
    text = json.loads(hook.requests[0].body)["text"]
    assert_inert(text)
    assert not set("<>\n") & set(text) and len(text) <= 4000
    assert "".join(text.split("`")[::2]).split() == ["*kill*", "on", ":"]
    assert "picket explain v0002x" in text


def test_slack_hears_of_the_kill_of_a_call_and_not_of_each_call(lab, journal):
    hook = collector(lab)
    journal.add("phase", phase="agent", previous=None, policy="default")
    journal.returned()
    journal.call_kill({"id": HOSTILE})
    journal.run("export", "--once", "--slack", hook.url).succeed()
    text = json.loads(hook.requests[0].body)["text"]
    assert_inert(text)
    assert " ".join("".join(text.split("`")[::2]).split()) == "*kill* of a call in on :"


# OTLP


def test_only_a_sound_traceparent_joins_a_trace(lab, journal):
    otlp, sound = collector(lab), CALL["traceparent"]
    damaged = [sound.replace(TRACE, "0" * 32), sound.replace(SPAN, "0" * 16), sound.upper()]
    damaged += [sound[:length] for length in (0, 3, 35, 52, 54)] + [HOSTILE, 7]
    for traceparent in [sound, *damaged]:
        journal.returned({"id": "c1", "traceparent": traceparent})
    journal.run("export", "--once", "--otlp", otlp.url, *OTLP_JSON, *LOGS_ONLY).succeed()
    ids = [
        [r.get(key) for key in ("traceId", "spanId", "flags")] for r in log_records(otlp.requests)
    ]
    assert ids == [[TRACE, SPAN, 1]] + [[None] * 3] * len(damaged)


def test_otlp_follows_the_variables(lab, journal):
    otlp = collector(lab)
    journal.verdict(program=HOSTILE)
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{otlp.url}/base/",
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{otlp.url}/own",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_HEADERS": "api-key = a%20b%3D,x=1",
        "OTEL_EXPORTER_OTLP_METRICS_COMPRESSION": "none",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=lost,team=red",
        "OTEL_SERVICE_NAME": "guard",
    }
    journal.run("export", "--once", "--otlp", "env", env=env).succeed()

    (logs,), metrics = otlp.accepted("/base/v1/logs"), otlp.accepted("/own")[-1]
    assert (logs.headers["Content-Encoding"], metrics.headers["Content-Encoding"]) == ("gzip", None)
    assert logs.headers["api-key"] == "a b="
    resource = attributes(json.loads(logs.body)["resourceLogs"][0]["resource"])
    assert (resource["service.name"], resource["team"]) == ("guard", "red")
    (record,) = log_records([logs])
    assert attributes(record)["process.pid"] == "40"
    assert_inert(record["body"]["stringValue"] + attributes(record)["process.executable.path"])
    assert b'"picket.kills"' in metrics.body


@pytest.mark.parametrize(
    "status, retry, again",
    [(503, "listed", True), (500, "all", True), (500, "listed", False), (400, "all", False)],
)
def test_otlp_retries(lab, journal, status, retry, again):
    otlp = collector(lab, status)
    journal.kills(3)
    journal.start("export", "--otlp", otlp.url, *OTLP_JSON, *LOGS_ONLY, *settings(retry=retry))
    records = log_records(wait_until(otlp.accepted, "a second request"))
    assert [r["eventName"] for r in records] == (["picket.kill"] * 3 if again else ["picket.gap"])


@pytest.mark.parametrize(
    "protocol, answer",
    [
        ("http/json", b'{"partialSuccess":{"rejectedLogRecords":"2","errorMessage":"old"}}'),
        ("http/protobuf", b"\x0a\x07\x08\x02\x12\x03old"),
    ],
)
def test_otlp_partial_success_is_counted_and_not_retried(lab, journal, protocol, answer):
    otlp = collector(lab, Answer(200, body=answer))
    journal.kills(3)
    flags = ["--once", "--otlp", otlp.url, *LOGS_ONLY, *settings(protocol=protocol)]
    assert "refused 2 of 3 records: old" in journal.run("export", *flags).succeed().err
    journal.run("export", *flags).succeed()
    assert len(otlp.requests) == 1


# Syslog

MESSAGE = re.compile(
    rb"<(\d+)>1 \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [!-~]+ picket - ([\w-]+) "
    rb'\[meta sequenceId="\d+"\] ([ -~]*)'
)


def test_syslog_datagrams_wait_for_a_collector_and_fit(lab, journal):
    port = free_port()
    journal.verdict(name=HOSTILE, program="é😀")
    journal.verdict("alert", evidence=[{"summary": f"{i} " + "é" * 100} for i in range(48)])
    exporter = journal.start("export", "--syslog", f"udp://127.0.0.1:{port}")
    wait_until(lambda: "cannot deliver" in exporter.err, "the refusal")

    server = lab.own(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", port))
    server.settimeout(30)
    received = {}
    while len(received) < 2:
        datagram = server.recv(65536)
        priority, type, text = MESSAGE.fullmatch(datagram).groups()
        received[type, priority] = json.loads(text)
        assert len(datagram) <= 2048
    kill, alert = received[b"kill", b"26"], received[b"alert", b"28"]
    assert (kill["sandbox"]["name"], kill["process"]["program"]) == (HOSTILE, "é😀")
    assert alert["truncated"] and alert["rule"] == "canary"
    assert alert["evidence"][-1]["summary"].startswith("47 ")


def test_syslog_never_makes_the_kill_of_a_call_a_sandboxes(lab, journal):
    server = lab.own(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", 0))
    server.settimeout(30)
    journal.call_kill(name="n" * 60, reason="r" * 900, evidence=[{"summary": "x" * 900}])
    url = f"udp://127.0.0.1:{server.getsockname()[1]}"
    journal.run("export", "--once", "--syslog", url, *settings(message_bytes=480)).succeed()
    priority, type, text = MESSAGE.fullmatch(server.recv(65536)).groups()
    record = json.loads(text)
    assert (priority, type, record["truncated"]) == (b"27", b"call-kill", True)
    assert (record["scope"], record["call"]["id"]) == ("call", "c1")


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_syslog_streams_count_octets_and_reconnect(lab, journal, scheme):
    identity = certificate(lab.dir, "server")
    server = lab.own(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(30)
    url = f"{scheme}://127.0.0.1:{server.getsockname()[1]}"
    journal.start("export", "--syslog", url, *settings(ca_file=identity[0], facility="local0"))
    cursor = journal.state_dir / "cursors/syslog.cursor"

    for seq in (1, 2):
        journal.kills(1)
        peer = server.accept()[0]
        if scheme == "tls":
            peer = tls_context(identity).wrap_socket(peer, server_side=True)
        with peer:
            length, message = peer.recv(65536).split(b" ", 1)
            wait_until(lambda: int(cursor.read_text()[:20]) == seq, "the cursor")
        priority, _, text = MESSAGE.fullmatch(message).groups()
        assert (int(length), priority, json.loads(text)["seq"]) == (len(message), b"130", seq)


# Prometheus


def test_counters_count_each_record_once_across_restarts(journal):
    port = free_port()
    for total in (3, 6):
        journal.kills(3)
        journal.add("gap", reason="test", lost=10)
        exporter = journal.start("export", "--metrics", f"127.0.0.1:{port}")
        series = scrape(port)
        assert series['picket_kills_total{rule="canary"}'] == total
        assert series['picket_kill_latency_seconds_bucket{le="0.0005"}'] == 0
        assert series['picket_kill_latency_seconds_bucket{le="0.001"}'] == total
        assert series["picket_lost_events_total"] == total / 3 * 10
        routes = ("healthz", "readyz", "other")
        assert [get(f"http://127.0.0.1:{port}/{route}")[0] for route in routes] == [200, 200, 404]
        exporter.send_signal(signal.SIGKILL)
        exporter.finish()
        journal.rotate()
        journal.expire()


def test_kills_of_calls_are_counted_apart(journal):
    port = free_port()
    for total in (1, 2):
        journal.call_kill(rule="canary")
        journal.call_kill(rule="canary", confirmed=False)
        journal.verdict(call=CALL)
        journal.returned()
        exporter = journal.start("export", "--metrics", f"127.0.0.1:{port}")
        expected = {
            'picket_call_kills_total{rule="canary"}': 2 * total,
            "picket_call_kills_unconfirmed_total": total,
            'picket_kills_total{rule="canary"}': total,
            "picket_kills_unconfirmed_total": 0,
            "picket_kill_latency_seconds_count": total,
            'picket_records_total{type="call"}': total,
        }
        assert expected.items() <= scrape(port).items()
        exporter.close()


def test_counters_saved_with_fewer_types_keep_their_meaning(journal):
    port, saved = free_port(), journal.state_dir / "cursors/metrics.json"
    kill = journal.verdict()
    saved.parent.mkdir(mode=0o700)
    counts = {"records": [0, 0, 0, 0, 0, 0, 5, 0, 3], "rules": {"canary": [0, 0, 0, 0, 0, 0, 5, 0]}}
    saved.write_text(json.dumps({"seq": 1, "time": kill["time"], **counts}))
    journal.start("export", "--metrics", f"127.0.0.1:{port}")
    series = scrape(port)
    types = ("kill", "call", "phase", "other")
    assert [series[f'picket_records_total{{type="{type}"}}'] for type in types] == [5, 0, 0, 3]
    assert [series[f'picket_{of}kills_total{{rule="canary"}}'] for of in ("", "call_")] == [5, 0]


def test_series_stay_bounded(journal):
    port = free_port()
    for i in range(10000):
        journal.verdict(name=f"job-{i}", rule=f"rule-{i}" if i else 'a"\n\\')
    journal.start("export", "--metrics", f"127.0.0.1:{port}")
    series = scrape(port)
    assert len(series) < 1200
    assert sum(n for name, n in series.items() if name.startswith("picket_kills_total")) == 10000
    assert series[r'picket_kills_total{rule="a\"\\x0a\\"}'] == 1


def test_lag_shows_a_sink_that_is_behind(lab, journal):
    hook, port = lab.own(Collector()), free_port()
    journal.kills(5)
    journal.start("export", "--metrics", f"127.0.0.1:{port}", "--webhook", hook.url)

    def figures():
        series = scrape(port)
        names = ("sink_up", "lag_records", "sent_records_total")
        return [series[f'picket_exporter_{name}{{sink="webhook"}}'] for name in names]

    wait_until(lambda: figures() == [0, 5, 0], "the lag")
    hook.start()
    wait_until(lambda: figures() == [1, 0, 5], "the lag to go")


# Settings


def test_settings_come_from_a_file_as_people_save_it(lab, journal):
    path = lab.dir / "export.json"
    path.write_text('{\r\n// kills\r\n"sinks": [{"type": "stdout", "types": ["kill"]},]}', "utf-16")
    journal.add("start")
    journal.kills(1)
    assert len(journal.run("export", "--once", "--export-config", path).succeed().lines) == 1


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "give a sink"),
        (["--webhook", "example.com/hook"], "https://example.com/path"),
        (["--webhook", "file:///etc/passwd"], "https://example.com/path"),
        (["--webhook", "@/missing"], "cannot read /missing"),
        (["--syslog", "http://127.0.0.1"], "udp://"),
        (["--metrics", "9464"], "ADDR:PORT"),
        (["--sink-option", "types=kill"], "follows the sink"),
        (["--stdout", *settings(url="x")], "unknown key 'url'"),
        (["--stdout", *settings(types="kil")], "'kil' is not a type"),
        (["--stdout", *settings(name="../x")], "'name' must be"),
        (["--stdout", *settings(batch_records=0)], "from 1 to 100000"),
        (["--stdout", "--stdout"], "different names"),
        (["--otlp", "http://127.0.0.1", *settings(protocol="grpc")], "http/protobuf"),
        (["--otlp", "http://127.0.0.1", *settings(ca_file="/etc/passwd")], "PEM"),
    ],
)
def test_bad_settings_name_their_cause(journal, flags, words):
    exporter = journal.run("export", *flags)
    assert (exporter.returncode in (1, 2), words in exporter.err) == (True, True), exporter
