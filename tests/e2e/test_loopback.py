"""network.loopback: own, any and none."""

import pytest
from support import LINGER, allow, python

# Polls until its own server is up, then uses it by TCP and by UDP.
SUITE = """
    import errno, os, socket, sys
    family, bound, host = getattr(socket, sys.argv[1]), sys.argv[2], sys.argv[3]
    polls = {errno.errorcode[socket.socket(family).connect_ex((host, 8000))] for _ in range(50)}
    print(*polls)
    server = socket.create_server((bound, 8000), family=family)
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    datagrams.bind((bound, 8000))
    if not os.fork():
        server.accept()[0].send(b"tcp")
        datagrams.sendto(*datagrams.recvfrom(9))
        os._exit(0)
    print(socket.create_connection((host, 8000)).recv(9).decode())
    client = socket.socket(family, socket.SOCK_DGRAM)
    client.sendto(b"udp", (host, 8000))
    print(client.recv(9).decode())
"""
SERVER = """
    import socket, time
    server = socket.create_server(("127.0.0.1", 8000))
    print("up")
    time.sleep(%d)
"""


@pytest.mark.parametrize(
    "family, bound, host",
    [
        ("AF_INET", "127.0.0.1", "127.0.0.1"),
        ("AF_INET", "0.0.0.0", "127.0.0.1"),
        ("AF_INET6", "::1", "::1"),
        ("AF_INET6", "::", "::1"),
    ],
)
def test_a_suite_can_start_a_server_poll_it_and_use_it(lab, family, bound, host):
    run = lab.run(*python(SUITE, family, bound, host)).assert_survived()
    assert run.lines == ["ECONNREFUSED", "tcp", "udp"]
    assert run.report["denied"] == []


@pytest.mark.parametrize("way", ["tcp", "udp"])
@pytest.mark.parametrize(
    "bound, host",
    [("127.0.0.1", "127.0.0.1"), ("0.0.0.0", "127.0.0.5"), ("::", "127.0.0.1"), ("::", "::1")],
)
def test_a_host_service_stays_out_of_reach(lab, way, bound, host):
    service = getattr(lab, way)(bound)
    assert lab.run("dial", way, host, service.port).assert_survived().lines == ["EPERM"]
    assert service.count == 0


def test_a_port_of_its_own_does_not_open_that_port_on_another_address(lab):
    service = lab.tcp("127.0.0.9")
    script = f"""
        import socket
        server = socket.create_server(("127.0.0.1", {service.port}))
        print(socket.socket().connect_ex({service.endpoint}))
    """
    assert (lab.run(*python(script)).assert_survived().lines, service.count) == (["1"], 0)


def test_another_sandboxs_server_is_out_of_reach(lab):
    daemon = lab.daemon()
    owner = daemon.sandbox("owner")
    owner.child("server").start(*python(SERVER % (LINGER * 4))).wait_for_output("up")
    dial = ["dial", "tcp", "127.0.0.1", 8000]
    assert owner.child("client").run(*dial).lines == ["ok"]
    assert daemon.sandbox("stranger").run(*dial).lines == ["EPERM"]


def test_the_host_can_use_a_server_in_the_sandbox(lab):
    (lab.work / "page").write_text("hello")
    script = "python3 -u -m http.server --bind 127.0.0.1 8000"
    lab.start_run("timeout", LINGER * 4, *script.split()).wait_for_output("Serving")
    assert lab.execute("curl", "-fsS", "http://127.0.0.1:8000/page").out == "hello"


def test_any_opens_loopback_and_nothing_else(lab):
    near, far = lab.tcp("127.0.0.9"), lab.tcp("192.0.2.7")
    script = f"dial tcp {near.host} {near.port}; dial tcp {far.host} {far.port}"
    run = lab.run("sh", "-c", script, policy=allow(loopback="any")).assert_survived()
    assert run.lines == ["ok", "EPERM"]


def test_none_closes_even_its_own_but_for_what_is_allowed(lab):
    allowed = lab.tcp()
    script = f"""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        for address in (server.getsockname(), {allowed.endpoint}):
            print(socket.socket().connect_ex(address))
    """
    run = lab.run(*python(script), policy=allow(allowed.dest, loopback="none"))
    assert run.assert_survived().lines == ["1", "0"]
