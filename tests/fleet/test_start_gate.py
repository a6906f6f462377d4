"""Docker's and Podman's starts while the service is stopped, killed and restarted."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from node import (
    OFFENCE,
    PROGRAMS,
    assert_blameless,
    configure,
    gate_pids,
    kill_of,
    main_pid,
    records,
    root_archive,
    run,
    until,
    wait_for_a_held_start,
)
from test_engines import LABEL, Engine

pytestmark = pytest.mark.usefixtures("wide_hook")

WAYS_DOWN = {
    "stopped": "systemctl stop picket",
    "killed": "systemctl kill --signal KILL picket",
    "restarted": "systemctl restart --no-block picket",
}


@pytest.fixture(scope="module")
def engines(archive):
    return [Engine(name, archive) for name in ("docker-systemd", "podman-systemd")]


def assert_only_the_selected_wait(engines, bring_back):
    with ThreadPoolExecutor(2 * len(engines)) as pool:
        try:
            offenders = [pool.submit(e.run, f"--rm {LABEL}", OFFENCE, 137) for e in engines]
            honest = [pool.submit(e.run, f"--rm {LABEL}", "ls") for e in engines]
            for engine in engines:
                engine.run("--rm", OFFENCE, 1)
            wait_for_a_held_start(len(offenders + honest))
        finally:
            bring_back()
    for name in (offender.result() for offender in offenders):
        assert kill_of(name)["rule"] == "dialled" and not records(name, "gap")
    for start in honest:
        assert_blameless(start.result())


@pytest.mark.parametrize("how", WAYS_DOWN)
def test_selected_containers_wait_for_the_next_daemon(engines, pause, how):
    def bring_back():
        pause.unlink()
        run("systemctl start picket")

    run(WAYS_DOWN[how])
    until(lambda: main_pid() == "0", "no daemon")
    assert_only_the_selected_wait(engines, bring_back)
    assert "left-over" not in run("journalctl -u picket")


def test_a_start_that_waits_too_long_fails_and_the_next_daemon_says_so(engines):
    configure(start_timeout="5s")
    run("systemctl stop picket")
    try:
        names = [engine.run(LABEL, "ls /bin", None) for engine in engines]
        assert [engine(f"logs {name}", None) for engine, name in zip(engines, names)] == ["", ""]
    finally:
        run("systemctl start picket")
        configure()
    for engine, name in zip(engines, names):
        said = f"{name}, which is selected, was refused"
        until(lambda: said in run("picket events --json"), "its gap")
        engine(f"stop {name}")
        engine(f"start {name}")
        assert engine(f"wait {name}") == "0" and "busybox" in engine(f"logs {name}")


def test_doctor_holds_an_exec_and_names_the_marked_runtimes():
    rows = json.loads(run("picket doctor --json"))
    marked = " ".join(row["detail"] for row in rows if row["check"] == "runtime")
    assert "/runc is marked" in marked and "/crun is marked" in marked
    assert [row["result"] for row in rows if row["check"] == "hold"] == ["ok"]


def test_the_gate_outlives_the_container_and_the_image_that_started_it(engines, tmp_path):
    """As a DaemonSet's pod would have it."""
    docker = engines[0]
    settings = {"host_root": "/proc/1/root", "start_timeout": "10m"}
    config = {"containers": settings, "pin_dir": "/sys/fs/bpf/picket"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    shared = "/var/lib/picket", "/sys/fs/bpf", "/sys/fs/cgroup", tmp_path
    docker(f"import {root_archive(tmp_path / 'picket.tar', *PROGRAMS)} localhost/picket:1")
    run("systemctl stop picket")
    run("picket detach")
    docker(
        "run -d --name picket --network none --pid host --privileged --read-only "
        + "".join(f"-v {path}:{path} " for path in shared)
        + "localhost/picket:1 nsenter --cgroup=/proc/1/ns/cgroup "
        + f"picket daemon --config {tmp_path}/config.json"
    )
    until(lambda: run("picket ps", None), "the daemon")
    docker("rm -f picket")
    docker("rmi localhost/picket:1")
    assert gate_pids()
    assert_only_the_selected_wait(engines, lambda: run("systemctl start picket"))
