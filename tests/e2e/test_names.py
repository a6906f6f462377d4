"""Egress by name, against a real DNS server."""

import errno
import json
import shutil
import subprocess
import time

import pytest
from support import LINGER, allow, denied_names, python, shell

from lab import dns
from lab.dns import RESOLVER
from lab.waiting import PATIENCE

GOOD = "--address=/good.test/192.0.2.10"
EVIL = "--address=/evil.test/xgood.test/192.0.2.66"
OFF_THE_LIST = ["secret.evil.test", "xgood.test", "a.good.test.evil.test"]


@pytest.fixture
def site(lab):
    """A listener on every IPv4 address."""
    return lab.tcp("0.0.0.0")


@pytest.mark.parametrize(
    "entry, reached",
    [
        ("api.good.test", ["api.good.test", "API.Good.TEST", "api.good.test."]),
        ("API.Good.Test.", ["api.good.test", "API.Good.TEST", "api.good.test."]),
        ("api.good.test.:PORT", ["api.good.test", "API.Good.TEST", "api.good.test."]),
        ("*.api.good.test:PORT", ["x.api.good.test", "y.x.api.good.test"]),
    ],
)
def test_an_entry_covers_just_its_names(lab, site, entry, reached):
    lab.dnsmasq(GOOD)
    names = ["api.good.test", "API.Good.TEST", "api.good.test.", "x.api.good.test"]
    names += ["y.x.api.good.test", "good.test", "xapi.good.test"]
    flags = ["--allow", entry.replace("PORT", str(site.port))]
    run = lab.run("reach", site.port, *names, flags=flags).assert_survived()
    assert run.lines == ["ok" if name in reached else "no-address" for name in names]
    assert site.count == len(reached)


def test_an_address_opens_only_after_its_lookup_and_only_on_the_port(lab, site):
    lab.dnsmasq(GOOD)
    other = lab.tcp("192.0.2.10")
    script = f"""
        dial tcp 192.0.2.10 {site.port}
        reach {site.port} api.good.test
        dial tcp 192.0.2.10 {site.port}
        dial tcp 192.0.2.10 {other.port}
        dial tcp 192.0.2.11 {site.port}
    """
    run = lab.run(*shell(script), policy=allow(f"api.good.test:{site.port}")).assert_survived()
    assert run.lines == ["EPERM", "ok", "ok", "EPERM", "EPERM"]
    assert (site.count, other.count) == (2, 0)
    [denied] = [item for item in run.report["denied"] if item["port"] == other.port]
    assert denied["name"] == "api.good.test"


def test_two_names_on_one_address_each_keep_their_port(lab):
    lab.dnsmasq(GOOD)
    web, db = lab.tcp("192.0.2.10"), lab.tcp("192.0.2.10")
    script = f"""
        reach {web.port} web.good.test
        reach {db.port} db.good.test
        dial tcp {web.host} {web.port}
    """
    policy = allow(f"web.good.test:{web.port}", f"db.good.test:{db.port}")
    assert lab.run(*shell(script), policy=policy).assert_survived().lines == ["ok"] * 3


def test_an_answer_opens_its_address_for_that_sandbox_alone(lab, site):
    lab.dnsmasq(GOOD)
    daemon = lab.daemon(allow("api.good.test", resolvers=[RESOLVER]))
    asker = daemon.sandbox("asker")
    asker.start("sleep", LINGER * 4)
    assert asker.run("reach", site.port, "api.good.test").lines == ["ok"]
    assert daemon.sandbox("other").run("dial", "tcp", "192.0.2.10", site.port).lines == ["EPERM"]


def test_a_daemon_finds_the_resolver_in_the_sandboxs_resolv_conf(lab, site):
    lab.dnsmasq(GOOD)
    daemon = lab.daemon(allow("api.good.test"))
    assert daemon.sandbox().run("reach", site.port, "api.good.test").lines == ["ok"]


def test_cname_chains_and_aaaa_records_open_too(lab, site):
    six = lab.tcp("2001:db8::2", site.port)
    lab.dnsmasq(
        "--cname=api.good.test,edge.cdn.test",
        "--cname=edge.cdn.test,host.cdn.test",
        "--host-record=host.cdn.test,192.0.2.20",
        "--host-record=six.good.test,2001:db8::2",
    )
    names = ["api.good.test", "six.good.test", "other.cdn.test"]
    run = lab.run("reach", site.port, *names, policy=allow("*.good.test")).assert_survived()
    assert run.lines == ["ok", "ok", "no-address"]
    assert (site.count, six.count) == (1, 1)


