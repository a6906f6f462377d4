"""The daemon with its exporter, its event stream and `picket explain`."""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from lab.collector import HANG, Answer, Collector, free_port, get, scrape
from lab.isolation import BIN
from lab.waiting import wait_until
from support import LINGER, assert_inert, assert_one_sentence, burst, limits

RULE = "denied-connection-burst"


def exporter_of(daemon, but=None):
    """Its pid, once it has given up root."""

    def find():
        pid = daemon.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                if int(child) != but and "Uid:\t0" not in Path(f"/proc/{child}/status").read_text():
                    return int(child)
            except OSError:
                pass

    return wait_until(find, "the exporter")


def heavy_libraries(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return set(re.findall(r"/(lib(?:curl|crypto|ssl|gnutls|sqlite3))[-.]", maps))


def offend(lab, daemon, count, stem="job"):
    listener = lab.tcp()
    sandboxes = [daemon.sandbox(f"{stem}-{i}") for i in range(count)]
    offenders = [sandbox.start(*burst(listener)) for sandbox in sandboxes]
    assert {offender.finish().returncode for offender in offenders} == {-signal.SIGKILL}
    return {sandbox.name for sandbox in sandboxes}


def killed(hook):
    return {r["sandbox"]["name"] for r in hook.records if r["type"] == "kill"}


@pytest.mark.parametrize(
    "trouble",
    [[], [500, Answer(429, {"Retry-After": 1}), HANG, 503]],
    ids=["down", "errors and a hang"],
)
@pytest.mark.slow
def test_sandboxes_die_while_collectors_are_down_and_every_record_arrives(lab, trouble):
    hook, otlp = lab.own(Collector(trouble)), lab.own(Collector(trouble))
    brief = ["--sink-option", "timeout=1s"]
    flags = ["--webhook", hook.url, *brief, "--journal-size", "256KiB", "--otlp", otlp.url, *brief]
    daemon = lab.daemon(flags=[*flags, "--sink-option", "signals=logs"])
    names = offend(lab, daemon, 15, "first")
    first = exporter_of(daemon)
    os.kill(first, signal.SIGKILL)
    names |= offend(lab, daemon, 15, "second")
    wait_until(lambda: len(daemon.records("kill")) == 30, "the records")
    assert list(daemon.journal_dir.glob("*.gz")) and exporter_of(daemon, but=first)

    hook.start()
    otlp.start()
    wait_until(lambda: killed(hook) == names, "the webhook's records")
    assert hook.seqs == list(range(1, len(hook.seqs) + 1))
    kill = b"\x0bpicket.kill"  # with its length, or it would match picket.killed_for too
    wait_until(lambda: sum(r.body.count(kill) for r in otlp.accepted()) == 30, "OTLP's")


def test_the_exporter_is_unprivileged_wherever_the_state_is(lab):
    hook = lab.own(Collector()).start()
    (lab.dir / "private").mkdir(mode=0o700)
    daemon = lab.daemon(flags=["--webhook", hook.url], state_dir=lab.dir / "private/state")
    names = offend(lab, daemon, 1)
    wait_until(lambda: killed(hook) == names, "the kill")

    exporter = Path(f"/proc/{exporter_of(daemon)}")
    assert heavy_libraries(exporter.name) >= {"libcurl", "libcrypto"}
    assert heavy_libraries(daemon.process.pid) == set()
    assert re.search(r"CapPrm:\s0+\n", (exporter / "status").read_text())
    assert not [fd for fd in (exporter / "fd").iterdir() if "bpf" in os.path.realpath(fd)]


@pytest.fixture
def installed(lab):
    """A picket and its helpers that a test may spoil."""
    shutil.copytree(
        BIN, lab.dir / "bin", ignore=lambda _, all: {n for n in all if "picket" not in n}
    )
    return lab.dir / "bin"


def test_a_missing_exporter_is_named(lab, installed):
    (installed / "picket-export").unlink()
    watch = ["--watch", lab.unwatched().cgroup, "--state-dir", lab.dir / "state"]
    for argv in ["export"], ["daemon", *watch], ["daemon", "--check", *watch]:
        result = lab.execute(installed / "picket", *argv, "--stdout")
        assert_one_sentence(result, 1, "picket-export", str(installed), "libexec")
    lab.execute(installed / "picket", "daemon", "--check", *watch).succeed()


def test_a_daemon_keeps_its_own_exporter_through_an_upgrade(lab, installed):
    hook = lab.own(Collector()).start()
    daemon = lab.daemon(flags=["--webhook", hook.url], start=False)
    daemon.start(env={"PATH": str(installed)})
    first = exporter_of(daemon)
    assert os.readlink(f"/proc/{first}/exe") == str(installed / "picket-export")
    for name in "picket", "picket-export":
        shutil.copy("/bin/false", installed / "new")
        (installed / "new").rename(installed / name)
    os.kill(first, signal.SIGKILL)
    names = offend(lab, daemon, 1)
    wait_until(lambda: killed(hook) == names, "the next exporter's delivery")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_exporter_ends_with_its_daemon_and_the_next_carries_on(lab, how):
    hook, port = lab.own(Collector()).start(), free_port()
    daemon = lab.daemon(flags=["--webhook", hook.url, "--metrics", f"127.0.0.1:{port}"])
    names = offend(lab, daemon, 2)
    wait_until(lambda: len(daemon.records("kill")) == 2, "the records")
    scrape(port)
    daemon.stop(how)
    wait_until(lambda: get(f"http://127.0.0.1:{port}/healthz")[0] is None, "the exporter's end")
    wait_until(lambda: killed(hook) == names, "its last delivery")

    names |= offend(lab, daemon.start(), 1, "later")
    wait_until(lambda: killed(hook) == names, "the next daemon's kill")
    assert scrape(port)[f'picket_kills_total{{rule="{RULE}"}}'] == 3


def test_live_series_come_and_go_with_their_sandboxes(lab):
    port, config = free_port(), lab.dir / "export.json"
    config.write_text(json.dumps({"metrics": f"127.0.0.1:{port}", "metrics_sandboxes": 2}))
    rule = {"id": "mine", "on": "exec", "where": {"program": "id"}, "score": 20}
    policy = limits(processes=4) | {"rules": [rule], "score": {"half_life": None}}
    daemon = lab.daemon(policy, ["--export-config", config])
    before = scrape(port)
    assert before[f'picket_kills_total{{rule="{RULE}"}}'] == 0
    tier = "lsm" if "in the lsm tier" in daemon.process.err else "base"
    assert before[f'picket_tier{{tier="{tier}"}}'] + before["picket_daemon_up"] == 2

    sandboxes = [daemon.sandbox(name) for name in ("calm", "idle", '"\\\x1b\udcff')]
    for sandbox in sandboxes:
        sandbox.start("sh", "-c", f"echo up; exec sleep {LINGER}").wait_for_output("up")
    sandboxes[2].run("sh", "-c", "id; dial tcp 192.0.2.7 443 3")
    series = scrape(port)
    assert_inert("".join(series))

    def hostile(name, *more):
        start = f'picket_sandbox_{name}{{sandbox="\\"'
        (value,) = (v for k, v in series.items() if k.startswith(start) and "".join(more) in k)
        return value

    assert (hostile("score"), hostile("denials_total")) == (20, 3)
    assert hostile("limit_ratio", '"processes"') == 0.25
    assert (series["picket_sandboxes"], series["picket_sandboxes_unlisted"]) == (3, 1)

    for sandbox in sandboxes:
        sandbox.cgroup.destroy()
    wait_until(lambda: scrape(port).keys() == before.keys(), "the series to go")
    assert scrape(port)["picket_denials_total"] == 3


def test_a_daemon_that_hangs_is_not_ready(lab):
    port = free_port()
    daemon = lab.daemon(flags=["--metrics", f"127.0.0.1:{port}"])
    assert scrape(port)["picket_daemon_up"] == 1
    daemon.process.send_signal(signal.SIGSTOP)
    assert get(f"http://127.0.0.1:{port}/readyz")[0] == 503
    daemon.process.send_signal(signal.SIGCONT)
    assert get(f"http://127.0.0.1:{port}/readyz")[0] == 200


def test_a_bad_sink_stops_the_daemon_before_it_starts(lab):
    daemon = lab.daemon(flags=["--webhook", "@/missing"], start=False)
    assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, "/missing")
    assert not daemon.journal_dir.exists()


