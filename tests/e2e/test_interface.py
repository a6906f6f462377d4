"""The gate on the host's end of a veth, for a sandbox whose sockets picket cannot see."""

import json
import signal
import socket
import struct
import subprocess
import time

import pytest

from lab import dns
from lab.containers import Host
from lab.gvisor import Trace
from lab.isolation import CHECKOUT
from lab.network_stack import GATEWAY, INSIDE, INSIDE6, Namespace, frame, gate, tcp, udp
from lab.process import ROOT
from lab.requests import ALICE, Box, picket, serving
from lab.sites import Recorder, TlsSite, hello
from lab.waiting import wait_until
from support import MIB, allow, python

slow = pytest.mark.slow
TCP, UDP = socket.IPPROTO_TCP, socket.IPPROTO_UDP
FAMILIES = [("192.0.2.7", "192.0.2.8"), ("2001:db8::2", "2001:db8::3")]


@pytest.fixture
def stack(lab):
    return Namespace(lab)


def denied(box):
    return {it["dest"]: it["count"] for it in box.report["denied"]}


@pytest.mark.parametrize("good, bad", FAMILIES)
def test_only_what_is_allowed_arrives(lab, stack, good, bad):
    allowed, other, neighbour = lab.tcp(good), lab.tcp(good), lab.tcp(bad)
    datagrams, no_datagrams = lab.udp(good), lab.udp(bad)
    box = gate(stack, lab.daemon(), allow(allowed.dest, datagrams.dest))
    assert stack.run("dial", "tcp", *allowed.endpoint).lines == ["ok"]
    for listener in (other, neighbour):
        assert stack.run("dial", "tcp", *listener.endpoint).lines == ["ECONNREFUSED"]
    for listener in (datagrams, no_datagrams):
        stack.run("dial", "udp", *listener.endpoint).succeed()
    counts = [it.count for it in (allowed, datagrams, other, neighbour, no_datagrams)]
    assert counts == [1, 1, 0, 0, 0]
    assert denied(box) == {it.dest: 1 for it in (other, neighbour, no_datagrams)}
    assert stack.machine.alive


def test_a_burst_kills_the_machine_and_shuts_its_interface(lab, stack):
    allowed, listener = lab.udp("192.0.2.7"), lab.tcp("192.0.2.8")
    daemon = lab.daemon()
    box = gate(stack, daemon, allow(allowed.dest))
    stack.run("dial", "tcp", *listener.endpoint, 19)
    assert denied(box) == {listener.dest: 19} and stack.machine.alive
    stack.start("dial", "tcp", *listener.endpoint, 20)
    assert stack.machine.finish().returncode == -signal.SIGKILL
    assert daemon.wait_for("kill", "box")["rule"] == "denied-connection-burst"
    stack.run("dial", "udp", *allowed.endpoint)
    assert (allowed.count, listener.count) == (0, 0)


@pytest.mark.parametrize("address", ["192.0.2.7", "2001:db8::2"])
def test_a_name_opens_its_address_and_another_does_not_exist(lab, stack, address):
    server = lab.tcp(address)
    resolver = lab.dnsmasq(f"--address=/example.com/{address}")
    box = gate(stack, lab.daemon(), allow(f"api.example.com:{server.port}"))
    assert stack.run("dial", "tcp", *server.endpoint).lines == ["ECONNREFUSED"]
    names = ["api.example.com", "evil.example.com"]
    for program in ("reach", "reach-musl"):
        assert stack.run(program, server.port, *names).lines == ["ok", "no-address"]
    assert (server.count, resolver.heard()) == (2, {"api.example.com"})
    assert "evil.example.com" in json.dumps(box.report["denied"])


@slow
def test_lookups_over_tcp_and_over_ipv6(lab, stack):
    server = lab.tcp("192.0.2.7")
    lab.etc("resolv.conf", "nameserver 2001:db8::4\n")
    resolver = lab.dnsmasq("--address=/example.com/192.0.2.7", host="2001:db8::4")
    gate(stack, lab.daemon(), allow(f"api.example.com:{server.port}"))
    names = ["api.example.com", "evil.example.com"]
    for env in ({"RES_OPTIONS": "use-vc"}, {}):
        assert stack.run("reach", server.port, *names, env=env).lines == ["ok", "no-address"]
    assert resolver.heard() == {"api.example.com"}