def test_every_address_of_a_large_answer_opens(lab, site):
    hosts = [f"192.0.2.{i}" for i in range(100, 160)]
    lab.dnsmasq(*(f"--host-record=api.good.test,{host}" for host in hosts))
    dials = "".join(f"dial tcp {host} {site.port};" for host in hosts)
    run = lab.run(
        *shell(f"reach {site.port} api.good.test; {dials}"), policy=allow("api.good.test")
    )
    assert run.assert_survived().lines == ["ok"] * 61


@pytest.mark.slow
def test_a_client_that_caches_past_the_ttl_has_some_grace(lab, site):
    lab.dnsmasq("--host-record=api.good.test,192.0.2.10,1")
    script = f"reach {site.port} api.good.test; sleep 3; dial tcp 192.0.2.10 {site.port}"
    assert (
        lab.run(*shell(script), policy=allow("api.good.test")).assert_survived().lines == ["ok"] * 2
    )


@pytest.mark.parametrize("client", ["reach", "reach-musl"])
def test_200_of_200_first_connections_succeed(lab, site, client):
    names = {f"n{i}.good.test": f"192.0.2.{54 + i}" for i in range(200)}
    lab.dnsmasq(*(f"--host-record={name},{host}" for name, host in names.items()))
    run = lab.run(client, site.port, *names, policy=allow("*.good.test")).assert_survived()
    assert (run.lines, site.count) == (["ok"] * 200, 200)


