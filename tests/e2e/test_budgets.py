"""limits.egress_to: what may be sent to each destination."""

import json

import pytest
from support import LINGER, allow, limits, python

from lab.sites import Recorder, hello, server_hello

KIB = 1 << 10
API, OTHER = "api.good.test", "other.good.test"

# Each argument is HOST:PORT:KIB, or HOST:PORT:KIB:ADDRESS to look HOST up and send to ADDRESS.
SEND = """
    import socket, sys, time
    for target in sys.argv[2:]:
        host, port, kib, *address = target.split(":")
        socket.gethostbyname(host)
        with socket.create_connection(([*address, host][0], int(port))) as peer:
            peer.sendall(bytes(int(kib) << 10))
            peer.shutdown(socket.SHUT_WR)
            while peer.recv(1 << 20):
                pass
    time.sleep(int(sys.argv[1]))
"""


def send(*targets, linger=0):
    return python(SEND, linger, *(":".join(map(str, target)) for target in targets))


def budgets(entries, *allowed):
    return {**allow(*allowed or ["*.good.test"]), **limits(egress_to=entries)}


@pytest.fixture
def sink(lab):
    lab.dnsmasq(
        *(f"--host-record={API},192.0.2.{i}" for i in (10, 11)),
        *(f"--address=/{OTHER}/192.0.2.20", "--address=/shared.good.test/192.0.2.30"),
    )
    return lab.tcp("0.0.0.0", reply=bytes(2048 * KIB))


def test_a_budget_covers_all_the_addresses_of_its_name(lab, sink):
    policy = budgets({f"{API}:{sink.port}": "500KiB"})
    first, second = ((API, sink.port, 300, f"192.0.2.{i}") for i in (10, 11))
    lab.run(*send(first, (OTHER, sink.port, 2000)), policy=policy).assert_survived()
    before = sink.bytes
    run = lab.run(*send(first, second, linger=LINGER), policy=policy).assert_killed("egress-volume")
    assert sink.bytes - before <= 500 * KIB
    assert f"sent to {API}:{sink.port} (limit: 500 KiB)" in run.report["reason"]
    assert f'raise "{API}:{sink.port}" in limits.egress_to' in run.report["remedy"]


@pytest.mark.slow
def test_a_wildcard_is_one_budget_and_a_narrower_entry_takes_its_place(lab, sink):
    policy = budgets({"*": "100KiB", API: "10MiB"})
    little = [(name, sink.port, 70) for name in (OTHER, "shared.good.test")]
    run = lab.run(*send((API, sink.port, 2000), little[0]), policy=policy).assert_survived()
    assert run.report["usage"]["ingress_bytes"] >= 4096 * KIB
    lab.run(*send(*little, linger=LINGER), policy=policy).assert_killed("egress-volume")


@pytest.mark.slow
def test_a_budget_has_its_ports_and_may_be_for_addresses(lab, sink):
    spare = lab.tcp("192.0.2.7")
    policy = budgets({f"192.0.2.0/28:{sink.port}": "100KiB"}, "192.0.2.0/24")
    elsewhere = [(*spare.endpoint, 500), ("192.0.2.99", sink.port, 500)]
    lab.run(*send(*elsewhere), policy=policy).assert_survived()
    command = send(("192.0.2.7", sink.port, 500), linger=LINGER)
    lab.run(*command, policy=policy).assert_killed("egress-volume")


@pytest.mark.slow
def test_datagrams_and_names_from_the_hosts_file_count(lab):
    lab.etc("hosts", f"192.0.2.10 {API}\n")
    sink = lab.udp("192.0.2.10")
    script = f"""
        import socket, sys, time
        sock = socket.socket(type=socket.SOCK_DGRAM)
        for _ in range(int(sys.argv[1])):
            sock.sendto(bytes(1024), ("{API}", {sink.port}))
        time.sleep(int(sys.argv[2]))
    """
    policy = budgets({API: "10KiB"}, API)
    lab.run(*python(script, 10, 0), policy=policy).assert_survived()
    lab.run(*python(script, 11, LINGER), policy=policy).assert_killed("egress-volume")
    assert sink.count == 20