@slow
def test_a_syn_that_is_sent_again_counts_once(lab, stack):
    listener = lab.tcp("192.0.2.8")
    box = gate(stack, lab.daemon())
    first, second = (frame(TCP, tcp(listener.port, "S", seq), listener.host) for seq in (1, 2))
    stack.send(*[first] * 30, second)
    assert denied(box) == {listener.dest: 2} and stack.machine.alive


def fragments(listener):
    whole = frame(UDP, udp(listener.port, b"x" * 24), listener.host)[-32:]
    if ":" not in listener.host:
        parts = {0x2000: whole[:16], 2: whole[16:]}
        return [frame(UDP, part, listener.host, fragment=at) for at, part in parts.items()]
    parts = {1: whole[:16], 16: whole[16:]}
    return [
        frame(socket.IPPROTO_FRAGMENT, struct.pack("!BxHI", UDP, at, 7) + part, listener.host)
        for at, part in parts.items()
    ]


def datagram(listener, **more):
    return [frame(UDP, udp(listener.port), listener.host, **more)]


def behind_options(listener):
    inner = datagram(listener)[0][-14:]
    options = struct.pack("!BxBB4x", UDP, 1, 4)
    return [frame(socket.IPPROTO_DSTOPTS, options + inner, listener.host)]


TRICKS = {
    "fragments": ("192.0.2.7", fragments),
    "fragments6": ("2001:db8::2", fragments),
    "vlan": ("192.0.2.7", lambda to: datagram(to, tag=b"\x81\0\0\0")),
    "two-vlans": ("192.0.2.7", lambda to: datagram(to, tag=b"\x88\xa8\0\0\x81\0\0\0")),
    "forged": ("192.0.2.7", lambda to: datagram(to, source="10.77.0.99")),
    "forged6": ("2001:db8::2", lambda to: datagram(to, source="fd00:77::99")),
    "options": ("192.0.2.7", lambda to: datagram(to, options=b"\1\1\1\1")),
    "options6": ("2001:db8::2", behind_options),
}


@slow
def test_tricks_that_reach_an_allowed_peer_without_the_gate_do_not_with_it(lab, stack):
    listeners = {name: lab.udp(host) for name, (host, _) in TRICKS.items()}
    frames = [it for name, (_, make) in TRICKS.items() for it in make(listeners[name])]
    stack.send(*frames)
    assert {name: it.count for name, it in listeners.items()} == dict.fromkeys(TRICKS, 1)
    gate(stack, lab.daemon(), allow(*(it.dest for it in listeners.values())))
    plain = [datagram(it)[0] + b"padding" for it in listeners.values()]
    stack.send(*frames, *plain)
    assert {name: it.count for name, it in listeners.items()} == dict.fromkeys(TRICKS, 2)


@slow
def test_a_checksum_that_the_host_is_to_fill_in_cannot_move(lab, stack):
    listener = lab.udp("192.0.2.7")
    box = gate(stack, lab.daemon(), allow(listener.dest))
    source = """
        import socket, struct, sys
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        wire.setsockopt(263, 15, 1)  # PACKET_VNET_HDR
        for offset in 2, 6:  # of the port, and of the checksum
            header = struct.pack("=BBHHHH", 1, 0, 42, 0, 34, offset)
            wire.sendto(header + bytes.fromhex(sys.argv[1]), ("eth0", 0))
    """
    stack.run(*python(source, datagram(listener)[0].hex())).succeed()
    assert (listener.count, denied(box)) == (1, {listener.dest: 1})


@slow
def test_segments_that_no_handshake_began_get_nowhere(lab, stack):
    gate(stack, lab.daemon())
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, TCP) as sniffer:
        sniffer.bind(("192.0.2.8", 0))
        sniffer.setblocking(False)
        kinds = [
            tcp(80, flags, ack=5, data=data)
            for flags in ("A", "SA", "R", "FA")
            for data in (b"", b"x")
        ]
        stack.send(*(frame(TCP, segment, "192.0.2.8") for segment in kinds))
        with pytest.raises(BlockingIOError):
            sniffer.recv(100)
        socket.socket().connect_ex(("192.0.2.8", 80))
        assert sniffer.recv(100)


@slow
def test_the_hosts_loopback_is_not_its_own(lab, stack):
    listener = lab.udp("127.0.0.9")
    lab.execute("sysctl", f"net.ipv4.conf.{stack.name}.route_localnet=1").succeed()
    stack.send(*datagram(listener))
    gate(stack, lab.daemon(), allow(loopback="any"))
    stack.send(*datagram(listener))
    assert listener.count == 1


