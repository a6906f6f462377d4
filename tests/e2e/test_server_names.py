"""An allowed name does not open its address to the other sites there."""

import json
import shutil
import signal
from pathlib import Path
from subprocess import PIPE

import pytest
from support import allow, python, rule

from lab import sites
from lab.isolation import host
from lab.sites import Recorder, TlsSite, client_hello, extension, hello, records, server_name
from lab.waiting import wait_until

SHARED = "192.0.2.10"
GOOD, EVIL = "good.test", "evil.test"
WAIT = b""  # in place of bytes to send: wait for the server's

# Each line of its input is one connection. It prints how each ended.
CLIENT = """
    import errno, json, os, socket, sys
    name, port, way = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    peer = (socket.gethostbyname(name), port)
    for line in open(sys.argv[4]):
        parts = [bytes.fromhex(part) for part in json.loads(line)]
        with socket.socket() as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                if way == "fast":
                    sock.sendto(parts.pop(0), socket.MSG_FASTOPEN, peer)
                else:
                    sock.connect(peer)
                if way == "spliced":
                    file = os.memfd_create("hello")
                    os.sendfile(sock.fileno(), file, 0, os.write(file, parts.pop(0)))
                if way == "urgent":
                    sock.send(parts.pop(0), socket.MSG_OOB)
                for part in parts:
                    sock.sendall(part) if part else sock.recv(4096)
                sock.shutdown(socket.SHUT_WR)
                while sock.recv(4096):
                    pass
                print("sent")
            except OSError as error:
                assert error.errno in (errno.ECONNRESET, errno.EPIPE, errno.ENOTCONN), error
                print("reset")
"""


def client(lab, port, *connections, way="plain", name=GOOD):
    script = lab.dir / lab.unique("connections")
    parts = ([each] if isinstance(each, bytes) else each for each in connections)
    script.write_text("".join(json.dumps([p.hex() for p in each]) + "\n" for each in parts))
    return python(CLIENT, name, port, way, script)


def request(*lines):
    return "".join(f"{line}\r\n" for line in (*lines, "")).encode()


def get(name):
    return request("GET / HTTP/1.1", f"Host: {name}")


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def whole(connection):
    return connection if isinstance(connection, bytes) else b"".join(connection)


def denied(run):
    return [(item["name"], item["reason"].split(":")[0]) for item in run.report["denied"]]


@pytest.fixture
def site(lab):
    lab.dnsmasq(f"--address=/{GOOD}/{EVIL}/{SHARED}")
    return lambda port=443, reply=b"": lab.own(Recorder(SHARED, port, reply))


def assert_sorted(lab, server, passing, refused, policy=None, **how):
    """Those that pass arrive whole, and those that are refused are reset before they have."""
    command = client(lab, server.port, *passing, *refused, **how)
    run = lab.run(*command, policy=policy or allow(GOOD, f"*.{GOOD}")).assert_survived()
    assert run.lines == ["sent"] * len(passing) + ["reset"] * len(refused)
    streams = server.streams
    assert streams[: len(passing)] == list(map(whole, passing))
    assert not set(streams[len(passing) :]) & set(map(whole, refused))
    assert sum(item["count"] for item in run.report["denied"]) == len(refused)
    return run


def test_a_hello_for_a_neighbour_is_a_denied_connection_with_its_name(lab, site):
    run = assert_sorted(lab, site(), [hello(GOOD)], [hello(EVIL)])
    [item] = run.report["denied"]
    assert (item["dest"], item["name"], item["port"]) == (f"{SHARED}:443", EVIL, 443)
    assert item["reason"] == (f'the server name is not allowed: add "{EVIL}:443" to network.allow')


@pytest.mark.slow
def test_a_hello_is_read_however_it_is_cut_and_spelled(lab, site):
    def forms(name):
        decoy = extension(0xFE0D, bytes(200))
        return [
            pieces(hello(name), 1),
            pieces(hello(name, 9000), 1400),
            hello(name, size=1),
            pieces(hello(name, 2000, size=50), 333),
            hello(name, 40000),
            hello(name.upper()),
            hello(name + "."),
            records(client_hello(decoy, server_name(name))),
            b"\x16\0\0" + hello(name)[3:],
        ]

    run = assert_sorted(lab, site(), forms(GOOD), forms(EVIL))
    assert denied(run) == [(EVIL, "the server name is not allowed")]


