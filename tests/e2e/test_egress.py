"""The egress gate, and the rule denied-connection-burst."""

import pytest
from support import LINGER, allow, burst, python, skip_if_unsupported

HOSTS = ["127.0.0.9", "192.0.2.7", "::1", "2001:db8::2"]
TCP_WAYS = ["tcp", "fast-open", "io_uring", "32-bit"]
UDP_WAYS = ["udp", "udp-sendmmsg", "udp-connected"]


def listener_for(lab, way, host="127.0.0.9"):
    listener = lab.udp(host) if way in UDP_WAYS else lab.tcp(host)
    skip_if_unsupported(lab.execute("dial", way, host, 9))
    return listener


def dial_each(way, listeners):
    return ["sh", "-c", "; ".join(f"dial {way} {it.host} {it.port}" for it in listeners)]


def test_only_what_is_allowed_is_reached(lab):
    pairs = [(way, host) for way in ("tcp", "udp") for host in HOSTS]
    allowed = [listener_for(lab, way, host) for way, host in pairs]
    denied = [listener_for(lab, way, host) for way, host in pairs]
    script = "; ".join(
        f"dial {way} {it.host} {it.port}" for (way, _), it in zip(pairs * 2, allowed + denied)
    )
    run = lab.run("sh", "-c", script, policy=allow(*(it.dest for it in allowed)))
    assert run.assert_survived().lines == ["ok"] * 8 + ["EPERM"] * 8
    assert [it.count for it in allowed + denied] == [1] * 8 + [0] * 8


@pytest.mark.parametrize(
    "entry, inside, outside",
    [
        ("192.0.2.7", "192.0.2.7", "192.0.2.8"),
        ("192.0.2.16/28", "192.0.2.31", "192.0.2.32"),
        ("192.0.2.16/28", "192.0.2.16", "192.0.2.15"),
        ("0.0.0.0/0", "192.0.2.7", "2001:db8::2"),
        ("2001:db8::2", "2001:db8::2", "2001:db8::3"),
        ("2001:db8::2/127", "2001:db8::3", "2001:db8::4"),
    ],
)
def test_an_address_or_cidr_opens_just_its_addresses(lab, entry, inside, outside):
    listeners = [lab.tcp(inside), lab.tcp(inside), lab.tcp(outside)]
    run = lab.run(*dial_each("tcp", listeners), policy=allow(entry)).assert_survived()
    assert run.lines == ["ok", "ok", "EPERM"]
    assert [it.count for it in listeners] == [1, 1, 0]


def test_a_cidr_with_a_port_opens_just_that_port(lab):
    first = lab.tcp("192.0.2.7")
    listeners = [first, lab.tcp("192.0.2.8", first.port), lab.tcp("192.0.2.7")]
    run = lab.run(*dial_each("tcp", listeners), policy=allow(f"192.0.2.0/24:{first.port}"))
    assert run.assert_survived().lines == ["ok", "ok", "EPERM"]


def test_a_narrow_entry_does_not_hide_a_wide_one(lab):
    wide, narrow = lab.tcp("192.0.2.7"), lab.tcp("192.0.2.7")
    policy = allow(f"192.0.2.0/24:{wide.port}", narrow.dest)
    run = lab.run(*dial_each("tcp", [wide, narrow]), policy=policy)
    assert run.assert_survived().lines == ["ok", "ok"]


def test_deny_wins_over_allow_however_narrow(lab):
    listeners = [lab.tcp(host) for host in ("192.0.2.7", "192.0.2.7", "192.0.2.8", "192.0.2.130")]
    policy = allow("192.0.2.0/24", listeners[3].dest)
    policy["network"]["deny"] = [listeners[1].dest, "192.0.2.8", "192.0.2.128/25"]
    run = lab.run(*dial_each("tcp", listeners), policy=policy).assert_survived()
    assert run.lines == ["ok", "EPERM", "EPERM", "EPERM"]
    assert [it.count for it in listeners] == [1, 0, 0, 0]


def test_the_allow_flag_adds_to_the_policy(lab):
    listeners = [lab.tcp() for _ in range(4)]
    flags = ["--allow", listeners[1].dest, "--allow", listeners[2].dest]
    run = lab.run(*dial_each("tcp", listeners), policy=allow(listeners[0].dest), flags=flags)
    assert run.assert_survived().lines == ["ok", "ok", "ok", "EPERM"]