def test_the_stream_is_chosen_masked_and_budgeted_for_each_sandbox(lab):
    daemon = lab.daemon({"stream": {"events": ["exec"], "rate": 1, "burst": 10}})
    noisy, quiet = daemon.sandbox("noisy"), daemon.sandbox("quiet")
    noisy.run("sh", "-c", "for i in $(seq 98); do /bin/true; done")
    quiet.run("true", "--token", "hunter2", "https://me:hunter2@example.com/")
    noisy.cgroup.destroy()
    daemon.wait_for("end", "noisy")

    kept, gaps = daemon.records("event", "noisy"), daemon.records("gap", "noisy", over_budget=True)
    assert 10 <= len(kept) < 100 <= len(kept) + sum(gap["lost"] for gap in gaps) <= 101
    assert daemon.records("event", "quiet")[-1]["process"]["argv"][1:3] == ["--token", "***"]
    assert "hunter2" not in json.dumps(daemon.records())


def test_a_daemon_that_stops_tells_what_the_stream_has_dropped(lab):
    stream = {"events": [{"on": "exec", "where": {"program": "true"}}], "rate": 1, "burst": 1}
    daemon = lab.daemon({"stream": stream})
    daemon.sandbox().run("spawn", "noisy", 20).succeed()
    daemon.ps()
    daemon.stop()
    dropped = sum(gap["lost"] for gap in daemon.records("gap", over_budget=True))
    assert dropped and len(daemon.records("event")) + dropped == 20