@pytest.mark.slow
def test_at_a_shared_address_bytes_count_for_the_server_name(lab, sink):
    lab.own(Recorder("192.0.2.30", 443, server_hello()))
    tight, free = "a.shared.good.test", "b.shared.good.test"

    def upload(name, linger):
        return python(
            f"""
            import socket, time
            socket.gethostbyname("{tight}")
            with socket.create_connection(("{free}", 443)) as peer:
                peer.sendall({hello(name)!r})
                peer.recv(4096)
                peer.sendall(bytes(500 << 10))
                peer.shutdown(socket.SHUT_WR)
                peer.recv(1)
            time.sleep({linger})
        """
        )

    policy = budgets({tight: "100KiB"})
    lab.run(*upload(free, 0), policy=policy).assert_survived()
    lab.run(*upload(tight, LINGER), policy=policy).assert_killed("egress-volume")


@pytest.mark.slow
def test_a_tool_has_budgets_of_its_own(lab, sink):
    def policy(entry):
        tool = {"entry": [entry], **limits(egress_to={API: "100KiB"})}
        return {**allow(API), "tools": {"mine": tool}}

    lab.run(*send((API, sink.port, 500)), policy=policy("git")).assert_survived()
    run = lab.run(*send((API, sink.port, 500), linger=LINGER), policy=policy("python3"))
    assert "tools.mine.limits.egress_to" in run.assert_killed("egress-volume").report["remedy"]


@pytest.mark.slow
def test_what_was_spent_carries_over_a_phase_and_a_restart(lab, sink):
    phases = {"setup": limits(egress_to={API: "1MiB"}), "agent": limits(egress_to={API: "500KiB"})}
    path = lab.policy({**allow(API), "phases": phases, "phase": "setup"})
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    job.start("sleep", LINGER)
    job.run(*send((API, sink.port, 300))).succeed()
    daemon.stop()
    daemon.start()
    path.write_text(json.dumps({**json.loads(path.read_text()), "phase": "agent"}))
    daemon.command("reload").succeed()
    job.run(*send((API, sink.port, 100))).succeed()
    job.start(*send((API, sink.port, 200), linger=LINGER))
    assert daemon.assert_killed(job, "egress-volume")["evidence"][-1]["budget"] == API


@pytest.mark.slow
def test_under_observe_each_budget_is_reported_once_and_a_replay_agrees(lab, sink):
    policy, recording = budgets({API: "100KiB", OTHER: "100KiB"}), lab.dir / "run.rec"
    command = send((API, sink.port, 500), (OTHER, sink.port, 500))
    run = lab.run(*command, policy={**policy, "mode": "observe"}, flags=["--record", recording])
    assert run.assert_survived(alerts=["egress-volume"]).alerts == ["egress-volume"] * 2
    assert sink.bytes == 1000 * KIB

    def replay(document):
        return lab.execute("picket", "replay", "--policy", lab.policy(document), recording)

    assert f"sent to {API}" in replay(policy).out
    wider = replay(budgets({API: "1GiB"}))
    assert "egress-volume" not in wider.out
    assert f"the one for {API} may be missed" in wider.out + wider.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "entries, status, words",
    [
        ({"https://a.test": "1MiB"}, 1, "not a URL"),
        ({API: "lots"}, 1, "lots"),
        ([API], 1, "must be an object"),
        ({API: "1MiB", f"{API.upper()}.": "2MiB"}, 1, "the same destination"),
        ({f"{i}.good.test": "1MiB" for i in range(33)}, 1, "at most 32"),
        ({"api.goood.test": "1MiB"}, 0, "nothing counts against"),
    ],
)
def test_check_says_what_is_wrong(lab, entries, status, words):
    check = lab.execute("picket", "check", lab.policy(budgets(entries)))
    assert bool(check.returncode) == bool(status), check
    assert words in check.out + check.err, check
