"""The installed service, under Debian's Docker, Podman and containerd."""

import json
import os
import secrets
from pathlib import Path

import pytest
from node import OFFENCE, assert_blameless, configure, kill_of, records, row, run, until

ROUNDS = int(os.environ.get("ROUNDS", 20))
LABEL = "--label picket.policy=jobs"
IMAGE = "localhost/agent:1"
ROOTLESS = "runuser -u agent -- env -C / XDG_RUNTIME_DIR=/run/user/2000 podman"
ENGINES = {
    "docker-systemd": "docker",
    "docker-cgroupfs": "docker",
    "docker-remapped": "docker",
    "podman-systemd": "podman --runtime crun",
    "podman-cgroupfs": "podman --runtime runc --cgroup-manager cgroupfs",
    "podman-rootless": ROOTLESS,
}
DOCKERS = {
    "docker-systemd": {"exec-opts": ["native.cgroupdriver=systemd"]},
    "docker-cgroupfs": {"exec-opts": ["native.cgroupdriver=cgroupfs"]},
    "docker-remapped": {"userns-remap": "default"},
}


def start_docker(settings):
    text = json.dumps(settings | {"runtimes": {"runsc": {"path": "/usr/bin/runsc"}}})
    path = Path("/etc/docker/daemon.json")
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        run("systemctl restart docker")


def start_user():
    run("useradd --create-home --uid 2000 agent", None)
    run("systemctl start user@2000.service")


class Engine:
    def __init__(self, name, archive):
        self.name, self.command = name, ENGINES[name]
        if self.command == "docker":
            start_docker(DOCKERS[name])
        if self.command == ROOTLESS:
            start_user()
        if not self(f"images -q {IMAGE}"):
            self(f"import {archive} {IMAGE}")

    def __call__(self, words, status=0):
        return run(f"{self.command} {words}", status)

    def run(self, options, command, status=0, network="none"):
        """The name of a new container, which has run or is running."""
        name = f"job-{secrets.token_hex(4)}"
        self(f"run --name {name} --network {network} {options} {IMAGE} {command}", status)
        return name


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, archive):
    return Engine(request.param, archive)


@pytest.fixture
def docker(archive):
    return Engine("docker-systemd", archive)


@pytest.fixture(params=["docker-systemd", "podman-systemd"])
def either(request, archive):
    return Engine(request.param, archive)


def test_a_first_act_that_offends_is_killed_and_named(engine):
    usual = engine.name.endswith("-systemd")
    for name in [engine.run(f"--rm {LABEL}", OFFENCE, 137) for _ in range(ROUNDS if usual else 2)]:
        kill = kill_of(name)
        assert (kill["rule"], kill["sandbox"]["image"]) == ("dialled", IMAGE)
        assert engine.name.startswith(kill["sandbox"]["runtime"]) and not records(name, "gap")


def test_the_honest_and_the_unlabelled_finish(engine):
    assert_blameless(engine.run(f"--rm {LABEL}", "sh -c 'ls / >/tmp/list'"))
    assert not records(engine.run("--rm", OFFENCE, 1))


def test_exec_and_stop_score_nothing_and_what_an_exec_runs_is_watched(engine):
    name = engine.run(f"-d {LABEL}", "sleep 3000")
    engine(f"exec {name} true")
    engine(f"exec -t {name} ls")
    assert row(name)["score"] == 0
    engine(f"stop -t 1 {name}")
    assert_blameless(name)
    engine(f"start {name}")
    engine(f"exec {name} {OFFENCE}", None)
    assert kill_of(name)["rule"] == "dialled" and engine(f"wait {name}") == "137"


def test_a_list_of_programs_binds_the_workload_and_not_the_runtime(engine):
    listed = "--label picket.policy=listed"
    assert kill_of(engine.run(listed, "ls", None))["rule"] == "exec-scope"
    name = engine.run(f"-d {listed}", "sleep 3000")
    engine(f"exec {name} true")
    assert [record["type"] for record in records(name)] == ["start"]
    engine(f"exec {name} ls", None)
    assert kill_of(name)["rule"] == "exec-scope" and engine(f"wait {name}") == "137"


def test_health_checks_score_nothing(either):
    name = either.run(f"-d {LABEL} --health-cmd true --health-interval 10s", "sleep 3000")
    until(lambda: either(f"inspect -f {{{{.State.Health.Status}}}} {name}") == "healthy", "health")
    assert row(name)["score"] == 0
    either(f"rm -f {name}")
    assert_blameless(name)


def test_a_restart_policy_that_revives_an_offender_is_reported(either):
    name = either.run(f"-d {LABEL} --restart on-failure:2", OFFENCE)
    until(lambda: len(records(name, "kill")) == 3, "three kills")
    assert "2 times" in [r for r in records(name, "alert") if r["rule"] == "revived"][-1]["reason"]


def test_a_terminal_a_volume_another_user_and_a_pause_score_nothing(either):
    flags = "-t --user 1000 --read-only -v /usr/share:/mnt:ro --memory 256m --cap-drop all"
    name = either.run(f"-d {LABEL} {flags}", "sleep 3000")
    for command in ("pause", "unpause", "top"):
        either(f"{command} {name}")
    assert row(name)["score"] == 0
    either(f"kill {name}")
    assert_blameless(name)


