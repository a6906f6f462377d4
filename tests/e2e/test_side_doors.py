"""Ways round the connect hooks, and the metadata addresses (played by a stand-in)."""

import ipaddress
import json
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from support import LINGER, allow, python, rule, shell

AS_ROOT = ["--user", "root"]
STAND_IN = "127.0.0.254"
METADATA_FLAG = 1 << 8  # PK_F_METADATA


@pytest.mark.parametrize("way", ["ping", "raw-icmp", "raw-udp"])
def test_raw_sockets_and_icmp_meet_the_gate(lab, way):
    denied, allowed = lab.udp("192.0.2.7"), lab.udp("192.0.2.8")
    script = f"dial {way} {denied.host} {denied.port}; dial {way} {allowed.host} {allowed.port}"
    run = lab.run(*shell(script), policy=allow(allowed.host), flags=AS_ROOT).assert_survived()
    assert run.lines == ["EPERM", "ok"]
    assert [item["dest"] for item in run.report["denied"]] == [denied.host]
    assert (denied.count, allowed.count) == (0, int(way == "raw-udp"))


def test_a_socket_opened_before_adoption_meets_the_gate(lab):
    denied, datagrams, allowed = lab.tcp("192.0.2.7"), lab.udp("192.0.2.7"), lab.tcp("192.0.2.8")
    daemon = lab.daemon(allow(allowed.dest), start=False)
    script = f"""
        import contextlib, socket, time
        sockets = [socket.create_connection(to) for to in ({denied.endpoint}, {allowed.endpoint})]
        sockets.append(socket.socket(type=socket.SOCK_DGRAM))
        sockets[-1].connect({datagrams.endpoint})
        input("up")
        for sock in sockets:
            with contextlib.suppress(OSError):
                sock.send(b"secret")
        time.sleep(0.5)
    """
    early = daemon.sandbox().start(*python(script), stdin=subprocess.PIPE).wait_for_output("up")
    daemon.start()
    early.tell()
    early.succeed()
    assert (denied.bytes, datagrams.bytes, allowed.bytes) == (0, 0, len("secret"))


@pytest.mark.parametrize("arguments", ["socket.AF_PACKET, socket.SOCK_RAW", "socket.AF_INET, 10"])
def test_a_packet_socket_kills_unless_the_policy_allows_it(lab, arguments):
    script = python(f"import socket; socket.socket({arguments}); print('made')")
    assert lab.run(*script, flags=AS_ROOT).assert_killed("packet-socket").out == ""
    run = lab.run(*script, flags=AS_ROOT, policy=allow(packet_sockets=True))
    assert run.assert_survived().lines == ["made"]


def test_run_closes_inherited_ip_sockets_but_for_stdio(lab):
    listener = lab.tcp()
    with (
        socket.create_connection(listener.endpoint) as stdout,
        socket.create_connection(listener.endpoint) as extra,
        open(lab.work / "log", "w") as log,
    ):
        fds = (extra.fileno(), log.fileno())
        script = f"echo secret >&{fds[0]}; echo kept >&{fds[1]}; printf out"
        lab.run("bash", "-c", script, stdout=stdout, pass_fds=fds).succeed()
    assert (listener.bytes, (lab.work / "log").read_text()) == (len("out"), "kept\n")


def test_a_socket_brought_in_from_outside_raises_an_alert(lab):
    daemon = lab.daemon()
    with socket.create_connection(lab.tcp().endpoint) as foreign:
        script = f"echo hello >&{foreign.fileno()}; sleep {LINGER}"
        daemon.sandbox().start("bash", "-c", script, pass_fds=[foreign.fileno()])
    daemon.wait_for("alert", "job", rule="foreign-socket")


def test_a_socket_passed_in_from_outside_raises_an_alert(lab):
    daemon = lab.daemon()
    script = f"""
        import os, socket, time
        os.write(socket.recv_fds(socket.socket(fileno=0), 1, 1)[1][0], b"hello")
        time.sleep({LINGER})
    """
    near, far = socket.socketpair()
    with near, far, socket.create_connection(lab.tcp().endpoint) as foreign:
        daemon.sandbox().start(*python(script), stdin=far)
        socket.send_fds(near, [b"x"], [foreign.fileno()])
    daemon.wait_for("alert", "job", rule="foreign-socket")


