"""An allowed host works however a client finds it, and a sandbox reaches its own servers."""

import json
import socket
import time

import pytest
from support import LINGER, allow, denied_names, python, shell

from lab.waiting import wait_until

HOSTS = """\
127.0.0.1 localhost
192.0.2.10\tDB.example.com db # the database
192.0.2.11 other.example.com\r
192.0.2.12 guarded.example.com
192.0.2.13 credentials.example.com
"""


@pytest.fixture
def site(lab):
    return lab.tcp("0.0.0.0")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_localhost_can_be_allowed_by_name(lab, address):
    lab.etc("hosts", f"{address} localhost\n")
    site, other = lab.tcp(address), lab.tcp(address)
    script = f"reach {site.port} localhost; reach {other.port} localhost"
    run = lab.run(*shell(script), policy=allow(f"localhost:{site.port}")).assert_survived()
    assert (run.lines, site.count, other.count) == (["ok", "no-connection"], 1, 0)


def test_every_name_does_not_mean_this_host(lab, site):
    assert lab.run("reach", site.port, "localhost", policy=allow("*")).lines == ["no-connection"]


@pytest.mark.parametrize("entry", ["db.example.com", "db"])
def test_a_name_in_etc_hosts_opens_its_address_and_no_other(lab, site, entry):
    lab.etc("hosts", HOSTS)
    run = lab.run("reach", site.port, entry, "other.example.com", policy=allow(entry))
    assert (run.assert_survived().lines, site.count) == (["ok", "no-connection"], 1)


def test_etc_hosts_opens_nothing_that_is_denied(lab, site):
    lab.etc("hosts", HOSTS)
    denied = ["192.0.2.12", "other.example.com"]
    policy = allow("*.example.com", deny=denied, metadata=["192.0.2.13"])
    names = [f"{name}.example.com" for name in ("db", "other", "guarded", "credentials")]
    run = lab.run("reach", site.port, *names, policy=policy).finish()
    assert (run.lines, site.count) == (["ok"] + ["no-connection"] * 3, 1)


@pytest.mark.parametrize("by", ["writing", "mounting"])
def test_an_etc_hosts_that_the_sandbox_made_is_not_believed(lab, site, by):
    path = lab.policy(allow("db"))
    daemon = lab.daemon(path)
    job = daemon.sandbox()
    (lab.work / "hosts").write_text(HOSTS)
    if by == "writing":
        job.run("true")
        lab.etc("hosts", HOSTS)
    prefix = ["unshare", "-Urm", *shell('mount --bind hosts /etc/hosts; "$@"'), "sh"]
    script = f"echo up; until [ -e go ]; do sleep 0.05; done; reach {site.port} db"
    process = job.start(*prefix * (by == "mounting"), *shell(script))
    process.wait_for_output("up")
    lab.policy(allow("db", "db.example.com")).rename(path)
    daemon.command("reload").succeed()
    (lab.work / "go").touch()
    assert (process.finish().lines, site.count) == (["up", "no-connection"], 0)


def test_the_etc_hosts_that_a_launcher_gave_is_believed(lab, site):
    daemon = lab.daemon(allow("db"))
    (lab.work / "hosts").write_text(HOSTS)
    time.sleep(0.02)
    enter = f'mount --bind hosts /etc/hosts; exec enter {daemon.sandbox().cgroup.path} 65534 "$@"'
    retry = f"until reach {site.port} db | grep ok; do sleep 0.5; done"
    assert lab.execute("unshare", "-m", *shell(enter), "sh", *shell(retry)).lines == ["ok"]


ALIAS = ["--host-record=edge.cdn.test,192.0.2.10,0", "--cname=api.good.test,edge.cdn.test,1"]


@pytest.mark.slow
def test_an_aliass_target_resolves_for_as_long_as_the_alias_does(lab, site):
    lab.dnsmasq(*ALIAS)
    other = lab.tcp("0.0.0.0")
    script = f"""
        reach {site.port} edge.cdn.test api.good.test edge.cdn.test x.edge.cdn.test
        reach {other.port} edge.cdn.test; sleep 3.5; reach {site.port} edge.cdn.test
    """
    run = lab.run(*shell(script), policy=allow(f"api.good.test:{site.port}")).assert_survived()
    assert run.lines == ["no-address", "ok", "ok", "no-address", "no-connection", "no-address"]