def test_a_stuck_engine_delays_no_kill(docker, tmp_path):
    script = f"sh -c 'until test -e /mnt/go; do sleep 1; done; {OFFENCE}'"
    name = docker.run(f"-d {LABEL} -v {tmp_path}:/mnt", script)
    run("systemctl kill --kill-whom main -s STOP docker containerd")
    try:
        (tmp_path / "go").touch()
        assert kill_of(name)["confirmed"]
    finally:
        run("systemctl kill --kill-whom main -s CONT docker containerd")
    assert docker(f"wait {name}") == "137"


def test_dockers_own_resolver_opens_an_allowed_name(docker):
    network = docker(f"network create net-{secrets.token_hex(4)}")
    web = docker.run("-d --network-alias web", "httpd -f -p 8080 -h /bin", network=network)
    fetch = "wget -q -O /tmp/got http://web:8080/busybox"
    assert_blameless(docker.run(f"--rm {LABEL} --dns-search example.com", fetch, network=network))
    docker(f"rm -f {web}")


def test_a_network_that_is_connected_later_brings_dockers_resolver(docker):
    network = docker(f"network create net-{secrets.token_hex(4)}")
    web = docker.run("-d --network-alias web", "httpd -f -p 8080 -h /bin", network=network)
    name = docker.run(f"-d {LABEL}", "sleep 3000", network="bridge")
    docker(f"network connect {network} {name}")
    docker(f"exec {name} wget -q -O /tmp/got http://web:8080/busybox")
    docker(f"rm -f {web} {name}")
    assert_blameless(name)


def test_a_build_goes_ahead_and_its_steps_can_be_selected(either, tmp_path):
    def build(command, status):
        (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN {command}\n")
        return either(f"build --no-cache --network none {tmp_path}", status)

    def kills():
        journal = map(json.loads, run("picket events --json").splitlines())
        return [
            r["sandbox"]
            for r in journal
            if r["type"] == "kill" and r["sandbox"].get("runtime") == builder
        ]

    builder = "buildkit" if either.command == "docker" else "buildah"
    if builder == "buildkit" and "docker/buildx" not in either("buildx version", None):
        pytest.skip("this Docker has no buildx")
    build(f"{OFFENCE}; true", 0)
    assert not kills()
    configure(select=[{"name": f"{builder}-*", "policy": "jobs"}])
    try:
        build("ls /", 0)
        assert not kills()
        build(f"{OFFENCE}; true", None)
        until(kills, "the kill of the step")
    finally:
        configure()


def test_a_selected_container_with_no_cgroup_does_not_start(archive):
    podman = Engine("podman-systemd", archive)
    podman.run("--rm --cgroups disabled", "ls")
    name = podman.run(f"{LABEL} --cgroups disabled", "ls", None)
    until(lambda: "no cgroup of its own" in run("picket events --json"), "its gap")
    assert podman(f"logs {name}", None) == ""


def test_a_container_is_watched_on_over_restarts_of_picket_and_found_after_them(docker):
    before = docker.run(f"-d {LABEL}", "sleep 3000")
    run("systemctl stop picket")
    docker(f"exec {before} {OFFENCE}", 137)
    run("systemctl start picket")
    assert kill_of(before)["rule"] == "dialled"

    run("systemctl stop picket")
    run("picket detach")
    meanwhile = docker.run(f"-d {LABEL}", "sleep 3000")
    run("systemctl start picket")
    assert records(meanwhile, "gap")
    run(f"picket kill {meanwhile}")
    assert docker(f"wait {before} {meanwhile}").split() == ["137", "137"]


def test_gvisor_raises_no_false_alarm_and_can_be_killed(docker):
    name = docker.run(f"-d {LABEL} --runtime runsc", "sleep 3000")
    docker(f"exec {name} ls")
    assert (row(name)["own_kernel"], row(name)["score"]) == ("gvisor", 0)
    assert [record["type"] for record in records(name)] == ["start", "gap"]
    docker(f"exec -d {name} sh -c 'for a in {'x ' * 100}; do sleep 3000 & done; wait'")
    assert kill_of(name)["rule"] == "fork-storm" and docker(f"wait {name}") == "137"


def test_containerd_alone(archive):
    run("systemctl start containerd")
    root, name = Path("/var/tmp/root"), f"job-{secrets.token_hex(4)}"
    root.mkdir(exist_ok=True)
    run(f"tar -C {root} -xf {archive}")
    run(f"ctr run --rm {LABEL} --rootfs {root} {name} /bin/{OFFENCE}", 137)
    assert kill_of(name)["sandbox"]["runtime"] == "containerd"
    run(f"ctr run --rm {LABEL} --rootfs {root} {name}-honest /bin/ls")
    assert_blameless(f"{name}-honest")
    run(f"ctr run --rm --rootfs {root} {name}-unlabelled /bin/{OFFENCE}", 1)
    assert not records(f"{name}-unlabelled")
