"""What a daemon needs as a pod: reloads of a ConfigMap, and a start gate that comes before it."""

import json
import signal

import pytest
from support import allow, assert_one_sentence
from test_containers import OFFENCE, gaps, waiting

from lab.containers import Host, write
from lab.waiting import wait_until


def project(lab, volume, **documents):
    """As a kubelet fills or updates the volume of a ConfigMap."""
    version = volume / lab.unique("..version")
    for name, document in documents.items():
        write(version / f"{name}.json", {"version": 1, **document})
    (volume / "..data_tmp").symlink_to(version.name)
    (volume / "..data_tmp").rename(volume / "..data")
    for file in version.iterdir():
        if not (volume / file.name).is_symlink():
            (volume / file.name).symlink_to(f"..data/{file.name}")
    return volume


def hear(daemon, words):
    wait_until(lambda: words in daemon.process.err, words)


def test_a_changed_config_map_comes_into_force_unless_it_is_broken(lab):
    def dial():
        return job.run("dial", "tcp", *listener.endpoint).lines

    listener = lab.tcp()
    policies = project(lab, lab.directory("policies"), jobs={})
    config = project(lab, lab.directory("config"), config={"policy": "jobs"})
    daemon = lab.daemon(flags=["--config", config / "config.json", "--policy-dir", policies])
    job = daemon.sandbox("job")
    assert dial() == ["EPERM"]

    project(lab, policies, jobs=allow(listener.dest))
    hear(daemon, "policy changed: 1")
    assert dial() == ["ok"]
    project(lab, policies, jobs={"limts": {}})
    hear(daemon, "limts")
    assert dial() == ["ok"]

    project(lab, config, config={"policy": "default"})
    wait_until(lambda: daemon.ps()["job"]["policy"] == "default", "the new config")
    assert dial() == ["EPERM"]


@pytest.mark.slow
def test_a_standby_takes_over_with_what_changed_while_it_waited(lab):
    policies = project(lab, lab.directory("policies"), jobs={"limits": {"processes": 10}})
    daemon = lab.daemon(flags=["--policy", "jobs", "--policy-dir", policies])
    daemon.sandbox("job")
    standby = lab.start("picket", "daemon", "--standby", *daemon.flags)
    wait_until(lambda: "standing by" in standby.err, "the standby")
    project(lab, policies, jobs={"limits": {"processes": 20}})
    daemon.stop()
    daemon.process = standby
    hear(daemon, "reloaded")
    assert daemon.ps()["job"]["limits"]["processes"] == 20


def boot_gate(host, **changes):
    config = json.loads((host.dir / "config.json").read_text())
    write(host.dir / "boot.json", config | {"state_dir": str(host.daemon.state_dir)} | changes)
    return host.lab.execute("picket-boot-gate", host.dir / "boot.json")


@pytest.mark.slow
def test_the_boot_gate_holds_selected_containers_for_the_first_daemon(lab):
    host = Host(lab, start=False)
    boot_gate(host).succeed()
    offender, honest = waiting(host, "offender", *OFFENCE), waiting(host, "honest", "true")
    host.daemon.start()
    assert (offender.wait(), honest.wait()) == (137, 0)
    assert host.gate_pids() and not gaps(host, "start gate") and not gaps(host, "was running")


@pytest.mark.slow
def test_the_boot_gate_leaves_a_running_daemons_gate_alone(lab):
    host = Host(lab)
    gate = host.gate_pids()
    boot_gate(host).succeed()
    assert host.gate_pids() == gate
    host.daemon.stop(signal.SIGKILL)
    assert_one_sentence(boot_gate(host, containers=False), 1, '"containers"')