def test_a_denied_target_stays_denied(lab, site):
    server = lab.dnsmasq(*ALIAS)
    policy = allow("api.good.test", deny=["*.cdn.test"])
    run = lab.run("reach", site.port, "api.good.test", "edge.cdn.test", policy=policy)
    assert run.lines == ["no-connection", "no-address"] and server.heard() == {"api.good.test"}


def open_until(lab, daemon):
    (grants,) = daemon.state_dir.glob("pins/maps-*/grants")
    (entry,) = json.loads(lab.execute("bpftool", "map", "dump", "pinned", grants).succeed().out)
    return max(entry["value"]["expires"]) / 1e9


def test_an_address_in_use_stays_open_for_ten_minutes_more(lab, site):
    lab.dnsmasq(*ALIAS)
    daemon = lab.daemon(allow(f"edge.cdn.test:{site.port}"))
    job = daemon.sandbox()
    job.run("reach", site.port, "edge.cdn.test")
    first = open_until(lab, daemon)
    assert job.run("dial", "tcp", "192.0.2.10", 1).lines == ["EPERM"]
    assert open_until(lab, daemon) == first
    used = time.monotonic()
    assert job.run("dial", "tcp", "192.0.2.10", site.port).lines == ["ok"]
    assert first < used + 600 <= open_until(lab, daemon)


def test_side_lookups_about_an_allowed_host_are_no_offence(lab, site):
    server = lab.dnsmasq("--address=/good.test/192.0.2.10")
    side = ["_8443._https.good.test", "_grpc_config.good.test", "10.2.0.192.in-addr.arpa"]
    others = ["_8443._https.evil.test", "_secret.good.test", "66.2.0.192.in-addr.arpa"]
    run = lab.run("reach", site.port, "good.test", *side, *others, policy=allow("good.test"))
    assert denied_names(run.assert_survived()) == set(others) and server.heard() == {"good.test"}


OWN = """
    import socket, sys
    host, kind = sys.argv[1], getattr(socket, sys.argv[2])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server, client = socket.socket(family, kind), socket.socket(family, kind)
    server.bind(("", 0))
    dest = (host, server.getsockname()[1])
    if kind == socket.SOCK_STREAM:
        server.listen()
        client.connect(dest)
        server = server.accept()[0]
    client.sendto(b"arrived", dest)
    print(server.recv(9).decode())
"""


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::2"])
def test_it_reaches_its_own_server_at_any_of_its_addresses(lab, host, kind):
    assert lab.run(*python(OWN, host, kind)).assert_survived().lines == ["arrived"]
    for policy in allow(deny=[host]), allow(loopback="none"):
        assert "PermissionError" in lab.run(*python(OWN, host, kind), policy=policy).finish().err


def test_neither_an_outsiders_port_nor_another_host_is_its_own(lab):
    outsider = lab.tcp("192.0.2.1")
    assert lab.run("dial", "tcp", *outsider.endpoint).lines == ["EPERM"]
    assert "PermissionError" in lab.run(*python(OWN, "198.51.100.1", "SOCK_STREAM")).finish().err


def test_in_a_network_of_its_own_it_may_wait_for_its_server(lab):
    script = "ip link set lo up; ip address add 198.51.100.1/32 dev lo; dial tcp 198.51.100.1 80 30"
    run = lab.run("unshare", "-Urn", *shell(script)).assert_survived(alerts=["confined-syscall"])
    assert run.lines == ["ECONNREFUSED"] * 30


ANSWER = f"""
    import socket, sys
    server, other = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    server.bind(("192.0.2.1", 0))
    server.settimeout({LINGER})
    print(server.getsockname()[1])
    host, port = server.recvfrom(9)[1]
    for sock, dest in (server, (host, port)), (other, (host, port)), (server, (host, port ^ 1)):
        try:
            print(sock.sendto(b"answer", dest) and "ok")
        except PermissionError:
            print("EPERM")
"""


@pytest.mark.parametrize("policy, answers", [(None, True), (allow(deny=["192.0.2.10"]), False)])
def test_it_may_answer_a_datagram_from_the_socket_that_got_it(lab, policy, answers):
    caller = lab.udp("192.0.2.10")
    run = lab.start_run(*python(ANSWER), policy=policy)
    port = int(wait_until(lambda: run.out.endswith("\n") and run.out, "its port"))
    caller.socket.sendto(b"question", socket.MSG_DONTWAIT, ("192.0.2.1", port))
    assert run.assert_survived().lines[1:] == ["ok" if answers else "EPERM", "EPERM", "EPERM"]
    assert caller.count == answers