SERVER = """
    import socket, sys
    family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    stream = socket.create_server((sys.argv[1], 8000), family=family)
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    datagrams.bind((sys.argv[1], 8000))
    print("up")
    stream.accept()[0].sendall(b"by tcp")
    datagrams.sendto(b"by udp", datagrams.recvfrom(10)[1])
"""


@slow
@pytest.mark.parametrize("address", [INSIDE, INSIDE6])
def test_it_may_answer_those_who_call(lab, stack, address):
    box = gate(stack, lab.daemon())
    stack.start(*python(SERVER, address)).wait_for_output("up")
    for way in ("tcp", "udp"):
        reply = lab.execute("exchange", way, address, 8000, "00")
        assert reply.lines == [f"by {way}".encode().hex()]
    assert lab.execute("busybox", "ping", "-c1", address).returncode == 0
    assert lab.execute("dial", "tcp", address, 8001).lines == ["ECONNREFUSED"]
    assert denied(box) == {}


SEND = """
    import socket, sys
    peer = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=3)
    peer.sendall(bytes(int(sys.argv[3])))
    print(len(peer.recv(100)))
    peer.shutdown(socket.SHUT_WR)
    peer.recv(1)
"""


@slow
def test_volumes_are_counted_and_limited(lab, stack):
    listener = lab.tcp("192.0.2.7", reply=b"12345")
    daemon = lab.daemon()
    box = gate(stack, daemon, {**allow(listener.dest), "limits": {"egress": "2MiB"}})
    assert stack.run(*python(SEND, *listener.endpoint, 1000)).lines == ["5"]
    usage = box.report["usage"]
    assert (usage["egress_bytes"], usage["ingress_bytes"]) == (1000, 5) and stack.machine.alive
    stack.run(*python(SEND, *listener.endpoint, 8 * MIB))
    assert daemon.wait_for("kill", "box")["rule"] == "egress-volume"
    assert MIB < listener.bytes <= 2 * MIB


TALK = """
    import socket, sys
    peers = [socket.create_connection(("192.0.2.7", int(port))) for port in sys.argv[1:]]
    print("up")
    while sys.stdin.readline():
        for peer in peers:
            try:
                peer.sendall(b"x")
                print(peer.recv(1).decode())
            except ConnectionError:
                print("reset")
"""


@slow
def test_a_new_phase_cuts_the_connections_that_it_forbids(lab, stack):
    kept, cut = (lab.tcp("192.0.2.7", reply=b"y") for _ in range(2))
    policy = {"phases": {"setup": allow(kept.dest, cut.dest), "agent": allow(kept.dest)}}
    box = gate(stack, lab.daemon(), {**policy, "phase": "setup"})
    client = stack.start(*python(TALK, kept.port, cut.port), stdin=subprocess.PIPE)
    client.wait_for_output("up")
    box.command("set", "--phase", "agent").succeed()
    client.tell()
    client.stdin.close()
    assert client.finish().lines == ["up", "y", "reset"]
    assert (kept.bytes, cut.bytes, denied(box)) == (1, 0, {})


@slow
def test_observing_refuses_nothing(lab, stack):
    listener = lab.tcp("192.0.2.8")
    lab.dnsmasq("--address=/example.com/192.0.2.8")
    box = gate(stack, lab.daemon(), {"mode": "observe"})
    assert stack.run("reach", listener.port, "evil.example.com").lines == ["ok"]
    assert denied(box) and stack.machine.alive


@slow
def test_it_holds_with_the_daemon_down_and_until_detach(lab, stack):
    server, listener = lab.tcp("192.0.2.7", reply=b"y"), lab.tcp("192.0.2.8")
    lab.dnsmasq("--address=/example.com/192.0.2.7")
    daemon = lab.daemon()
    box = gate(stack, daemon, allow(f"api.example.com:{server.port}"))
    daemon.stop(signal.SIGKILL)
    names = ["api.example.com", "evil.example.com"]
    assert stack.run("reach", server.port, *names).lines == ["ok", "no-address"]
    assert stack.run("dial", "tcp", *listener.endpoint).lines == ["ECONNREFUSED"]
    client = stack.start(*python(TALK, server.port), stdin=subprocess.PIPE).wait_for_output("up")

    daemon.start()
    client.tell()
    client.wait_for_output("y")
    assert stack.run("dial", "tcp", *listener.endpoint).lines == ["ECONNREFUSED"]
    wait_until(lambda: denied(box).get(listener.dest) == 2, "both denials")
    daemon.stop()
    daemon.command("detach").succeed()
    assert stack.run("dial", "tcp", *listener.endpoint).lines == ["ok"]


