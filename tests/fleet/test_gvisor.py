"""gVisor's trace, under Docker and Debian's runsc."""

import json
import secrets
import socketserver
import threading
from pathlib import Path

import pytest
from node import assert_blameless, kill_of, records, root_archive, row, run, until

IMAGE = "localhost/traced:1"
CONFIG = Path("/etc/picket/gvisor.json")
# Addresses of the guest itself, which stand for other hosts.
SERVER, OTHER = "192.0.2.17", "192.0.2.18"
POLICY = {
    "version": 1,
    "network": {"allow": [f"{SERVER}:8080"]},
    "files": {"canaries": ["/tmp/keys/id"]},
    "tools": {"shell": {"entry": ["bash"], "network": []}},
}


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")


def gvisor_checks():
    checks = json.loads(run("picket doctor --json"))
    return [check["result"] for check in checks if check["check"] == "gvisor"]


@pytest.fixture(scope="module", autouse=True)
def docker(archive):
    CONFIG.write_text(run("picket doctor --gvisor-config"))
    runtime = {"path": "/usr/bin/runsc", "runtimeArgs": [f"--pod-init-config={CONFIG}"]}
    Path("/etc/docker").mkdir(exist_ok=True)
    Path("/etc/docker/daemon.json").write_text(json.dumps({"runtimes": {"runsc": runtime}}))
    Path("/etc/picket/policies/traced.json").write_text(json.dumps(POLICY))
    run("systemctl reload picket")
    run("systemctl restart docker")
    run(f"docker import {root_archive('/var/tmp/bash.tar', '/bin/bash')} {IMAGE}")
    for address in (SERVER, OTHER):
        run(f"ip address add {address} dev lo")
    with socketserver.ThreadingTCPServer((SERVER, 8080), Greeter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()
    for address in (SERVER, OTHER):
        run(f"ip address delete {address}/32 dev lo")


def job(script, status=0, options="--label picket.policy=traced"):
    """Its name, and what it printed."""
    name = f"job-{secrets.token_hex(4)}"
    command = f"docker run --rm --name {name} --runtime runsc {options} {IMAGE} sh -c '{script}'"
    return name, run(command, status)


def killed(script, **more):
    return kill_of(job(f"{script}; sleep 600", 137, **more)[0])


def dial(program, host):
    return f'{program} -c "exec 3<>/dev/tcp/{host}/8080"'


def test_an_honest_job_lives_and_has_no_gap():
    name, output = job(f"ls / | cat >/tmp/list; nc {SERVER} 8080 </dev/null")
    assert output == "hello"
    assert_blameless(name)
    assert "execs" not in records(name, "end")[0]["sandbox"]["unseen"]


@pytest.mark.parametrize("network", ["bridge", "none"])
def test_grep_that_connects_is_killed(network):
    script = f"busybox cp /bin/bash /tmp/grep; {dial('/tmp/grep', SERVER)}"
    kill = killed(script, options=f"--label picket.policy=traced --network {network}")
    assert (kill["rule"], kill["process"]["exe"]) == ("unexpected-network", "/tmp/grep")
    assert kill["evidence"][-1]["traced"]
    assert "/tmp/grep" in run(f"picket explain {kill['id']}")


def test_the_read_of_a_canary_is_killed_even_through_a_symlink(tmp_path):
    (tmp_path / "id").write_text("key")
    options = f"--label picket.policy=traced -v {tmp_path}:/tmp/keys"
    for script in ("cd /tmp; cat keys/id", "busybox ln -s /tmp/keys/id /a; cat /a"):
        kill = killed(script, options=options)
        assert (kill["rule"], kill["process"]["program"]) == ("canary", "cat")


def test_a_tool_that_leaves_its_scope_is_killed():
    assert killed(dial("bash", SERVER))["rule"] == "tool-scope"


def test_each_denied_connection_counts_once_and_an_escape_call_is_named():
    name, _ = job(f"for a in 1 2 3; do nc {OTHER} 81; done; mount -t tmpfs x /tmp; true")
    end = until(lambda: records(name, "end"), "its end")[0]
    assert sum(denial["count"] for denial in end["denied"]) == 3, end
    alerts = records(name, "alert", "gap")
    assert [(a.get("rule"), a["process"]["program"]) for a in alerts] == [
        ("escape-syscall", "mount")
    ], alerts


def test_an_unselected_container_runs_and_is_not_recorded():
    name, output = job("echo free", options="")
    assert output == "free" and not records(name)


def test_doctor_finds_the_set_up_good():
    assert gvisor_checks() == ["ok"]


def test_an_exec_is_named_and_a_restart_of_the_daemon_is_a_gap():
    name, _ = job("sleep 3000", options="-d --label picket.policy=traced")
    run(f"docker exec {name} mount -t tmpfs x /tmp", None)
    assert until(lambda: records(name, "alert"), "an alert")[0]["process"]["program"] == "mount"
    assert "execs" not in row(name)["unseen"] and not records(name, "gap")
    run("systemctl restart picket")
    assert "last daemon" in until(lambda: records(name, "gap"), "a gap")[0]["reason"]
    assert "execs" in row(name)["unseen"] and run(f"docker exec {name} echo on") == "on"
    run(f"docker rm -f {name}")
