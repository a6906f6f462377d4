"""What a change of policy does to open connections, and what a large policy costs."""

import json
import select
import signal
import socket
import subprocess

import pytest
from support import BASE_TIER, allow, python

from lab.footprint import Footprint
from lab.isolation import host
from lab.listeners import family_of
from lab.waiting import PATIENCE, wait_until

SITE, OTHER = "192.0.2.10", "192.0.2.11"
# Any denial that is counted shows as a verdict.
TOUCHY = {
    "rules": [
        {"id": "denied", "on": "connect", "where": {"denied": True}, "action": "alert"},
        {"id": "failed", "on": "failure", "action": "alert"},
    ]
}
CLIENT = """
    import errno, socket, sys, threading

    def dial(host, port, kind=socket.SOCK_STREAM):
        family, *_, address = socket.getaddrinfo(host, port, type=kind)[0]
        sock = socket.socket(family, kind)
        sock.connect(address)
        sock.send(b"hello")
        return sock

    def obey(line):
        try:
            exec(line, globals())
            print("ok")
        except OSError as error:
            print(errno.errorcode.get(error.errno, error))

    for line in sys.stdin:
        obey(line)
"""


class Job:
    """A daemon with one sandbox, whose one process runs the lines of Python that it is told."""

    def __init__(self, lab, policy, *wrapper):
        self.lab = lab
        self.path = lab.policy({**TOUCHY, **policy})
        self.daemon = lab.daemon(self.path, [*BASE_TIER, "--syscall-hooks", "wide"])
        self.sandbox = self.daemon.sandbox()
        self.process = self.start(*wrapper)

    def start(self, *wrapper):
        return self.sandbox.start(*wrapper, *python(CLIENT), stdin=subprocess.PIPE)

    def do(self, line):
        said = len(self.process.lines)
        self.process.tell(line + "\n")
        wait_until(lambda: self.process.out.count("\n") > said or not self.process.alive, line)
        assert self.process.alive, self.process
        return self.process.lines[said]

    def connect(self, address=SITE, name=None, kind=socket.SOCK_STREAM, server=None):
        server = server or serve(self.lab, address, kind)
        return Connection(self, server, name or address)

    def save(self, policy):
        self.lab.policy({**TOUCHY, **policy}).rename(self.path)

    def reload(self, policy):
        self.save(policy)
        self.daemon.command("reload").succeed()

    def assert_unblamed(self):
        assert self.process.alive
        assert json.loads(self.daemon.command("report", "job").succeed().out)["denied"] == []
        assert self.daemon.verdicts() == []


def serve(lab, address, kind=socket.SOCK_STREAM):
    server = lab.own(socket.socket(family_of(address), kind))
    server.settimeout(PATIENCE)
    server.bind((address, 0))
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


class Connection:
    """From the job to this process. `name` is the job's variable for its end."""

    def __init__(self, job, server, target):
        self.job, self.name = job, job.lab.unique("s").replace("-", "")
        self.port, self.stream = server.getsockname()[1], server.type == socket.SOCK_STREAM
        assert job.do(f"{self.name} = dial({target!r}, {self.port}, {server.type:d})") == "ok"
        self.far = job.lab.own(server.accept()[0]) if self.stream else server
        self.far.settimeout(PATIENCE)
        greeting, client = self.far.recvfrom(99)
        assert greeting == b"hello"
        if not self.stream:
            self.far.connect(client)

    def heard(self):
        return bool(select.select([self.far], [], [], 0)[0])

    def assert_works(self):
        assert self.job.do(f"{self.name}.send(b'out')") == "ok"
        assert self.far.recv(99) == b"out"
        self.far.send(b"in")
        assert self.job.do(f"assert {self.name}.recv(99) == b'in'") == "ok"

    def assert_reset(self):
        """Neither end has to send, or to wait, to find out."""
        error = self.job.do(f"{self.name}.recv(99, socket.MSG_DONTWAIT)")
        assert error == ("ECONNRESET" if self.stream else "ECONNABORTED")
        assert self.job.do(f"{self.name}.send(b'late')") != "ok"
        assert self.heard() == self.stream
        if self.stream:
            with pytest.raises(ConnectionResetError):
                self.far.recv(99)


@pytest.fixture
def names(lab):
    """Every name under a.test and b.test is SITE, and those under c.test are OTHER."""
    lab.dnsmasq(*(f"--address=/{z}.test/{a}" for z, a in zip("abc", (SITE, SITE, OTHER))))


def expire_answers(daemon):
    """As the daemon does once they are ten minutes past their TTL."""
    pins = [
        next(daemon.state_dir.glob(f"pins/maps*/{name}"), None)
        for name in ("grants", "grant_names")
    ]
    for pin in filter(None, pins):
        for entry in Footprint(daemon).entries(pin.name):
            host("bpftool", "map", "delete", "pinned", pin, "key", *entry["key"])


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_only_the_connections_that_are_no_longer_allowed_are_reset(lab, kind):
    dropped, kept = [SITE, "2001:db8::1", "127.0.0.9"], [OTHER, "2001:db8::2"]
    job = Job(lab, allow(*dropped, *kept))
    doomed = [job.connect(address, kind=kind) for address in dropped]
    doomed.append(job.connect(SITE, f"::ffff:{SITE}", kind))
    honest = [job.connect(address, kind=kind) for address in kept]
    job.reload(allow(*kept))
    for connection in doomed:
        connection.assert_reset()
    for connection in honest:
        connection.assert_works()
    job.assert_unblamed()