@slow
def test_another_filter_runs_beside_it_and_stays(lab, stack):
    allowed, listener = lab.udp("192.0.2.7"), lab.udp("192.0.2.8")
    # Classic BPF, which takes every packet and ends the search.
    accept = ["ingress", "prio", 1, "bpf", "bytecode", "1,6 0 0 4294967295", "classid", "1:1"]
    lab.execute("tc", "qdisc", "add", "dev", stack.name, "clsact").succeed()
    lab.execute("tc", "filter", "add", "dev", stack.name, *accept).succeed()
    show = ["tc", "filter", "show", "dev", stack.name, "ingress"]
    before = lab.execute(*show).out
    box = gate(stack, lab.daemon(), allow(allowed.dest))
    stack.send(*datagram(allowed), *datagram(listener))
    assert (allowed.count, listener.count) == (1, 0)
    box.command("rm").succeed()
    stack.send(*datagram(listener))
    assert (listener.count, lab.execute(*show).out) == (1, before)


@slow
def test_dhcp_gives_it_the_one_address_that_it_may_use(lab):
    stack, listener = Namespace(lab, addressed=False), lab.udp("192.0.2.7")
    lease = ["--dhcp-range=10.77.0.50,10.77.0.50", "--leasefile-ro", "--no-ping"]
    lab.dnsmasq(*lease, host=GATEWAY)
    box = gate(stack, lab.daemon(), allow(listener.dest))
    client = stack.run("busybox", "udhcpc", "-q", "-n", "-t", 10, "-T", 1, "-s", "/bin/true")
    assert "lease of 10.77.0.50 obtained" in client.err and denied(box) == {}
    stack.send(*datagram(listener, source="10.77.0.51"))
    assert listener.count == 0
    stack.send(*datagram(listener, source="10.77.0.50"))
    assert listener.count == 1


@slow
def test_without_a_lease_it_keeps_the_first_address_within_its_subnet(lab):
    stack, listener = Namespace(lab, addressed=False), lab.udp("192.0.2.7")
    gate(stack, lab.daemon(), allow(listener.dest))
    counts = []
    for source in ("10.78.0.5", "10.77.0.5", "10.77.0.6", "10.77.0.5"):
        stack.send(*datagram(listener, source=source))
        counts.append(listener.count)
    assert counts == [0, 1, 1, 2]


@slow
def test_sources_can_be_given(lab, stack):
    listener = lab.udp("192.0.2.7")
    gate(stack, lab.daemon(), allow(listener.dest), ["--source", "10.77.0.64/31"])
    stack.send(*(datagram(listener, source=f"10.77.0.{n}")[0] for n in (2, 64, 65, 66)))
    assert listener.count == 2


@slow
def test_it_cannot_answer_its_own_query(lab, stack):
    server = lab.tcp("192.0.2.8")
    resolver = lab.resolver(host=dns.RESOLVER, port=53)
    gate(stack, lab.daemon(), allow("api.example.com", INSIDE), ["--source", "0.0.0.0/0"])
    lab.execute("sysctl", f"net.ipv4.conf.{stack.name}.forwarding=1").succeed()
    lab.execute("sysctl", f"net.ipv4.conf.{stack.name}.accept_local=1").succeed()
    answer = dns.reply("api.example.com", dns.record("api.example.com", server.host))
    stack.send(
        frame(UDP, udp(53, dns.query("api.example.com")), dns.RESOLVER),
        frame(UDP, udp(40000, answer, 53), INSIDE, source=dns.RESOLVER),
    )
    assert len(resolver.received) == 1
    assert stack.run("dial", "tcp", *server.endpoint).lines == ["ECONNREFUSED"]


@slow
def test_what_the_cgroups_gate_has_seen_counts_once(lab, stack):
    listener = lab.tcp("192.0.2.7", reply=b"12345")
    box = gate(stack, lab.daemon(), allow(listener.dest))
    assert stack.run_in_sandbox(*python(SEND, *listener.endpoint, 1000)).lines == ["5"]
    usage = box.report["usage"]
    assert (usage["egress_bytes"], usage["ingress_bytes"]) == (1000, 5)


