"""A resolver's address that a balancer at the socket translates, as in a cluster under Cilium."""

import socket

import pytest

from lab import dns
from support import allow, python

BACKEND, STRANGER = "192.0.2.54", "192.0.2.55"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def balancer(lab):
    lab.start("balance", lab.cgroup.path, dns.RESOLVER, BACKEND).wait_for_output("attached")


@pytest.mark.parametrize(
    "program, options", [("reach", ""), ("reach", "use-vc"), ("reach-musl", "")]
)
def test_the_backends_reply_opens_the_address(lab, program, options):
    server = lab.tcp("192.0.2.7")
    backend = lab.dnsmasq("--address=/example.com/192.0.2.7", host=BACKEND)
    job = lab.daemon(allow(f"api.example.com:{server.port}")).sandbox()
    names = ["api.example.com", "evil.example.com"]
    run = job.run(program, server.port, *names, env={"RES_OPTIONS": options})
    assert (run.lines, backend.heard()) == (["ok", "no-address"], {"api.example.com"})


ASK = """
    import socket, sys
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    for resolver in sys.argv[3:]:
        sock.sendto(bytes.fromhex(sys.argv[1]), (resolver, 53))
    sock.recv(512)
    print(socket.socket().connect_ex(("192.0.2.7", int(sys.argv[2]))))
"""


@pytest.mark.parametrize(
    "asked, answering, opens",
    [
        ([dns.RESOLVER], BACKEND, True),
        ([dns.RESOLVER], STRANGER, False),
        ([dns.RESOLVER, STRANGER], STRANGER, False),
        ([BACKEND], BACKEND, False),
    ],
)
def test_only_where_the_resolvers_address_led_is_believed(lab, asked, answering, opens):
    server, name = lab.tcp("192.0.2.7"), "api.example.com"
    sockets = {host: lab.own(socket.socket(type=socket.SOCK_DGRAM)) for host in (BACKEND, STRANGER)}
    for host, sock in sockets.items():
        sock.bind((host, 53))
        sock.settimeout(60)
    job = lab.daemon(allow(name, BACKEND, STRANGER)).sandbox()
    run = job.start(*python(ASK, dns.query(name).hex(), server.port, *asked))
    for host in asked:
        client = sockets.get(host, sockets[BACKEND]).recvfrom(512)[1]
    sockets[answering].sendto(dns.reply(name, dns.record(name, server.host)), client)
    assert (run.finish().lines, server.count) == ((["0"], 1) if opens else (["1"], 0))