def test_a_reset_wakes_a_reader_and_discards_what_was_queued(lab):
    job = Job(lab, allow(SITE, OTHER))
    idle, full, honest = job.connect(), job.connect(), job.connect(OTHER)
    job.do(f"{full.name}.send(bytes(64 << 20), socket.MSG_DONTWAIT)")
    job.do(f"threading.Thread(target=obey, args=['{idle.name}.recv(1)']).start()")
    said = len(job.process.lines)
    job.reload(allow(OTHER))
    assert wait_until(lambda: job.process.lines[said:], "the reader")[0] in ("ECONNRESET", "EPIPE")
    with pytest.raises(ConnectionResetError):
        while full.far.recv(1 << 20):
            pass
    honest.assert_works()
    job.assert_unblamed()


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_the_kernel_stops_a_connection_that_no_reset_reaches(lab, kind):
    job = Job(lab, allow(SITE, OTHER))
    hidden, honest = job.connect(kind=kind), job.connect(OTHER, kind=kind)
    # While a descriptor is in a message, no process has it.
    job.do(f"a, b = socket.socketpair(); socket.send_fds(a, [b'x'], [{hidden.name}.fileno()])")
    job.do(f"{hidden.name}.close()")
    job.reload(allow(OTHER))
    job.do("s = socket.socket(fileno=socket.recv_fds(b, 1, 1)[1][0])")
    hidden.far.send(b"in")
    for _ in range(25):
        job.do("s.send(b'out')")
    assert job.do("s.recv(99, socket.MSG_DONTWAIT)") == "EAGAIN"
    honest.assert_works()
    assert not hidden.heard()
    job.assert_unblamed()


def test_a_datagram_socket_cannot_pass_for_one_to_another_peer(lab):
    job = Job(lab, allow(SITE, OTHER, "198.51.100.1"))
    sent, moved, honest = [job.connect(a, kind=socket.SOCK_DGRAM) for a in (SITE, SITE, OTHER)]
    assert job.do(f"{sent.name}.sendto(b'x', ('{OTHER}', 9))") == "ok"
    assert job.do(f"{moved.name}.connect(('198.51.100.1', 9))") == "ENETUNREACH"
    job.reload(allow(OTHER, "198.51.100.1"))
    for connection in sent, moved:
        assert job.do(f"{connection.name}.send(b'late')") != "ok"
        assert not connection.heard()
    honest.assert_works()


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_connection_is_judged_by_its_name_though_the_answer_has_expired(lab, names, kind):
    job = Job(lab, allow("*.a.test", "www.c.test"))
    doomed, honest = job.connect(OTHER, "www.c.test", kind), job.connect(SITE, "api.a.test", kind)
    expire_answers(job.daemon)
    job.reload(allow(f"api.a.test:{honest.port}", "api.c.test"))
    doomed.assert_reset()
    honest.assert_works()
    job.reload(allow("*.test"))
    honest.assert_works()
    job.reload(allow("*.test", SITE, deny=["api.a.test"]))
    honest.assert_reset()
    job.assert_unblamed()


@pytest.mark.parametrize("kept", [0, 1])
def test_names_that_share_an_address_and_a_port_are_told_apart(lab, names, kept):
    job, server, hosts = Job(lab, allow("*.test")), serve(lab, SITE), ["www.a.test", "www.b.test"]
    connections = [job.connect(name=name, server=server) for name in hosts]
    job.reload(allow(hosts[kept]))
    connections[1 - kept].assert_reset()
    connections[kept].assert_works()


def test_an_answer_stays_good_under_another_pattern(lab, names):
    job = Job(lab, allow("*.test"))
    job.do("socket.gethostbyname('www.a.test'), socket.gethostbyname('www.c.test')")
    job.reload(allow("www.a.test"))
    job.connect(SITE).assert_works()
    assert job.do(f"dial('{OTHER}', 9)") == "EPERM"


def test_the_end_of_observe_mode_resets_what_it_had_let_through(lab, names):
    job = Job(lab, {"mode": "observe"})
    honest, doomed = job.connect(SITE, "www.a.test"), job.connect(OTHER, "www.c.test")
    job.reload({"mode": "observe", "description": "another"})
    doomed.assert_works()
    job.reload(allow("www.a.test"))
    doomed.assert_reset()
    honest.assert_works()