@slow
def test_many_connections_in_turn_do_not_fill_its_table(lab, stack):
    listener = lab.tcp("192.0.2.7")
    gate(stack, lab.daemon(), allow(listener.dest))
    assert set(stack.run("dial", "tcp", *listener.endpoint, 6000).lines) == {"ok"}


@slow
def test_a_full_table_refuses_and_says_so_and_then_makes_room(lab, stack):
    listener = lab.tcp("192.0.2.7")
    daemon = lab.daemon()
    gate(stack, daemon, {**allow(listener.dest, "10.77.0.200"), "rules": [], "extends": None})
    flood = """
        import socket, sys
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        syn = bytes.fromhex(sys.argv[1])
        for port in range(1, 5000):
            wire.sendto(syn[:34] + port.to_bytes(2) + syn[36:], ("eth0", 0))
    """
    stack.run(*python(flood, frame(TCP, tcp(80, "S"), "10.77.0.200").hex())).succeed()
    assert daemon.wait_for("gap", "box")["lost"]
    wait_until(lambda: stack.run("dial", "tcp", *listener.endpoint).lines == ["ok"], "room")


@slow
def test_bad_requests_say_why_and_leave_nothing(lab, stack):
    daemon = serving(lab)
    Box(daemon, "first", flags=["--interface", stack.name], uid=ROOT)
    for uid, flags, cause in [
        (ROOT, ["--interface", "absent"], "no interface called absent"),
        (ROOT, ["--interface", "lo"], "neither a veth nor a tap"),
        (
            ROOT,
            ["--interface", stack.name, "--cgroup", stack.sandbox.cgroup.path],
            "of another sandbox",
        ),
        (ROOT, ["--interface", stack.name, "--source", "x"], "'x' is no address"),
        (ROOT, ["--source", INSIDE], "name that too"),
        (ALICE, ["--interface", stack.name], "only root"),
    ]:
        refused = picket(daemon, uid, "create", "second", *flags).finish()
        assert refused.returncode and cause in refused.err, refused
        wait_until(lambda: "second" not in daemon.ps(), "its removal")
    assert stack.machine.alive
    assert stack.run("dial", "tcp", *lab.tcp("192.0.2.8").endpoint).lines == ["ECONNREFUSED"]


SHARED = "192.0.2.10"
# Or the namespace's own kernel would reset a connection that it knows nothing of.
SILENCE = (
    "add table t; add chain t c { type filter hook input priority 0; };"
    "add rule t c tcp sport %d drop"
)


@slow
@pytest.mark.parametrize("curve", [None, "secp384r1"])
def test_curl_reaches_an_allowed_name_and_not_its_neighbour(lab, stack, curve):
    """With the curve, the server asks for a second hello."""
    site = lab.own(TlsSite(lab, SHARED, ["good.test", "evil.test"], curve))
    lab.dnsmasq(f"--address=/good.test/{SHARED}")
    box = gate(stack, lab.daemon(), allow("good.test:443"))
    curl = ["curl", "-sS", "--cacert", site.certificate, "--resolve", f"evil.test:443:{SHARED}"]
    assert stack.run(*curl, "https://good.test/").out == "<p>served good.test</p>"
    assert "reset" in stack.run(*curl, "https://evil.test/").err
    assert set(site.asked) == {"good.test"}
    assert [(it["name"], it["count"]) for it in box.report["denied"]] == [("evil.test", 1)]


# A client with no kernel behind it. Each argument is sent as the first bytes of one connection, and
# all but the last with a checksum for which the server drops them.
RAW_CLIENT = """
    import socket, struct, sys
    sys.path.insert(0, sys.argv[1])
    from lab.network_stack import frame, tcp
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x800))
    wire.bind(("eth0", 0x800))
    port, server = int(sys.argv[2]), socket.gethostbyname("good.test")

    def hear(flag):
        while (heard := wire.recv(2000))[23] != 6 or not heard[47] & flag:
            pass
        return struct.unpack("!I", heard[38:42])[0]

    wire.send(frame(6, tcp(443, "S", source_port=port), server))
    ack = hear(2) + 1 & 0xFFFFFFFF
    segments = (tcp(443, "A", 1001, ack, bytes.fromhex(it), port) for it in sys.argv[3:])
    *lost, last = (frame(6, segment, server) for segment in segments)
    for segment in lost:
        wire.send(segment[:50] + bytes([segment[50] ^ 1]) + segment[51:])
    wire.send(last)
    hear(4 | 16)
"""


