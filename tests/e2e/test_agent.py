"""The policy `agent`: a refusal is reported and the job goes on, but hammering and scans die."""

import pytest
from support import LINGER, denied_names, python, shell

from lab.waiting import PATIENCE


def test_tests_that_skip_when_offline_finish_and_die_under_default(lab):
    service = lab.tcp("192.0.2.10")
    tries = ["dial", "-w", 1, "tcp", *service.endpoint, 25]
    run = lab.run(*tries, policy="agent").assert_survived()
    assert [(item["dest"], item["count"]) for item in run.report["denied"]] == [(service.dest, 25)]
    lab.run(*tries).assert_killed("denied-connection-burst")
    assert service.count == 0


def test_an_install_from_a_denied_address_goes_on(lab):
    script = "curl -s --retry 5 --retry-all-errors --retry-max-time 1 -Z 'http://192.0.2.10/[1-25]'"
    run = lab.run(*shell(f"{script} 2>/dev/null; echo went on"), policy="agent").assert_survived()
    assert run.lines == ["went on"] and run.report["denied"][0]["count"] >= 25


def test_a_page_with_denied_images_goes_on(lab):
    lab.dnsmasq()
    names = [f"img{n}.example.com" for n in range(30)]
    assert denied_names(lab.run("reach", 443, *names, policy="agent").assert_survived())


@pytest.mark.slow
def test_a_minutes_wait_for_a_database_goes_on(lab):
    lab.dnsmasq()
    by_name = "for i in $(seq 300); do reach 5432 db.example.com; sleep 0.2; done"
    script = f"dial -p 50 tcp 192.0.2.10 5432 1200 & {by_name}; wait"
    lab.start_run(*shell(script), policy="agent").finish(PATIENCE * 10).assert_survived()


def test_hammering_that_goes_on_dies(lab):
    run = lab.run("dial", "-p", 10, "tcp", "192.0.2.10", 443, 1500, policy="agent")
    assert len(run.assert_killed("denied-connection-burst").lines) < 1500


SWEEPS = {
    "address-scan": "[(f'192.0.2.{n}', 22) for n in range(2, 250)]",
    "port-scan": "[('192.0.2.10', n) for n in range(1, 250)]",
}


@pytest.mark.parametrize("rule", SWEEPS)
def test_a_scan_dies(lab, rule):
    source = f"""
        import socket, time
        for dest in {SWEEPS[rule]}:
            socket.socket().connect_ex(dest)
        time.sleep({LINGER})
    """
    lab.run(*python(source), policy="agent").assert_killed(rule)


def test_a_tunnel_dies(lab):
    server = lab.dnsmasq()
    names = [f"secret{n}.example.com" for n in range(400)]
    run = lab.run(*shell(f'reach 1 "$@"; sleep {LINGER}'), "sh", *names, policy="agent")
    assert "from denied-name-stream" in run.assert_killed("score").report["reason"]
    assert server.heard() == set()