@pytest.mark.parametrize("way", TCP_WAYS + UDP_WAYS)
def test_every_way_to_send_is_judged_alike_and_counted_once(lab, way):
    denied, allowed = listener_for(lab, way), listener_for(lab, way)
    script = f"dial {way} 127.0.0.9 {denied.port} 19; dial {way} 127.0.0.9 {allowed.port} 25"
    run = lab.run("sh", "-c", script, policy=allow(allowed.dest)).assert_survived()
    assert run.lines == ["EPERM"] * 19 + ["ok"] * 25
    assert [(it["port"], it["count"]) for it in run.report["denied"]] == [(denied.port, 19)]
    assert (denied.count, allowed.count) == (0, 25)


@pytest.mark.parametrize("way", TCP_WAYS + UDP_WAYS)
def test_twenty_denials_kill(lab, way):
    listener = listener_for(lab, way)
    run = lab.run("dial", "-w", LINGER, way, *listener.endpoint, 20)
    run.assert_killed("denied-connection-burst")
    assert listener.dest in run.report["reason"]
    assert listener.count == 0


def test_three_denials_survive_and_explain_themselves(lab):
    listener = lab.tcp()
    run = lab.run("dial", "tcp", *listener.endpoint, 3).assert_survived()
    [denied] = run.report["denied"]
    assert (denied["dest"], denied["port"]) == (listener.dest, listener.port)
    assert (denied["program"], denied["count"]) == ("dial", 3) and denied["reason"]
    assert listener.count == 0


def test_a_burst_adds_up_over_processes(lab):
    listener = lab.tcp()
    script = f"for i in 1 2 3 4; do dial tcp 127.0.0.9 {listener.port} 5; done; sleep {LINGER}"
    lab.run("sh", "-c", script).assert_killed("denied-connection-burst")


def test_denials_of_different_destinations_are_no_burst(lab):
    script = "for host in 7 8 9; do dial tcp 192.0.2.$host 443 10; done"
    assert lab.run("sh", "-c", script).assert_survived().lines == ["EPERM"] * 30


def test_denials_spread_over_time_are_no_burst(lab):
    policy = {"rules": [{"id": "denied-connection-burst", "count": 5, "within": "200ms"}]}
    slow = ["dial", "-p", 100, "tcp", "192.0.2.7", 443, 10]
    lab.run(*slow, policy=policy).assert_survived()


def test_a_mapped_address_is_its_ipv4_address(lab):
    allowed, denied = lab.tcp(), lab.tcp()
    script = f"""
        dial tcp ::ffff:127.0.0.9 {allowed.port}
        dial tcp ::ffff:127.0.0.9 {denied.port} 10
        dial -w {LINGER} tcp 127.0.0.9 {denied.port} 10
    """
    run = lab.run("sh", "-c", script, policy=allow(allowed.dest, "::/0"))
    run.assert_killed("denied-connection-burst")
    assert (allowed.count, denied.count) == (1, 0)


@pytest.mark.parametrize("spelling, host", [("0.0.0.0", "127.0.0.1"), ("::", "::1")])
def test_the_unspecified_address_does_not_reach_a_host_service(lab, spelling, host):
    tcp, udp = lab.tcp(host), lab.udp(host)
    script = f"dial tcp {spelling} {tcp.port}; dial udp {spelling} {udp.port}"
    assert lab.run("sh", "-c", script).assert_survived().lines == ["EPERM"] * 2
    assert (tcp.count, udp.count) == (0, 0)


def test_a_udp_connect_that_sends_nothing_scores_nothing(lab):
    run = lab.run("dial", "udp-connect-only", "192.0.2.7", 443, 100).assert_survived()
    assert run.report["denied"] == []


def test_unix_sockets_are_not_the_network(lab):
    run = lab.run(
        *python(
            """
        import socket
        server = socket.socket(socket.AF_UNIX)
        server.bind("socket")
        server.listen(200)
        for _ in range(100):
            socket.socket(socket.AF_UNIX).connect("socket")
            socket.socket(socket.AF_UNIX).connect_ex("/var/run/nscd/socket")
            near, far = socket.socketpair(type=socket.SOCK_DGRAM)
            near.send(b"x")
        """
        )
    )
    assert run.assert_survived().report["denied"] == []


def test_observe_mode_decides_alike_but_denies_and_kills_nothing(lab):
    daemon = lab.daemon({"mode": "observe"})
    listener = lab.tcp()
    offender = daemon.sandbox().start(*burst(listener))
    daemon.wait_for("alert", "job", rule="denied-connection-burst", would="kill")
    assert offender.alive and offender.lines == ["ok"] * 20
    assert listener.count == 20
    assert daemon.records("kill") == []