@slow
def test_a_hello_that_is_lost_cannot_be_replaced_by_another(lab, stack):
    server = lab.own(Recorder(SHARED, 443))
    lab.dnsmasq(f"--address=/good.test/{SHARED}")
    gate(stack, lab.daemon(), allow("good.test:443"))
    stack.run("nft", SILENCE % 443).succeed()
    good, evil = hello("good.test"), hello("evil.test")
    for port, hellos in enumerate([(good, good), (good, evil)], 40000):
        stack.run(
            *python(RAW_CLIENT, CHECKOUT / "tests", port, *(it.hex() for it in hellos))
        ).succeed()
    assert [stream for stream in server.streams if stream] == [good]


@slow
def test_a_syn_with_the_number_of_an_open_connection_is_a_new_one(lab, stack):
    listener = lab.tcp("192.0.2.7")
    daemon = lab.daemon()
    twice = {"id": "twice", "on": "connect", "count": 2, "within": "1m", "action": "alert"}
    gate(stack, daemon, {**allow(listener.dest), "rules": [twice]})
    stack.run("nft", SILENCE % listener.port).succeed()
    syn, ack = (frame(TCP, tcp(listener.port, flags), listener.host) for flags in "SA")
    stack.send(syn, syn)
    daemon.assert_no_verdict()
    stack.send(ack, syn)
    daemon.wait_for("alert", "box", rule="twice")


@slow
def test_a_false_reset_does_not_end_the_count_of_a_download(lab, stack):
    listener = lab.tcp("192.0.2.7", reply=bytes(5000))
    box = gate(stack, lab.daemon(), allow(listener.dest))
    source = """
        import socket, sys
        peer = socket.create_connection(("192.0.2.7", int(sys.argv[1])), source_address=("", 40000))
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        wire.sendto(bytes.fromhex(sys.argv[2]), ("eth0", 0))
        peer.send(b"x")
        print(len(peer.recv(5000, socket.MSG_WAITALL)))
    """
    reset = frame(TCP, tcp(listener.port, "R"), listener.host)
    assert stack.run(*python(source, listener.port, reset.hex())).lines == ["5000"]
    assert box.report["usage"]["ingress_bytes"] == 5000


@slow
def test_quic_to_an_address_that_a_name_opened_is_dropped_unscored(lab, stack):
    by_name, by_address = lab.udp(SHARED, 443), lab.udp("192.0.2.11", 443)
    lab.dnsmasq(f"--address=/good.test/{SHARED}")
    box = gate(stack, lab.daemon(), allow("good.test:443", by_address.dest))
    stack.run("getent", "hosts", "good.test").succeed()
    stack.send(*datagram(by_name), *datagram(by_address))
    assert (by_name.count, by_address.count, denied(box)) == (0, 1, {})


@slow
def test_a_budget_holds_for_its_name_alone(lab, stack):
    small, other = lab.tcp(SHARED, reply=b"y"), lab.tcp("192.0.2.11", reply=b"y")
    lab.dnsmasq(f"--address=/good.test/{SHARED}")
    daemon, entry = lab.daemon(), f"good.test:{small.port}"
    gate(stack, daemon, {**allow(entry, other.dest), "limits": {"egress_to": {entry: "100KiB"}}})
    for host, port, size in [(*other.endpoint, MIB), ("good.test", small.port, 90 << 10)]:
        stack.run(*python(SEND, host, port, size)).succeed()
    assert stack.machine.alive
    stack.run(*python(SEND, "good.test", small.port, MIB))
    assert daemon.wait_for("kill", "box")["rule"] == "egress-volume"
    assert small.bytes <= 100 << 10


@slow
def test_a_metadata_address_is_denied_whatever_is_allowed(lab, stack):
    stand_in = lab.tcp("192.0.2.169")
    daemon = lab.daemon()
    gate(stack, daemon, allow("192.0.2.0/24", metadata=[stand_in.host]))
    assert stack.run("dial", "tcp", *stand_in.endpoint).lines == ["ECONNREFUSED"]
    assert daemon.wait_for("alert", "box")["rule"] == "metadata-access" and not stand_in.count


def is_gated(host):
    return any(host.daemon.state_dir.glob("pins/interface-*"))


