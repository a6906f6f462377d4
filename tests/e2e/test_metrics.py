"""The metrics of calls, phases and packs, and of what failed closed."""

import signal

import pytest
from lab.collector import free_port, scrape
from lab.containers import Host
from lab.journal import Journal
from lab.waiting import wait_until
from test_room import dial, fill, remake, small_daemon, wait_for_gap, watching

pytestmark = pytest.mark.slow


def labelled(series, name):
    """The series of one metric that are not 0, by their labels' values."""
    found = {key: value for key, value in series.items() if key.startswith(f"picket_{name}{{")}
    return {" ".join(key.split('"')[1::2]): value for key, value in found.items() if value}


def test_calls_phases_and_packs_are_counted_across_restarts(lab):
    journal, port = Journal(lab), free_port()
    for n in (1, 2):
        journal.returned(usage={"wall_seconds": 0.5})
        journal.returned(outcome="timeout", usage={"wall_seconds": 120})
        journal.add("phase", phase="agent", previous="setup")
        journal.verdict("alert", rule="secrets.send")
        journal.verdict("alert", rule="secrets.search")
        journal.call_kill(rule="persistence.shell")
        journal.verdict(rule="canary")
        exporter = journal.start("export", "--metrics", f"127.0.0.1:{port}")
        series = scrape(port)
        assert labelled(series, "calls_total") == {"exited": n, "timeout": n}
        assert labelled(series, "phase_changes_total") == {"agent": n}
        packs = {"secrets alert": 2 * n, "persistence call_kill": n}
        assert labelled(series, "pack_verdicts_total") == packs
        buckets = labelled(series, "call_duration_seconds_bucket")
        assert [buckets.get(le) for le in ("0.25", "1", "60", "300")] == [None, n, n, 2 * n]
        assert series["picket_call_duration_seconds_sum"] == 120.5 * n
        exporter.terminate()
        exporter.wait()


def test_many_phases_make_few_series(lab):
    journal, port = Journal(lab), free_port()
    for i in range(100):
        journal.add("phase", phase=f"p{i}")
    journal.start("export", "--metrics", f"127.0.0.1:{port}")
    phases = labelled(scrape(port), "phase_changes_total")
    assert (len(phases), phases["other"]) == (64, 37)


def failed_closed(lab, daemon):
    """What an exporter counts in this daemon's journal."""
    port = free_port()
    lab.start("picket", "export", "--state-dir", daemon.state_dir, "--metrics", f"127.0.0.1:{port}")
    return labelled(scrape(port), "failed_closed_total")


@pytest.mark.parametrize("how", ["closed", "open"])
def test_a_sandbox_without_room(lab, how):
    daemon, start = small_daemon(lab, flags=["--on-failure", how])
    fill(start(), 22)
    daemon.sandbox("extra")
    wait_for_gap(daemon, "NOT watched")
    assert failed_closed(lab, daemon) == ({"no_room": 1} if how == "closed" else {})


@pytest.mark.parametrize("how", ["closed", "open"])
def test_a_start_that_no_daemon_took(lab, how):
    host = Host(lab, start_timeout="1s")
    host.configure(how, start_timeout="1s")
    host.daemon.command("reload").succeed()
    host.daemon.stop(signal.SIGKILL)
    container = host.create("job", "true")
    container.begin_start().finish()
    assert container.wait() == (137 if how == "closed" else 0)
    daemon = host.daemon.start()
    wait_until(lambda: "container job" in str(daemon.records("gap")), "the gap")
    assert failed_closed(lab, daemon) == ({"start_refused": 1} if how == "closed" else {})


@pytest.mark.parametrize("tries", [True, False])
def test_a_socket_that_came_before_the_gate(lab, tries):
    daemon = watching(lab, lab.cgroup.path / "fleet/agents", None).start()
    daemon.stop()
    remake(daemon, daemon.watched.path)
    if tries:
        assert dial(daemon.sandbox(), lab.tcp()) == "EPERM"
    wait_for_gap(daemon.start(), "made anew")
    assert failed_closed(lab, daemon) == ({"no_gate": 1} if tries else {})


def test_a_missing_directory_is_counted_until_it_is_back(lab):
    port = free_port()
    daemon = lab.daemon(flags=["--metrics", f"127.0.0.1:{port}"])
    for change, missing in ((daemon.watched.destroy, 1), (daemon.watched.path.mkdir, 0)):
        change()
        wait_until(lambda: scrape(port).get("picket_watches_missing") == missing, "the metric")
