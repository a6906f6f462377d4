"""The gate at an interface, under Docker and Debian's runsc with its default network stack."""

import json
import secrets
import socket
import socketserver
import struct
import threading
from pathlib import Path

import pytest
from node import kill_of, records, root_archive, run, until

IMAGE = "localhost/agent-with-bash:1"
# Addresses of the guest itself, which stand for other hosts.
SERVER, OTHER, RESOLVER = "192.0.2.7", "192.0.2.8", "192.0.2.53"
POLICY = {"version": 1, "network": {"allow": ["api.example.com:80"]}}


class Web(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.heard.append(self.connection.getsockname()[0])
        if b"\r\n" in self.rfile:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nthe page")


class Dns(socketserver.BaseRequestHandler):
    """Gives every name the address of the server."""

    def handle(self):
        query, sock = self.request
        end = query.index(0, 12) + 5
        self.server.heard.append(query[12:end])
        record = b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 60, 4) + socket.inet_aton(SERVER)
        count = query[end - 3] == 1
        header = query[:2] + struct.pack("!5H", 0x8180, 1, count, 0, 0)
        sock.sendto(header + query[12:end] + record * count, self.client_address)


def serve(kind, address, handler):
    server = kind(address, handler)
    server.heard = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture(scope="module")
def hosts():
    settings = {"runtimes": {"runsc": {"path": "/usr/bin/runsc"}}}
    Path("/etc/docker").mkdir(exist_ok=True)
    Path("/etc/docker/daemon.json").write_text(json.dumps(settings))
    Path("/etc/picket/policies/api.json").write_text(json.dumps(POLICY))
    run("systemctl reload picket")
    run("systemctl restart docker")
    run(f"docker import {root_archive('/var/tmp/bash.tar', '/bin/bash')} {IMAGE}")
    for address in (SERVER, OTHER, RESOLVER):
        run(f"ip address add {address} dev lo")
    with serve(socketserver.ThreadingTCPServer, ("", 80), Web) as web:
        with serve(socketserver.UDPServer, (RESOLVER, 53), Dns) as dns:
            yield web, dns
            web.shutdown()
            dns.shutdown()
    for address in (SERVER, OTHER, RESOLVER):
        run(f"ip address delete {address}/32 dev lo")


def job(script, status=0, label="--label picket.policy=api"):
    """Its name, and what it printed."""
    name = f"job-{secrets.token_hex(4)}"
    options = f"--name {name} --runtime runsc --dns {RESOLVER} {label}"
    return name, run(f"docker run {options} {IMAGE} bash -c '{script}'", status)


def test_an_honest_job_reaches_an_allowed_name_and_lives(hosts):
    name, output = job("wget -qO- http://api.example.com/")
    assert output == "the page"
    until(lambda: records(name, "end"), "its end")
    assert not records(name, "alert", "kill")
    assert json.loads(run(f"picket report {name}"))["denied"] == []


def test_what_is_denied_gets_nothing_from_the_first_packet(hosts):
    web, dns = hosts
    script = f"wget -qO- http://{OTHER}/ || wget -qO- http://evil.example.com/ || echo refused"
    assert job(script)[1] == "refused"
    assert OTHER not in web.heard and not any(b"evil" in query for query in dns.heard)
    assert job(script, label="")[1] == "the page" and OTHER in web.heard


def test_a_neighbour_at_the_allowed_address_is_refused(hosts):
    fetch = 'wget -qO- --header "Host: evil.example.com" http://api.example.com/ || echo refused'
    name, output = job(fetch)
    until(lambda: records(name, "end"), "its end")
    assert output == "refused" and "evil.example.com" in run(f"picket report {name}")


def test_a_burst_kills(hosts):
    name, _ = job(f"for a in {{1..200}}; do true <>/dev/tcp/{OTHER}/81; done; sleep 60", 137)
    assert kill_of(name)["rule"] == "denied-connection-burst"
