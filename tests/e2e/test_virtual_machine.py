"""A real virtual machine on a tap, in the lab's network, which has no way out."""

import signal

import pytest

from lab.network_stack import GATEWAY, Machine, gate
from lab.waiting import GUEST
from support import allow

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(bool(GUEST), reason="an emulated machine within another is too slow"),
]


def test_it_is_gated_by_name_and_killed_for_a_burst(lab):
    (lab.work / "page").write_text("the page\n" * 50000)
    web, listener = lab.web(lab.work), lab.tcp("192.0.2.8")
    machine, daemon = Machine(lab), lab.daemon()
    lease = ["--dhcp-range=10.77.0.50,10.77.0.99", "--leasefile-ro", "--no-ping"]
    resolver = lab.dnsmasq(f"--address=/example.com/{web.host}", *lease, host=GATEWAY)
    box = gate(machine, daemon, allow(f"api.example.com:{web.port}", resolvers=[GATEWAY]))
    machine.boot()

    fetch = f"wget -qO- http://%s.example.com:{web.port}/page | wc -c"
    assert "450000" in machine.run(fetch % "api")
    assert "bad address" in machine.run(fetch % "evil")
    assert "Connection refused" in machine.run(f"nc {listener.host} {listener.port}")
    assert resolver.heard() == {"api.example.com"}
    assert {it["dest"] for it in box.report["denied"]} == {"evil.example.com", listener.dest}
    assert machine.machine.alive and not daemon.verdicts()

    machine.machine.tell(f"for i in $(seq 40); do nc {listener.host} {listener.port}; done\n")
    assert machine.machine.finish(machine.PATIENCE).returncode == -signal.SIGKILL
    assert daemon.wait_for("kill", "box")["rule"] == "denied-connection-burst"
    assert listener.count == 0