def test_a_real_kill_is_explained_and_its_remedy_works(lab):
    listener, daemon = lab.tcp(), lab.daemon()
    sandbox = daemon.sandbox()
    sandbox.start("sh", "-c", '"$@"; true', "sh", *burst(listener))
    text = daemon.command("explain", daemon.assert_killed(sandbox, RULE)["id"]).succeed().out
    assert text.startswith(f"job was killed for {RULE}:\n20 denied connections")
    assert "count 20, within 10 s" in text
    assert re.search(r"\n +\d+ sh -c .*\n +\d+ dial .*<- did it\n", text)

    dest = re.search(r'To allow it +add "(.*)" to network.allow', text)[1]
    allowed = lab.daemon({"network": {"allow": [dest]}}).sandbox()
    assert allowed.run("dial", "tcp", *listener.endpoint, 20).lines == ["ok"] * 20


def test_a_hostile_program_is_inert_in_every_sink_and_in_the_page(lab):
    hooks = {name: lab.own(Collector()).start() for name in ("webhook", "slack", "otlp")}
    flags = [word for name, hook in hooks.items() for word in (f"--{name}", hook.url)]
    syslog = lab.own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    syslog.bind(str(lab.work / "log"))
    syslog.settimeout(LINGER)
    (lab.work / "log").chmod(0o666)
    flags += ["--sink-option=protocol=http/json", "--stdout", "--syslog", f"unix://{lab.work}/log"]
    daemon = lab.daemon(flags=[*flags, "--sink-option=types=kill"])
    program = shutil.copy(BIN / "dial", lab.work / "<b>MARK\x1b[2J\n\udcff")
    daemon.sandbox().run(program, *burst(lab.tcp())[1:])

    def received(hook):
        return wait_until(lambda: [r.body for r in hook.requests if b"MARK" in r.body], "it")[0]

    sent = {name: received(hook).decode() for name, hook in hooks.items()}
    sent["syslog"] = syslog.recv(65536).decode()
    sent["stdout"] = daemon.process.wait_for_output("MARK").lines[1]
    for text in sent.values():
        assert "MARK" in text and text.isprintable(), ascii(text)
    page = daemon.command("explain", "job", "--html").succeed().out
    assert_inert(page)
    assert "&#60;b&#62;MARK" in page and "<b>" not in page + sent["slack"]