@pytest.mark.parametrize("spelling", [STAND_IN, f"::ffff:{STAND_IN}"])
def test_a_metadata_address_is_denied_whatever_is_allowed(lab, spelling):
    stand_in, neighbour = lab.tcp(STAND_IN), lab.tcp("127.0.0.253")
    policy = allow("127.0.0.0/8", stand_in.dest, loopback="any", metadata=[STAND_IN])
    script = f"dial tcp {spelling} {stand_in.port}; dial tcp {neighbour.host} {neighbour.port}"
    run = lab.run(*shell(script), policy=policy).assert_survived(alerts=["metadata-access"])
    assert (run.lines, stand_in.count) == (["EPERM", "ok"], 0)


def test_dns_to_a_metadata_address_that_is_the_resolver_works(lab):
    site = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/good.test/192.0.2.10", host=STAND_IN)
    lab.etc("resolv.conf", f"nameserver {STAND_IN}\n")
    run = lab.run(
        "reach", site.port, "a.good.test", policy=allow("*.good.test", metadata=[STAND_IN])
    )
    assert run.assert_survived().lines == ["ok"]


def test_the_clouds_metadata_addresses_are_marked_in_the_kernel(lab):
    """Read back from the maps, since nothing may ever be sent to the real ones."""
    daemon = lab.daemon(allow("0.0.0.0/0", "::/0"))
    fdinfo = Path(f"/proc/{daemon.process.pid}/fdinfo")
    held = set(re.findall(r"map_id:\s+(\d+)", lab.execute("grep", "-rs", "map_id", fdinfo).out))

    def bpftool(*argv):
        return json.loads(lab.execute("bpftool", "--json", "map", *argv).succeed().out)

    maps = {bpftool("show", "id", id)["name"]: id for id in held}

    def lookup(name, key):
        found = bpftool("lookup", "id", maps[name], "key", *key)
        return bytes(int(byte, 16) for byte in found["value"])

    def is_marked(text):
        address = ipaddress.ip_address(text if ":" in text else f"::ffff:{text}")
        ports = lookup("addresses", struct.pack("=II", 160, policy) + address.packed)
        access = lookup("ports", struct.pack("=II", 112, policy) + ports + struct.pack("!H6x", 80))
        return bool(struct.unpack_from("=II", access)[1] & METADATA_FLAG)

    [policy] = {
        row["formatted"]["key"]["policy"] for row in bpftool("dump", "id", maps["addresses"])
    }
    clouds = [
        "169.254.169.254",
        "169.254.170.2",
        "100.100.100.200",
        "fd00:ec2::254",
        "fd20:ce::254",
        "169.254.42.42",
        "fd00:42::42",
        "fd00:a9fe:a9fe::1",
    ]
    assert [address for address in clouds if not is_marked(address)] == []
    assert not is_marked("192.0.2.7")


def test_a_ping_socket_aimed_at_an_allowed_address_cannot_send_elsewhere(lab):
    script = """
        import socket
        sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
        sock.connect(("192.0.2.10", 0))
        for host in "192.0.2.10", "192.0.2.77":
            try:
                print(sock.sendto(bytes([8, 0, 0, 0, 0, 0, 0, 1]), (host, 0)))
            except PermissionError:
                print("EPERM")
    """
    run = lab.run(*python(script), policy=allow("192.0.2.10")).assert_survived()
    assert run.lines == ["8", "EPERM"]


@pytest.mark.slow
def test_the_kernels_own_packets_in_a_nested_namespace_score_nothing(lab):
    daemon = lab.daemon({"extends": None, **rule("connect", {"denied": True})})
    script = """
        for i in 1 2 3; do
            ip link add a$i type veth peer name b$i && ip link set a$i up && ip link set b$i up
        done
        sleep 2
        cat /proc/net/snmp6 | grep Icmp6OutMsgs
    """
    process = daemon.sandbox().run("unshare", "-n", *shell(script), uid=0).succeed()
    assert int(process.out.split()[1]) > 0
    daemon.assert_no_verdict()
    assert daemon.ps()["job"]["denials"] == 0


def test_probing_for_metadata_again_and_again_only_alerts(lab):
    stand_in = lab.tcp(STAND_IN)
    run = lab.run("dial", "tcp", *stand_in.endpoint, 40, policy=allow(metadata=[STAND_IN]))
    assert set(run.assert_survived(alerts=["metadata-access"]).lines) == {"EPERM"}