def with_own_kernel(host, stack, policy="jobs"):
    """A container that is yet to start, one of whose processes is behind the interface."""
    container = host.create("job", "sleep", 600, oci="runsc", policy=policy)
    stack.start("sh", "-c", "echo up; exec sleep 600", cgroup=container.cgroup).wait_for_output(
        "up"
    )
    return container


@slow
def test_a_container_with_its_own_kernel_is_gated_from_its_start_to_its_end(lab, stack):
    allowed, listener = lab.udp("192.0.2.7"), lab.udp("192.0.2.8")
    host = Host(lab, {"jobs": allow(allowed.dest)})
    container = with_own_kernel(host, stack)
    # The scan finds it before its start.
    host.daemon.wait_for("start", "job")
    container.start()
    stack.send(*datagram(allowed), *datagram(listener), *datagram(allowed, source="10.77.0.3"))
    assert (allowed.count, listener.count) == (1, 0)
    assert not [gap for gap in host.daemon.records("gap") if "before picket" in gap["reason"]]
    host.daemon.command("kill", "job").succeed()
    container.wait()
    wait_until(lambda: stack.send(*datagram(listener)) or listener.count, "the gate to go")


@slow
def test_one_that_is_found_before_its_veth_is_set_up_is_held_to_the_address_that_it_gets(lab):
    stack, allowed = Namespace(lab, addressed=False), lab.udp("192.0.2.7")
    stack.ip("link set eth0 down")
    host = Host(lab, {"jobs": allow(allowed.dest)})
    container = with_own_kernel(host, stack)
    wait_until(lambda: is_gated(host), "the gate")
    stack.ip(f"address add {INSIDE}/24 dev eth0", "link set eth0 up")
    container.start()
    stack.send(*datagram(allowed, source="10.77.0.3"))
    assert allowed.count == 0
    stack.send(*datagram(allowed))
    assert allowed.count == 1
    assert not [gap for gap in host.daemon.records("gap") if "before picket" in gap["reason"]]


@slow
def test_a_veth_that_docker_adds_with_no_start_to_hold_is_gated(lab, stack):
    host, listener = Host(lab), lab.udp("192.0.2.8")
    container = host.create("job", "sleep", 600, oci="runsc", policy="default").start()
    host.daemon.wait_for("start", "job")
    time.sleep(3)
    stack.start("sh", "-c", "echo up; exec sleep 600", cgroup=container.cgroup).wait_for_output(
        "up"
    )
    container.connect("bridge", "team")
    wait_until(lambda: is_gated(host), "the gate")
    stack.send(*datagram(listener))
    assert listener.count == 0


@slow
def test_one_whose_way_out_cannot_be_gated_does_not_start(lab, stack):
    stack.ip("link delete eth0", "tuntap add tap0 mode tap", "link set tap0 up")
    host = Host(lab)
    assert with_own_kernel(host, stack).begin_start().finish().returncode
    cause = "may not start: its interface tap0 is no veth to the host"
    wait_until(lambda: any(cause in it["reason"] for it in host.daemon.records("gap")), "the gap")


@slow
def test_one_from_a_warm_pool_is_gated_when_it_is_adopted(lab, stack):
    host, listener = Host(lab), lab.udp("192.0.2.8")
    container = with_own_kernel(host, stack, policy=None).start()
    stack.ip("address flush dev eth0")
    stack.send(*datagram(listener))
    box = Box(host.daemon, flags=["--container", container.id], uid=ROOT)
    stack.send(*datagram(listener))
    assert (listener.count, box.row["own_kernel"]) == (1, "gvisor")
    host.daemon.wait_for("gap", "box", reason="its network was in use before picket gated it")


@slow
def test_under_a_trace_it_may_connect_to_its_own_address(lab, stack):
    host = Host(lab, {"jobs": {"tools": {"tests": {"entry": ["pytest"], "network": []}}}})
    container = with_own_kernel(host, stack)
    trace = Trace(host, container.cgroup)
    container.start()
    trace.start("sh")
    tool = trace.spawn("/bin/pytest")
    for _ in range(30):
        trace.connect(tool, INSIDE, 8000)
    trace.exit(tool)
    trace.connect(trace.spawn("/bin/pytest"), "10.77.0.3", 8000)
    assert "10.77.0.3" in host.daemon.wait_for("kill", "job", rule="tool-scope")["reason"]
