"""`"loopback": "pod"`, between stand-in containers that share the lab's network."""

import pytest

from lab.containers import Host
from support import allow

pytestmark = pytest.mark.slow
SERVE = (
    "import socket, time; server = socket.create_server(('127.0.0.1', 0));"
    "print(f'up {server.getsockname()[1]}'); time.sleep(60)"
)


def test_it_reaches_the_containers_of_its_pod_and_no_others(lab):
    host = Host(lab, {"pod": allow(loopback="pod"), "own": {}})
    in_pod = {"layout": "containerd-pod-systemd", "policy": "own"}
    ports = [lab.tcp("127.0.0.1").port]
    for name, where in {"docker": {}, "other": {**in_pod, "pod_name": "b"}, "peer": in_pod}.items():
        process = host.run(name, "python3", "-u", "-c", SERVE, **where).process
        ports.append(process.wait_for_output("\n").out.split()[1])

    def tries(policy):
        script = f'for port in {" ".join(map(str, ports))}; do dial tcp 127.0.0.1 $port; done'
        client = host.run(lab.unique("client"), "sh", "-c", script, **{**in_pod, "policy": policy})
        return client.process.finish().lines

    assert tries("pod") == ["EPERM", "EPERM", "EPERM", "ok"]
    assert tries("own") == ["EPERM"] * 4
