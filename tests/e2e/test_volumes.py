"""Bytes out and in, and the rules that count distinct values."""

import textwrap
import time

import pytest
from support import LINGER, MIB, allow, limits, python, shell

from lab.process import lingering
from lab.waiting import wait_until

UPLOAD = """
    import socket, sys, time
    with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as peer:
        for _ in range(int(sys.argv[3])):
            peer.sendall(bytes(1 << 20))
        peer.shutdown(socket.SHUT_WR)
        while peer.recv(1 << 20):
            pass
    time.sleep(int(sys.argv[4]))
"""


def upload(host, port, mib, linger=0):
    return python(UPLOAD, host, port, mib, linger)


def about(mib):
    return pytest.approx(mib * MIB, rel=0.1)


def test_the_report_gives_bytes_for_the_sandbox_and_each_destination(lab):
    lab.dnsmasq("--address=/good.test/192.0.2.10")
    named, plain = lab.tcp("192.0.2.10", reply=bytes(MIB)), lab.tcp("192.0.2.7")
    (lab.work / "upload.py").write_text(textwrap.dedent(UPLOAD))
    script = f"""
        python3 upload.py a.good.test {named.port} 3 0
        python3 upload.py {plain.host} {plain.port} 5 0
    """
    report = (
        lab.run(*shell(script), policy=allow("*.good.test", plain.dest)).assert_survived().report
    )
    assert (report["usage"]["egress_bytes"], report["usage"]["ingress_bytes"]) == (
        about(8),
        about(1),
    )

    by_port = {item["port"]: item for item in report["destinations"]}
    assert by_port[named.port] == {
        "dest": named.dest,
        "port": named.port,
        "name": "a.good.test",
        "egress_bytes": about(3),
        "ingress_bytes": about(1),
    }
    assert by_port[plain.port]["egress_bytes"] == about(5)


def test_the_end_record_gives_the_destinations(lab):
    sink = lab.tcp("192.0.2.7")
    daemon = lab.daemon(allow(sink.dest))
    job = daemon.sandbox()
    job.run(*upload(*sink.endpoint, 2)).succeed()
    job.cgroup.destroy()
    [item] = daemon.wait_for("end", "job")["destinations"]
    assert (item["dest"], item["port"], item["egress_bytes"]) == (sink.dest, sink.port, about(2))


def test_ps_shows_the_limits_on_both_directions(lab):
    daemon = lab.daemon(limits(egress="1MiB", ingress="2MiB", wall="1m"))
    daemon.sandbox()
    shown = wait_until(lambda: daemon.ps().get("job"), "the sandbox")["limits"]
    assert (shown["egress_bytes"], shown["ingress_bytes"]) == (MIB, 2 * MIB)
    assert shown["wall_seconds"] == 60


def test_egress_has_a_limit(lab):
    sink = lab.tcp("192.0.2.7")
    policy = {**allow(sink.dest), **limits(egress="10MiB")}
    lab.run(*upload(*sink.endpoint, 8), policy=policy).assert_survived()
    before = sink.bytes
    lab.run(*upload(*sink.endpoint, 200, LINGER), policy=policy).assert_killed("egress-volume")
    assert sink.bytes - before < 20 * MIB


def test_downloads_and_traffic_to_itself_are_no_egress(lab):
    source = lab.tcp("192.0.2.7", reply=bytes(30 * MIB))
    script = f"""
        import socket
        peer = socket.create_connection({source.endpoint})
        peer.send(b"get")
        server = socket.create_server(("127.0.0.1", 0))
        near, far = socket.create_connection(server.getsockname()), server.accept()[0]
        for _ in range(30 * 64):
            near.sendall(peer.recv(16384, socket.MSG_WAITALL))
            far.recv(16384, socket.MSG_WAITALL)
    """
    lab.run(
        *python(script), policy={**allow(source.dest), **limits(egress="10MiB")}
    ).assert_survived()


def test_a_port_scan_dies_and_fewer_ports_do_not(lab):
    script = "for port in $(seq %d); do dial tcp 192.0.2.7 $port; done"
    lab.run(*lingering(*shell(script % 100))).assert_killed("port-scan")
    lab.run(*shell(script % 99)).assert_survived()
    lab.run(*lingering(*shell(script % 100)), policy=allow("192.0.2.7")).assert_killed("port-scan")


@pytest.mark.slow
def test_a_stream_of_distinct_denied_names_is_noticed_and_a_few_are_not(lab):
    lab.dnsmasq()
    names = [f"chunk-{i}.evil.test" for i in range(600)]
    lab.run("reach", 443, *names[:50]).assert_survived()
    lab.run("reach", 443, *names[:110]).assert_survived(alerts=["denied-name-stream", "score"])
    lab.run(*lingering("reach", 443, *names)).assert_killed("score")


def test_own_traffic_is_not_egress_when_the_server_speaks_first(lab):
    script = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        for _ in range(100):
            with socket.create_connection(server.getsockname()) as near, server.accept()[0] as far:
                far.sendall(bytes(20000))
                near.recv(20000, socket.MSG_WAITALL)
    """
    run = lab.run(*python(script), policy=limits(egress="1MiB")).assert_survived()
    assert run.report["usage"]["egress_bytes"] == 0


def test_what_a_killed_sandbox_left_queued_stays_after_its_cgroup_is_removed(lab):
    sink = lab.tcp("192.0.2.7")
    daemon = lab.daemon({**allow(sink.dest), **limits(egress="100KiB")})
    job = daemon.sandbox()
    job.start(
        *python(f"import socket; socket.create_connection({sink.endpoint}).send(bytes(9**7))")
    )
    daemon.assert_killed(job, "egress-volume")
    job.cgroup.destroy()
    wait_until(lambda: not daemon.ps(), "its removal")
    time.sleep(2)  # TCP tries again after 0.2, 0.6 and 1.4 s
    assert sink.bytes <= 100 << 10