@pytest.mark.slow
def test_what_looks_like_tls_and_cannot_be_read_is_denied_and_other_protocols_pass(lab, site):
    good = hello(GOOD)
    unreadable = [
        records(b"\1", kind=20) + good,
        records(b"\1\0", kind=21) + good,
        b"\x16\3\1\0\0" + good,
        records(client_hello(server_name(GOOD), server_name(EVIL))),
        records(client_hello(server_name(GOOD, EVIL))),
        records(client_hello(server_name(GOOD) + b"\0")),
        records(b"\2" + bytes(100)),
    ]
    others = [b"SSH-2.0-client x\r\n", bytes(100), b"EHLO evil.test\r\n", b"\x16\1\0\0\7\0\0\0"]
    run = assert_sorted(lab, site(), others, [*unreadable, hello(f"{EVIL}\0.{GOOD}")])
    assert [reason for _, reason in denied(run)] == [
        "the server name cannot be read",
        "the server name is not allowed",
    ]


@pytest.mark.slow
def test_require_refuses_a_hello_that_its_sender_could_still_change(lab, site):
    assert_sorted(lab, site(), [hello(GOOD)], [hello(EVIL)], way="spliced")
    policy = allow(GOOD, server_names="require")
    assert_sorted(lab, site(8443), [], [hello(GOOD)], policy, way="spliced")
    assert_sorted(lab, site(9443), [hello(GOOD)], [], policy)


@pytest.mark.slow
def test_urgent_data_cannot_hide_a_hello(lab, site):
    assert_sorted(lab, site(), [], [[b"x", hello(EVIL)]], way="urgent")


@pytest.mark.slow
def test_the_second_hello_is_read_if_the_server_asks_for_one(lab, site):
    def twice(name):
        early = records(bytes(3000), kind=23)
        return [hello(GOOD) + early, WAIT, records(b"\1", kind=20), hello(name)]

    assert_sorted(lab, site(reply=sites.server_hello(retry=True)), [twice(GOOD)], [twice(EVIL)])


@pytest.mark.slow
def test_nothing_is_read_after_the_handshake(lab, site):
    later = [hello(GOOD), WAIT, records(b"\x10" + bytes(70)), hello(EVIL)]
    assert_sorted(lab, site(reply=sites.server_hello()), [later], [])


@pytest.mark.slow
def test_a_hello_in_a_syn_is_read(lab, site):
    setting = Path("/proc/sys/net/ipv4/tcp_fastopen")
    lab.callback(setting.write_text, setting.read_text())
    setting.write_text(str(0x1 | 0x2 | 0x4 | 0x200))  # both ends, with no cookie
    assert_sorted(lab, site(), [hello(GOOD)], [hello(EVIL)], way="fast")


@pytest.mark.slow
@pytest.mark.parametrize("resent", [GOOD, EVIL])
def test_a_hello_that_is_sent_again_must_be_the_same(lab, site, resent):
    """The first copy is lost, and splice lets the sender rewrite the pages of the next."""
    server = site()
    script = f"""
        import mmap, os, socket, sys
        sock = socket.create_connection(("{GOOD}", 443))
        print("connected")
        sys.stdin.readline()
        page = os.memfd_create("hello")
        os.write(page, {hello(GOOD)!r})
        os.sendfile(sock.fileno(), page, 0, 4096)
        mmap.mmap(page, 0)[:] = {hello(resent)!r}
        print("rewritten")
        try:
            sock.shutdown(socket.SHUT_WR)
            sock.recv(1)
            print("sent")
        except OSError:
            print("reset")
    """
    run = lab.start_run(*python(script), policy=allow(GOOD), stdin=PIPE)
    wait_until(lambda: "connected" in run.out and server.streams, "the connection")
    with server.deaf():
        run.tell()
        run.wait_for_output("rewritten")
    run.assert_survived()
    expected = ("sent", [hello(GOOD)]) if resent == GOOD else ("reset", [b""])
    assert (run.lines[-1], server.streams) == expected