CLIENTS = {
    "curl": lambda url: ["curl", "-fsS", f"{url}/page"],
    "python": lambda url: python(
        f"import urllib.request as r; print(r.urlopen('{url}/page').read().decode())"
    ),
    "node": lambda url: [
        *("node", "-e"),
        f"require('http').get('{url}/page', reply => reply.pipe(process.stdout))",
    ],
    "git": lambda url: shell(f"git clone -q {url}/.git copy && cat copy/page"),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients_reach_an_allowed_name(lab, client):
    pages = lab.directory("pages")
    script = """
        printf hello >page; git init -q; git add page
        git -c user.name=test -c user.email=test@example.com commit -qm page; git update-server-info
    """
    lab.execute("sh", "-ec", script, cwd=pages).succeed()
    lab.dnsmasq(GOOD)
    port = lab.web(pages).port
    run = lab.run(*CLIENTS[client](f"http://api.good.test:{port}"), policy=allow("api.good.test"))
    assert run.assert_survived().lines == ["hello"] and run.report["denied"] == []


@pytest.mark.parametrize(
    "client, env",
    [
        pytest.param("reach", {}, marks=pytest.mark.smoke, id="udp"),
        pytest.param("reach", {"RES_OPTIONS": "use-vc"}, id="tcp"),
        pytest.param("reach", {"RES_OPTIONS": "edns0"}, id="edns"),
        pytest.param("reach-musl", {}, id="musl"),
    ],
)
def test_the_server_never_hears_of_a_name_off_the_list(lab, site, client, env):
    server = lab.dnsmasq(GOOD, EVIL)
    run = lab.run(
        client, site.port, *OFF_THE_LIST, "a.good.test", policy=allow("*.good.test"), env=env
    )
    assert run.assert_survived().lines == ["no-address"] * 3 + ["ok"]
    assert server.heard() == {"a.good.test"}
    assert denied_names(run) == set(OFF_THE_LIST)
    assert all(it["program"] == client and it["reason"] for it in run.report["denied"])


@pytest.mark.parametrize("host", [RESOLVER, "2001:db8::3", "127.0.0.53"])
def test_a_denied_lookup_gets_nxdomain_over_udp_and_a_reset_over_tcp(lab, host):
    server = lab.dnsmasq(EVIL, host=host)
    query = dns.query("secret.evil.test", kind=dns.TXT)
    script = (
        f"exchange udp {host} 53 {query.hex()}; exchange tcp {host} 53 {dns.framed(query).hex()}"
    )
    run = lab.run(*shell(script), policy=allow("*.good.test", resolvers=[host])).assert_survived()
    reply = bytes.fromhex(run.lines[0])
    assert reply[:2] == query[:2] and reply[2] & 0x80 and reply[3] & 0xF == dns.NXDOMAIN
    assert run.lines[1] == "ECONNRESET"
    assert server.heard() == set()


GOOD_QUERY, EVIL_QUERY = (dns.framed(dns.query(name)) for name in ("a.good.test", "a.evil.test"))
CUTS = {
    "after-the-length": lambda query: [query[:2], query[2:]],
    "in-the-name": lambda query: [query[:18], query[18:]],
    "behind-another": lambda query: [GOOD_QUERY + query],
    "after-another": lambda query: [GOOD_QUERY, query],
}


def over_tcp(pieces):
    return f"exchange tcp {RESOLVER} 53 {' '.join(piece.hex() for piece in pieces)}"


@pytest.mark.parametrize("cut", CUTS)
def test_a_tcp_query_is_judged_whole_however_it_is_cut(lab, cut):
    server = lab.dnsmasq(GOOD, EVIL)
    honest = over_tcp(CUTS["after-the-length"](GOOD_QUERY))
    script = f"{honest}; {over_tcp(CUTS[cut](EVIL_QUERY))}"
    run = lab.run(*shell(script), policy=allow("*.good.test")).assert_survived()
    assert run.lines[0].endswith(bytes([192, 0, 2, 10]).hex())
    assert server.heard() == {"a.good.test"}, run


def test_a_denied_name_wins_over_a_wildcard(lab, site):
    server = lab.dnsmasq(GOOD)
    policy = allow("*.good.test", deny=["admin.good.test", "*.internal.good.test"])
    names = ["admin.good.test", "db.internal.good.test", "api.good.test"]
    run = lab.run("reach", site.port, *names, policy=policy).assert_survived()
    assert run.lines == ["no-address", "no-address", "ok"]
    assert server.heard() == {"api.good.test"}


@pytest.mark.parametrize("client", ["reach", "reach-musl"])
def test_search_domains_work(lab, site, client):
    server = lab.dnsmasq("--host-record=api.good.test,192.0.2.10")
    lab.etc("resolv.conf", f"search evil.test good.test\noptions ndots:5\nnameserver {RESOLVER}\n")
    run = lab.run(client, site.port, "api", "api.good.test", policy=allow("api.good.test"))
    assert run.assert_survived().lines == ["ok", "ok"]
    assert server.heard() == {"api.good.test"}


def test_a_resolver_behind_nat_works_as_dockers_does(lab, site):
    server = lab.dnsmasq(GOOD, EVIL, host="127.0.0.11", port=5300)
    lab.etc("resolv.conf", "nameserver 127.0.0.11\noptions ndots:0\n")
    (lab.work / "rules").write_text(
        """
        table ip embedded {
            chain out {
                type nat hook output priority -100
                ip daddr 127.0.0.11 meta l4proto { udp, tcp } th dport 53 dnat to 127.0.0.11:5300
            }
        }
    """
    )
    if (nft := lab.execute("nft", "-f", "rules")).returncode:
        pytest.skip(f"this kernel has no NAT in nftables: {nft.err.splitlines()[0]}")
    lab.callback(lab.execute, "nft", "delete", "table", "ip", "embedded")
    for env in ({}, {"RES_OPTIONS": "use-vc"}):
        run = lab.run(
            "reach", site.port, "a.good.test", "a.evil.test", policy=allow("*.good.test"), env=env
        )
        assert run.assert_survived().lines == ["ok", "no-address"]
    assert server.heard() == {"a.good.test"}


def test_only_the_resolvers_of_the_start_are_asked(lab, site):
    lab.dnsmasq(GOOD)
    late = lab.dnsmasq(GOOD, host="192.0.2.54")
    script = f"echo up; read line; reach {site.port} api.good.test"
    run = lab.start_run(*shell(script), policy=allow("*.good.test"), stdin=subprocess.PIPE)
    run.wait_for_output("up")
    lab.etc("resolv.conf", "nameserver 192.0.2.54\n")
    run.tell()
    assert run.assert_survived().lines == ["up", "no-address"]
    assert late.heard() == set()


def test_an_allowed_range_that_holds_the_resolver_lets_no_name_out(lab, site):
    server = lab.dnsmasq(EVIL)
    run = lab.run("reach", site.port, "secret.evil.test", policy=allow("192.0.2.0/24"))
    assert (run.assert_survived().lines, server.heard()) == (["no-address"], set())


@pytest.mark.parametrize("path", ["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"])
@pytest.mark.slow
def test_run_keeps_the_command_from_the_hosts_lookup_helpers(lab, path):
    helper = """
        import os, socket, sys, time
        os.makedirs(os.path.dirname(sys.argv[1]), exist_ok=True)
        server = socket.socket(socket.AF_UNIX)
        server.bind(sys.argv[1])
        os.chmod(sys.argv[1], 0o666)
        server.listen()
        print("up")
        time.sleep(200)
    """
    lab.start(*python(helper, path)).wait_for_output("up")
    lab.callback(lab.execute, "rm", path)
    probe = python("import socket, sys; print(socket.socket(1).connect_ex(sys.argv[1]))", path)
    assert lab.unwatched().run(*probe).lines == ["0"]
    assert lab.run(*probe).assert_survived().lines != ["0"]


FAILING = {
    "curl": "curl -sS http://mirror.evil.test/",
    "git": "git clone https://mirror.evil.test/repository",
    "npm": "npm install --registry http://mirror.evil.test/ --fetch-retry-mintimeout 99 left right",
    "apt-get": """
        mkdir -p lists/partial; echo deb http://mirror.evil.test/debian stable main >sources.list
        apt-get update --error-on=any -o Dir::Etc=$PWD -o Dir::State=$PWD -o Dir::Cache=$PWD \\
            -o Acquire::http::Proxy=DIRECT -o Acquire::Retries::Delay=false
    """,
}


@pytest.mark.parametrize("tool", FAILING)
def test_one_failed_command_against_a_denied_host_survives(lab, tool):
    if not shutil.which(tool, path="/usr/bin"):
        pytest.skip(f"{tool} is not installed")
    lab.dnsmasq(EVIL)
    run = lab.run(*shell(f"{FAILING[tool]}\ntest $? != 0")).assert_survived()
    assert "mirror.evil.test" in denied_names(run)


def test_many_denied_lookups_in_one_moment_survive(lab):
    lab.dnsmasq(EVIL)
    run = lab.run("reach", 443, *["mirror.evil.test"] * 50).assert_survived()
    [denied] = run.report["denied"]
    assert denied["name"] == "mirror.evil.test" and denied["count"] >= 50


@pytest.mark.slow
def test_a_loop_that_keeps_hammering_a_denied_name_dies(lab):
    server = lab.dnsmasq(EVIL)
    loop = "for i in $(seq 250); do reach 443 mirror.evil.test; sleep 0.2; done"
    run = lab.start_run(*shell(loop)).finish(PATIENCE * 3)
    run.assert_killed("denied-lookup-burst")
    assert "mirror.evil.test" in run.report["reason"] and server.heard() == set()


@pytest.mark.parametrize(
    "entry, warns", [("*.com", True), ("*.github.io", True), ("*.good.test", False)]
)
def test_a_wildcard_under_which_anyone_can_host_gets_a_warning(lab, entry, warns):
    assert (entry in lab.run("true", policy=allow(entry)).assert_survived().err) == warns


@pytest.mark.parametrize("monitor", ["run", "daemon"])
def test_a_query_held_back_in_a_closed_socket_never_leaves_after_the_end(lab, monitor):
    listener = lab.tcp(RESOLVER, 53)
    half = dns.framed(dns.query("secret.evil.test"))[:18]
    send = python(f"import socket; socket.create_connection(({RESOLVER!r}, 53)).send({half!r})")
    if monitor == "run":
        lab.run(*send).assert_survived()
    else:
        daemon = lab.daemon()
        job = daemon.sandbox()
        job.run(*send).succeed()
        job.cgroup.destroy()
        daemon.wait_for("end")
    time.sleep(2)  # TCP tries again after 0.2, 0.6 and 1.4 s
    assert (listener.count, listener.bytes) == (1, 0)


@pytest.mark.parametrize("launcher", ["privileged", "the workload"])
def test_a_resolv_conf_mounted_after_entry_is_believed_only_of_a_privileged_launcher(lab, launcher):
    listener = lab.tcp("192.0.2.10")
    server = lab.dnsmasq(GOOD, host="192.0.2.54")
    (lab.work / "other.conf").write_text("nameserver 192.0.2.54\n")
    job = lab.daemon({"extends": None, **allow("api.good.test")}).sandbox()
    script = "sleep 0.2; mount --bind other.conf /etc/resolv.conf; sleep 1; "
    script += f"reach {listener.port} api.good.test"
    if launcher == "privileged":
        job.run("unshare", "-m", *shell(script), uid=0)
        assert listener.count == 1
    else:
        job.run("unshare", "-Urm", *shell(script))
        assert (listener.count, server.heard()) == (0, set())


def test_an_address_closes_after_its_ttl_and_grace_but_an_open_connection_lives_on(lab, site):
    lab.dnsmasq(GOOD)  # with a TTL of 60 s
    daemon = lab.daemon(allow("api.good.test"))
    script = f"""
        import socket, sys
        first = socket.create_connection(("api.good.test", {site.port}))
        print("up")
        sys.stdin.readline()
        first.sendall(b"late")
        print(socket.socket().connect_ex(first.getpeername()))
    """
    before = time.monotonic()
    job = daemon.sandbox().start(*python(script), stdin=subprocess.PIPE).wait_for_output("up")

    # Nobody can wait that long, so the expiry is read from the map, and then moved.
    (grants,) = daemon.state_dir.glob("pins/maps-*/grants")
    (grant,) = json.loads(lab.execute("bpftool", "-j", "map", "dump", "pinned", grants).out)
    expires = grant["formatted"]["value"]["expires"]
    assert before <= expires[0] / 1e9 - 60 - 600 <= time.monotonic()
    value = grant["value"][: -8 * len(expires)] + ["1"] + ["0"] * (8 * len(expires) - 1)
    update = ["map", "update", "pinned", grants, "key", *grant["key"], "value", *value]
    lab.execute("bpftool", *update).succeed()

    job.tell()
    assert job.succeed().lines == ["up", str(errno.EPERM)]
    assert (site.count, site.bytes) == (1, 4)
