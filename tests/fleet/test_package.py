"""The .deb, which was installed before the guest's last boot. These come last, and remove it."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from node import (
    OFFENCE,
    assert_blameless,
    configure,
    gate_pids,
    kill_of,
    main_pid,
    records,
    run,
    until,
    wait_for_a_held_start,
)
from test_engines import LABEL, Engine


@pytest.fixture(scope="module")
def podman(archive):
    return Engine("podman-systemd", archive)


@pytest.fixture(scope="module")
def next_version(tmp_path_factory):
    tree = tmp_path_factory.mktemp("package") / "next"
    run(f"dpkg-deb -R {os.environ['PICKET_PACKAGE']} {tree}")
    control = tree / "DEBIAN/control"
    control.write_text(re.sub("(Version: .*)", r"\1+next", control.read_text()))
    run(f"dpkg-deb -Znone -b {tree}")
    return f"{tree}.deb"


def test_picket_run_kills_an_offender():
    run(f"picket run --policy /etc/picket/policies/jobs.json -- busybox {OFFENCE}", 137, cwd="/")
    run("picket run --policy /etc/picket/policies/jobs.json -- busybox ls", cwd="/")


def test_the_watchdog_replaces_a_stuck_daemon(podman):
    stuck = main_pid()
    run(f"kill -STOP {stuck}")
    until(lambda: main_pid() not in ("0", stuck), "a new daemon")
    run("systemctl start picket")
    assert "Watchdog timeout" in run("journalctl -u picket")
    assert kill_of(podman.run(f"--rm {LABEL}", OFFENCE, 137))


def test_the_charts_boot_gate_holds_starts_until_a_daemon_comes(podman):
    unit = "picket-boot-gate.service"
    configure(host_root="/proc/1/root")
    run("sh deploy/helm/picket/files/install-boot-gate")
    configure()
    run("systemctl daemon-reload")
    assert unit in run("systemctl show -P Wants multi-user.target")
    assert unit in run("systemctl show -P After containerd")
    try:
        # What a reboot does to the daemon and its gate.
        run("systemctl stop picket")
        Path("/sys/fs/cgroup/picket-start-gate/cgroup.kill").write_text("1")
        until(lambda: not gate_pids(), "the gate to end")
        run("rm -r /sys/fs/bpf/picket /var/lib/picket/start-gate/boot")

        run(f"systemctl start {unit}")
        with ThreadPoolExecutor() as pool:
            try:
                podman.run("--rm", OFFENCE, 1)
                early = pool.submit(podman.run, f"--rm {LABEL}", OFFENCE, 137)
                wait_for_a_held_start()
            finally:
                run("systemctl start picket")
        assert kill_of(early.result()) and not records(early.result(), "gap")
    finally:
        print(run(f"journalctl -u {unit}"))
        run(f"systemctl disable --now {unit}")
        run("systemctl start picket")


def test_an_upgrade_that_refuses_the_config_leaves_the_old_daemon(podman, next_version):
    broken, old = Path("/etc/picket/policies/broken.json"), main_pid()
    broken.write_text('{"version": 1, "limit": {}}')
    try:
        run(f"dpkg -i {next_version}")
    finally:
        broken.unlink()
    assert main_pid() == old and kill_of(podman.run(f"--rm {LABEL}", OFFENCE, 137))


def test_it_enforces_during_and_after_an_upgrade(podman, next_version, pause):
    offender, honest = [podman.run(f"-d {LABEL}", "sleep 3000") for _ in range(2)]
    old = main_pid()
    with ThreadPoolExecutor() as pool:
        try:
            upgrade = pool.submit(run, f"dpkg -i {next_version}")
            until(lambda: run("systemctl show -P SubState picket") == "start-pre", "no daemon")
            podman.run("--rm", OFFENCE, 1)
            during = pool.submit(podman.run, f"--rm {LABEL}", OFFENCE, 137)
            wait_for_a_held_start()
        finally:
            pause.unlink()
    upgrade.result()
    assert kill_of(during.result()) and not records(during.result(), "gap")

    assert main_pid() not in ("0", old) and "+next" in run("dpkg-query -W picket")
    podman(f"exec {offender} {OFFENCE}", None)
    assert kill_of(offender) and kill_of(podman.run(f"--rm {LABEL}", OFFENCE, 137))
    podman(f"exec {honest} ls")
    assert not records(honest, "alert", "kill")
    assert_blameless(podman.run(f"--rm {LABEL}", "ls"))


def test_removing_it_detaches_the_programs(podman):
    name = podman.run(f"-d {LABEL}", "sleep 3000")
    assert "gate_egress" in run("bpftool prog")
    run("dpkg -r picket")
    until(lambda: "gate_egress" not in run("bpftool prog"), "the programs to go")
    podman(f"exec {name} {OFFENCE}", 1)
    assert not gate_pids() and podman.run(f"--rm {LABEL}", OFFENCE, 1)
    assert Path("/var/lib/picket/journal").exists()
    run("dpkg -P picket")
    assert not Path("/var/lib/picket").exists()