@pytest.mark.slow
def test_the_host_of_a_plain_request_is_read(lab, site):
    def forms(name):
        return [
            get(name),
            pieces(get(name), 1),
            b"\r\n\r\n" + get(name),
            request("POST /a HTTP/1.0", "Cookie: " + "c" * 9000, f"hOsT:\t{name.upper()}.:80 "),
            request(f"GET http://user@{name}:80/ HTTP/1.1", f"Host: {GOOD}"),
            request(f"CONNECT {name}:443 HTTP/1.1"),
            get(name).replace(b"\r", b""),
            f"GET http://{name}/\r\n".encode(),
            request("M" * 300 + " / HTTP/1.1", f"Host: {name}"),
        ]

    twice = request("GET / HTTP/1.1", f"Host: {GOOD}", f"Host: {EVIL}")
    run = assert_sorted(lab, site(80), [*forms(GOOD), get(SHARED)], [*forms(EVIL), twice])
    assert denied(run)[0] == (EVIL, "the server name is not allowed")


NAMELESS = [records(client_hello()), request("GET / HTTP/1.0"), request("PRI * HTTP/2.0")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "mode, port, passing, refused",
    [
        (None, 8443, [hello(EVIL), get(EVIL)], []),
        (None, 443, NAMELESS, [get(EVIL)]),
        ("check", 8443, NAMELESS, [hello(EVIL), get(EVIL)]),
        ("require", 8443, [hello(GOOD), get(GOOD), bytes(9)], [*NAMELESS, get(SHARED)]),
        ("off", 443, [hello(EVIL), records(b"\1", kind=20)], []),
    ],
    ids=["unset-elsewhere", "unset", "check", "require", "off"],
)
def test_the_modes(lab, site, mode, port, passing, refused):
    assert_sorted(lab, site(port), passing, refused, allow(GOOD, server_names=mode))


@pytest.mark.slow
def test_an_address_that_is_allowed_by_itself_is_not_read(lab, site):
    assert_sorted(lab, site(), [hello(EVIL)], [], allow(GOOD, f"{SHARED}:443"))