def test_a_connection_stays_in_its_tool_when_the_tools_are_renumbered(lab):
    def tools(**networks):
        entries = {"mine": ["env"], "other": ["nice"]}
        tools = {name: {"entry": entries[name], "network": networks[name]} for name in networks}
        return {**allow(SITE, OTHER), "tools": tools}

    job = Job(lab, tools(mine=[SITE, OTHER], other=[]), "env")
    doomed, honest = job.connect(SITE), job.connect(OTHER)
    job.reload(tools(other=[SITE], mine=[OTHER]))
    doomed.assert_reset()
    honest.assert_works()
    job.reload(tools(other=[]))
    honest.assert_works()
    job.assert_unblamed()


def test_own_servers_and_their_clients_outlast_loopback_any(lab):
    job = Job(lab, allow(loopback="any"))
    outsider = job.connect("127.0.0.9")
    job.do("l = socket.create_server(('127.0.0.7', 7000)); own = dial('127.0.0.7', 7000)")
    client = lab.own(socket.create_connection(("127.0.0.7", 7000), PATIENCE))
    job.do("inner, served = l.accept()[0], l.accept()[0]; inner.recv(99)")
    job.reload({})
    outsider.assert_reset()
    assert job.do("own.send(b'x'); served.send(inner.recv(1))") == "ok"
    assert client.recv(1) == b"x"
    job.reload(allow(loopback="none"))
    assert job.do("own.recv(1, socket.MSG_DONTWAIT)") == "ECONNRESET"
    job.assert_unblamed()


def test_a_reset_reaches_another_network_namespace(lab):
    def policy(*ports):
        return allow(*(f"127.0.0.1:{port}" for port in ports), loopback="none")

    job = Job(lab, policy(1, 2))
    job.process = lab.start(
        *("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
        *("enter", job.sandbox.cgroup, 0, *python(CLIENT)),
        stdin=subprocess.PIPE,
    )
    job.do("servers = [socket.create_server(('', port)) for port in (1, 2)]")
    job.do("near = [dial('127.0.0.1', port) for port in (1, 2)]")
    job.do("far = [server.accept()[0] for server in servers]; [s.recv(99) for s in far]")
    job.do("u = socket.socket(type=socket.SOCK_DGRAM); u.connect(('127.0.0.1', 1))")
    job.reload(policy(2))
    errors = [job.do(f"{s}.recv(1, socket.MSG_DONTWAIT)") for s in ("near[0]", "far[0]", "u")]
    assert errors == ["ECONNRESET", "ECONNRESET", "ECONNABORTED"]
    assert job.do("near[1].send(b'x'); far[1].recv(1)") == "ok"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_a_restart_with_another_policy_resets_too(lab, names, how):
    job = Job(lab, allow("*.test"))
    honest, doomed = job.connect(SITE, "www.a.test"), job.connect(OTHER, "www.c.test")
    job.daemon.stop(how)
    job.save(allow("www.a.test"))
    job.daemon.start()
    wait_until(doomed.heard, "the reset")
    doomed.assert_reset()
    honest.assert_works()
    job.assert_unblamed()


def ranges(target, count):
    return [f"{target}:{10 * i + 1001}-{10 * i + 1007}" for i in range(count)]


def hosts(count):
    return [f"127.1.{i // 256}.{i % 256}" for i in range(count)]


# Each gives a policy with `n` entries that have ranges of ports, and `n` more below those.
SHAPES = {
    "hosts": lambda n: allow(*ranges("127.0.0.0/8", n), *hosts(n)),
    "prefixes": lambda n: allow(
        *(f"[2001:db8::/{32 + i % 64}]:{10 * i + 1001}-{10 * i + 1007}" for i in range(n)),
        *(f"2001:db8::{i:x}" for i in range(n)),
    ),
    "names": lambda n: allow(
        *(f"*.{'a.' * (i % 100)}a.test:{10 * i + 1001}-{10 * i + 1007}" for i in range(n)),
        *(f"n{i}.{'a.' * 100}test" for i in range(n)),
    ),
    "tools": lambda n: {
        **allow(*ranges("127.0.0.0/8", n)),
        "tools": {f"t{i}": {"entry": [f"t{i}"], "network": hosts(n)[i::16]} for i in range(16)},
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_kernels_tables_grow_in_line_with_the_entries(lab, shape):
    for count in 100, 2048:
        daemon = lab.daemon(SHAPES[shape](count))
        tables = [Footprint(daemon).entries(name) for name in ("addresses", "names", "ports")]
        assert 2 * count <= sum(map(len, tables)) <= 8 * count + 64


def test_the_largest_policy_is_enforced_to_the_port(lab):
    job = Job(lab, {})
    job.reload(
        allow(*ranges("127.0.0.0/8", 2048), *(f"{h}:80" for h in hosts(2048)), loopback="none")
    )
    for address in "127.1.7.255", "127.2.0.0":
        results = [job.do(f"dial('{address}', {port})") for port in (21470, 21471, 21477, 21478)]
        assert results == ["EPERM", "ECONNREFUSED", "ECONNREFUSED", "EPERM"]
    assert [job.do(f"dial('127.1.{i}.255', 80)") for i in (7, 8)] == ["ECONNREFUSED", "EPERM"]
