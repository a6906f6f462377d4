"""The .deb, which was installed before the guest's last boot. These come last, and remove it."""

import os
import re
from pathlib import Path

import pytest
from node import OFFENCE, kill_of, run, until
from test_engines import LABEL, Engine


@pytest.fixture(scope="module")
def podman(archive):
    return Engine("podman-systemd", archive)


def main_pid():
    return run("systemctl show -P MainPID picket")


def test_picket_run_kills_an_offender():
    run(f"picket run --policy /etc/picket/policies/jobs.json -- busybox {OFFENCE}", 137, cwd="/")


def test_the_watchdog_replaces_a_stuck_daemon():
    stuck = main_pid()
    run(f"kill -STOP {stuck}")
    until(lambda: main_pid() not in ("0", stuck) and run("picket ps", None), "a new daemon")


def test_it_enforces_over_an_upgrade(podman, tmp_path):
    run(f"dpkg-deb -R {os.environ['PICKET_PACKAGE']} {tmp_path}/next")
    control = tmp_path / "next/DEBIAN/control"
    control.write_text(re.sub("(Version: .*)", r"\1+next", control.read_text()))
    run(f"dpkg-deb -Znone -b {tmp_path}/next")

    name, old = podman.run(f"-d {LABEL}", "sleep 3000"), main_pid()
    run(f"dpkg -i {tmp_path}/next.deb")
    assert main_pid() not in ("0", old)
    podman(f"exec {name} {OFFENCE}", None)
    assert kill_of(name) and kill_of(podman.run(f"--rm {LABEL}", OFFENCE, 137))


def test_removing_it_detaches_the_programs(podman):
    name = podman.run(f"-d {LABEL}", "sleep 3000")
    assert "gate_egress" in run("bpftool prog")
    run("dpkg -r picket")
    until(lambda: "gate_egress" not in run("bpftool prog"), "the programs to go")
    podman(f"exec {name} {OFFENCE}", 1)
    assert Path("/var/lib/picket/journal").exists()
    run("dpkg -P picket")
    assert not Path("/var/lib/picket").exists()