@pytest.mark.slow
def test_an_address_from_the_hosts_file_is_read(lab):
    lab.etc("hosts", f"{SHARED} {GOOD} {EVIL}\n")
    server = lab.own(Recorder(SHARED, 443))
    run = assert_sorted(lab, server, [hello(GOOD)], [hello(EVIL)], allow(GOOD))
    assert f'add "{EVIL}:443"' in run.report["denied"][0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("address, dotted_passes", [(SHARED, False), ("10.77.0.1", True)])
def test_a_host_that_a_search_domain_completes(lab, address, dotted_passes):
    if dotted_passes:
        host("ip", "address", "add", address, "dev", "lo")
        lab.callback(host, "ip", "address", "delete", f"{address}/32", "dev", "lo")
    name = f"api.jobs.{GOOD}"
    lab.dnsmasq(f"--address=/{name}/{address}")
    passing, refused = [get("api"), hello("API")], [get("ap"), get("jobs"), get("apis")]
    (passing if dotted_passes else refused).append(get("api.jobs"))
    assert_sorted(lab, lab.own(Recorder(address, 80)), passing, refused, allow(name), name=name)


@pytest.mark.slow
def test_a_short_name_from_the_hosts_file_passes(lab):
    lab.etc("hosts", f"{SHARED} {GOOD} good\n")
    assert_sorted(lab, lab.own(Recorder(SHARED, 80)), [get("good")], [get(EVIL)], allow(GOOD))


@pytest.mark.slow
def test_two_allowed_names_in_one_request_are_one_too_many(lab, site):
    def both(name):
        return request(f"GET http://{GOOD}/ HTTP/1.1", f"Host: {name}")

    assert_sorted(lab, site(80), [both(GOOD)], [both(f"a.{GOOD}")])


@pytest.mark.slow
def test_a_name_that_never_led_to_the_address_lends_it_no_budget(lab, site):
    site(reply=sites.server_hello())
    policy = {**allow(GOOD, "big.test"), "limits": {"egress_to": {GOOD: "64KiB"}}}
    small, large = ([hello("big.test"), WAIT, bytes(size)] for size in (1000, 1 << 20))
    lab.run(*client(lab, 443, small), policy=policy).assert_survived()
    lab.run(*client(lab, 443, large), policy=policy).assert_killed("egress-volume")


@pytest.mark.slow
def test_a_raw_packet_cannot_carry_a_hello(lab, site):
    sink = lab.udp(SHARED, 443)
    send = ["sh", "-c", f"getent hosts {GOOD} >/dev/null; dial raw-udp {SHARED} 443"]
    for policy, result in (allow(GOOD), "EPERM"), (allow(GOOD, server_names="off"), "ok"):
        assert lab.daemon(policy).sandbox().run(*send, uid=0).lines == [result]
    assert sink.count == 1


@pytest.mark.slow
def test_a_name_must_be_allowed_on_that_port_and_not_be_denied(lab, site):
    policy = allow(f"*.{GOOD}:443", GOOD, f"{EVIL}:80", deny=[f"no.{GOOD}"])
    assert_sorted(lab, site(), [hello(f"a.{GOOD}")], [hello(EVIL), hello(f"no.{GOOD}")], policy)


@pytest.mark.slow
def test_a_tool_is_held_to_its_own_names(lab, site):
    server = site()
    policy = {**allow(GOOD, EVIL), "tools": {"py": {"entry": ["python3"], "network": [GOOD]}}}
    lab.run(*client(lab, 443, hello(GOOD)), policy=policy).assert_survived()
    run = lab.run(*client(lab, 443, hello(EVIL)), policy=policy).assert_killed("tool-scope")
    assert f'add "{EVIL}:443" to tools.py.network' in run.report["remedy"]
    assert server.streams == [hello(GOOD), b""]


@pytest.mark.slow
def test_rules_see_the_name_and_a_burst_kills(lab, site):
    site()
    mine = rule("connect", {"hello": "named", "name": EVIL}, action="alert")
    lab.run(*client(lab, 443, hello(EVIL)), policy=allow(GOOD) | mine).assert_survived(0, ["mine"])
    lab.run(*client(lab, 443, *[hello(EVIL)] * 200), policy=allow(GOOD)).assert_killed(
        "denied-connection-burst"
    )


@pytest.mark.slow
def test_under_observe_it_is_reported_once_and_arrives(lab, site):
    server, sent = site(), pieces(hello(EVIL) * 3, 40)
    run = lab.run(*client(lab, 443, sent), policy={**allow(GOOD), "mode": "observe"})
    assert [(d["name"], d["count"]) for d in run.assert_survived().report["denied"]] == [(EVIL, 1)]
    assert server.streams == [whole(sent)]


@pytest.mark.slow
def test_quic_is_refused_with_no_score_where_names_are_read(lab, site):
    script = f"""
        import socket, sys
        initial = b"\\xc3\\0\\0\\0\\1" + bytes(1195)
        for host, port, data in [
            ("{GOOD}", 443, initial), ("{GOOD}", 8443, initial),
            ("{GOOD}", 8443, bytes(1200) + initial),
            ("{GOOD}", 8443, bytes(1200)), ("192.0.2.7", 443, initial),
        ]:
            with socket.socket(type=socket.SOCK_DGRAM) as sock:
                sock.setsockopt(socket.IPPROTO_UDP, 103, 1200)  # UDP_SEGMENT
                sock.connect((host, port))
                sock.sendto(b"", ("192.0.2.7", 9))
                for _ in range(30):
                    try:
                        sock.send(data)
                    except PermissionError:
                        pass
    """
    sinks = [lab.udp(SHARED, 443), lab.udp(SHARED, 8443), lab.udp("192.0.2.7", 443)]
    run = lab.run(*python(script), policy=allow(GOOD, "192.0.2.7", server_names="check"))
    assert run.assert_survived().report["denied"] == []
    assert [sink.count for sink in sinks] == [0, 30, 30]


HOLDER = """
    import socket, sys
    for name in sys.argv[1:]:
        socket.gethostbyname(name)
    socks = [socket.create_connection((SHARED, 443)) for _ in HELLOS]
    for sock, hello in zip(socks, HELLOS):
        sock.sendall(hello)
        sock.recv(4096)
    print("open")
    sys.stdin.readline()
    for sock in socks:
        try:
            sock.sendall(b"more")
            print("sent")
        except OSError:
            print("reset")
"""


@pytest.mark.slow
def test_a_new_policy_goes_by_the_name_that_was_read(lab, site):
    site(reply=sites.server_hello())
    path = lab.policy(allow(GOOD, EVIL))
    daemon = lab.daemon(path)
    source = HOLDER.replace("SHARED", repr(SHARED)).replace(
        "HELLOS", repr([hello(GOOD), hello(EVIL)])
    )
    job = daemon.sandbox().start(*python(source, GOOD, EVIL), stdin=PIPE)
    job.wait_for_output("open")
    path.write_text(json.dumps({"version": 1, **allow(GOOD)}))
    daemon.command("reload").succeed()
    job.tell()
    assert job.finish().lines == ["open", "sent", "reset"]


@pytest.mark.slow
def test_it_holds_with_the_daemon_down(lab, site):
    server = site()
    daemon = lab.daemon(allow(GOOD))
    job = daemon.sandbox()
    job.run("true")
    daemon.stop(signal.SIGKILL)
    waiting = job.start(*client(lab, 443, hello(GOOD), hello(EVIL)))
    wait_until(lambda: len(server.streams) == 2, "both connections")
    daemon.start()
    assert waiting.finish().lines == ["sent", "reset"]
    assert server.streams == [hello(GOOD), b""]


@pytest.mark.slow
def test_a_replay_agrees_and_follows_another_policy(lab, site):
    site()
    recording, mine = lab.dir / "run.rec", rule("connect", {"denied": True, "name": EVIL})
    command = client(lab, 443, hello(GOOD), hello(EVIL))
    lab.run(*command, policy=allow(GOOD), flags=["--record", recording]).assert_survived()
    for network, is_killed in [
        (allow(GOOD), True),
        (allow(GOOD, EVIL), False),
        (allow(GOOD, server_names="off"), False),
    ]:
        replay = lab.execute("picket", "replay", "--policy", lab.policy(network | mine), recording)
        assert ("mine" in replay.out) == is_killed, replay
    assert f'"{EVIL}:443"' in lab.execute("picket", "learn", recording).succeed().out


# With these, a hello is longer than a segment even on Ethernet.
PROTOCOLS = [f"{i:0200}" for i in range(8)] + ["http/1.1"]


def real_client(kind, name, certificate):
    url = f"https://{name}/"
    if kind == "curl":
        return ["curl", "-sS", "--cacert", certificate, "--connect-to", f"::{GOOD}:", url]
    if kind == "python":
        return python(
            f"""
            import socket, ssl
            context = ssl.create_default_context(cafile="{certificate}")
            context.set_alpn_protocols({PROTOCOLS})
            plain = socket.create_connection(("{GOOD}", 443))
            peer = context.wrap_socket(plain, server_hostname="{name}")
            peer.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            print(peer.recv(4096))
        """
        )
    if kind == "node":
        options = json.dumps({"host": GOOD, "servername": name, "ALPNProtocols": PROTOCOLS})
        ca = f"ca: require('fs').readFileSync('{certificate}')"
        return [
            "node",
            "-e",
            f"require('https').get({{...{options}, {ca}}}, r => r.pipe(process.stdout))",
        ]
    return [
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--ignore-certificate-errors"),
        *(f"--host-resolver-rules=MAP {name} {GOOD}, MAP * ~NOTFOUND, EXCLUDE {GOOD}",),
        *("--dump-dom", url),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("curve", [None, "secp384r1"], ids=["at-once", "retry"])
@pytest.mark.parametrize("kind", ["curl", "python", "node", "chromium"])
def test_real_clients_reach_a_name_and_fail_on_its_neighbour(lab, site, kind, curve):
    if kind != "python" and not shutil.which(kind):
        pytest.skip(f"{kind} is not installed")
    server = lab.own(TlsSite(lab, SHARED, [GOOD, EVIL], curve, segment=256))
    # Or the kernel would hand the gate a hello's segments as one.
    host("ip", "link", "set", "lo", "gso_max_segs", "1")
    lab.callback(host, "ip", "link", "set", "lo", "gso_max_segs", "65535")
    policy = {"extends": "agent", **allow(f"{GOOD}:443")}

    good = lab.run(*real_client(kind, GOOD, server.certificate), policy=policy)
    assert f"served {GOOD}" in good.out, good
    assert not [item for item in good.report["denied"] if item["port"] == 443 and item["name"]]
    evil = lab.run(*real_client(kind, EVIL, server.certificate), policy=policy)
    assert (EVIL, "the server name is not allowed") in denied(evil), evil
    assert evil.report["outcome"] == "exited" and "served" not in evil.out
    assert set(server.asked) == {GOOD}
