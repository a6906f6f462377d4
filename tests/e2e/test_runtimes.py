"""Runtimes that do not create, start and exec, and engines that keep their state elsewhere."""

import secrets
import time

import pytest
from support import LINGER, allow

from lab.containers import Container, Host, write
from lab.gvisor import Trace
from lab.waiting import wait_until

IDLE = ["sh", "-c", f"echo up; exec sleep {LINGER * 8}"]
OFFENCE = ["runtime", "work"]
KATA = "containerd-shim-kata-v2"
PARDON = 30


def running(container):
    container.process.wait_for_output("up")
    return container


def offend(container):
    """Has a first process that made no exec do what only a runtime may."""
    container.process.tell()


def gap_with(host, *words):
    def found():
        return [gap for gap in host.daemon.records("gap") if all(w in gap["reason"] for w in words)]

    return wait_until(found, f"a gap with {words}")[0]


def make_pod(host, layout, **options):
    id = secrets.token_hex(32)
    options |= {"policy": None, "layout": layout, "image": "pause", "id": id, "pod_id": id}
    return host.create("POD", *IDLE, **options)


def join(pod, image, layout, **options):
    return Container(pod.host, "main", {}, layout, image=image, pod_id=pod.id, **options)


@pytest.mark.parametrize(
    "layout", ["containerd-pod-systemd", pytest.param("cri-o-systemd", marks=pytest.mark.slow)]
)
def test_an_image_selects_a_gvisor_pod_before_that_container_starts(lab, layout):
    host = Host(lab, {"firm": {}}, select=[{"image": "agent:*", "policy": "firm"}])
    web, agent = (running(make_pod(host, layout, oci="runsc").start()) for _ in range(2))
    # The stand-in has nothing to start, and fails once it is let through.
    assert "No such file" in join(web, "web:1", layout, oci="runsc").start_in_pod().err
    assert not host.daemon.ps()
    assert "No such file" in join(agent, "agent:1", layout, oci="runsc").start_in_pod().err
    row = host.daemon.ps()["pod"]
    assert (row["policy"], row["image"], row["own_kernel"]) == ("firm", "agent:1", "gvisor")
    host.daemon.command("kill", "pod").succeed()
    assert agent.wait() == 137 and web.process.alive


@pytest.mark.slow
def test_a_pod_that_an_image_selects_later_is_still_traced(lab):
    layout, policies = "containerd-pod-systemd", {"firm": {"files": {"canaries": ["/keys/id"]}}}
    host = Host(lab, policies, select=[{"image": "agent:*", "policy": "firm"}])
    pod = make_pod(host, layout, oci="runsc")
    trace = Trace(host, pod.cgroup)
    running(pod.start())
    trace.start("pause")
    join(pod, "agent:1", layout, oci="runsc").start_in_pod()
    trace.open(trace.spawn("/bin/cat"), "/keys/id")
    assert pod.wait() == 137
    host.daemon.wait_for("kill", "pod", rule="canary")


@pytest.mark.slow
def test_a_selected_container_does_not_start_in_a_gvisor_pod_with_no_daemon(lab):
    host, layout = Host(lab, select=[{"image": "agent:*"}], start_timeout="1s"), "cri-o-systemd"
    pod = running(make_pod(host, layout, oci="runsc").start())
    host.daemon.stop()
    assert "No such file" in join(pod, "web:1", layout, oci="runsc").start_in_pod().err
    assert "not permitted" in join(pod, "agent:1", layout, oci="runsc").start_in_pod().err


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["containerd-pod-systemd", "cri-o-systemd"])
def test_an_image_selects_a_kata_pod_that_had_been_passed_over(lab, layout):
    host = Host(lab, select=[{"image": "agent:*"}], start=False)
    web, agent = (make_pod(host, layout, shim=KATA, files=["joins"]) for _ in range(2))
    running(web.start_unheld()), running(agent.start_unheld())
    assert not host.daemon.start().ps()
    time.sleep(3)
    join(web, "web:1", layout), join(agent, "agent:1", layout)
    sandbox = host.daemon.wait_for("start", "pod")["sandbox"]
    assert (sandbox["container_id"], sandbox["own_kernel"]) == (agent.id, "kata")
    assert len(host.daemon.records("start")) == 1 and not host.daemon.verdicts()


@pytest.mark.parametrize(
    "how",
    [
        {"files": ["in-process", "libwasmedge.so.0"], "layout": "podman-systemd"},
        pytest.param({"shim": "containerd-shim-spin-v2"}, marks=pytest.mark.slow),
    ],
)
def test_wasm_gets_no_pardon(lab, how):
    host = Host(lab)
    honest, offender = (
        running(host.run(name, **{"files": ["in-process"]} | how)) for name in ("honest", "job")
    )
    offend(offender)
    assert offender.wait() == 137
    host.daemon.wait_for("kill", "job", rule="packet-socket")
    assert honest.process.alive and not host.daemon.verdicts("honest")


@pytest.mark.slow
def test_a_runwasi_shim_that_holds_no_start_and_leaves_its_bundle_is_found(lab):
    host, files = Host(lab), ["in-process", "elsewhere"]
    job = host.create(
        "job", layout="containerd-cgroupfs", shim="containerd-shim-wasmtime-v1", files=files
    )
    running(job.start_unheld())
    assert "before" in host.daemon.wait_for("gap", "job")["reason"]
    offend(job)
    assert job.wait() == 137


@pytest.mark.slow
def test_the_pardon_of_an_unknown_runtime_ends_by_itself(lab):
    host = Host(lab)
    unheld = running(host.create("unheld", files=["in-process"]).start_unheld())
    job, honest = (running(host.run(name, files=["in-process"])) for name in ("job", "honest"))
    time.sleep(PARDON)
    host.daemon.wait_for("gap", "unheld")
    host.daemon.stop()
    offend(job), offend(unheld)
    assert (job.wait(), unheld.wait()) == (137, 137)
    honest.exec("true").succeed()
    host.daemon.start().wait_for("kill", "job", rule="packet-socket")
    assert not host.daemon.verdicts("honest")


@pytest.mark.slow
def test_krun_has_its_own_kernel_but_the_hosts_sockets_and_no_annotation_makes_one(lab):
    listener, host = lab.tcp(), Host(lab)
    files = ["in-process", "libkrun.so.1"]
    job = running(host.run("job", layout="podman-systemd", oci="crun", files=files))
    row = host.daemon.ps()["job"]
    assert row["own_kernel"] == "krun"
    assert job.exec("dial", "tcp", *listener.endpoint).finish().lines == ["EPERM"]

    liar = host.create("liar", *OFFENCE, layout="podman-systemd", oci="crun")
    write(liar.bundle / "config.json", {"annotations": {"run.oci.handler": "krun"}})
    assert liar.start().wait() == 137


@pytest.mark.parametrize(
    "layout",
    [
        "docker-remapped",
        pytest.param("docker-renamed", marks=pytest.mark.slow),
        pytest.param("containerd-pod-sandboxed", marks=pytest.mark.slow),
    ],
)
def test_a_label_is_found_wherever_the_engine_keeps_it(lab, layout):
    host = Host(lab)
    assert host.run("other", *OFFENCE, policy=None, layout=layout).wait() == 0
    assert host.run("job", *OFFENCE, layout=layout).wait() == 137
    assert layout.startswith(host.daemon.wait_for("kill", "job")["sandbox"]["runtime"])


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["docker-remapped", "docker-renamed"])
def test_a_container_of_dockers_whose_state_is_not_found_does_not_start(lab, layout):
    host = Host(lab)
    job = host.create("job", "echo", "ran", layout=layout)
    write(job.bundle / "config.json", {})
    assert "not permitted" in job.begin_start().finish().err and job.wait() == 137
    gap_with(host, job.id, "refused", "config.v2.json")


@pytest.mark.slow
@pytest.mark.parametrize("on_failure", ["closed", "open"])
def test_an_unknown_layout_is_a_gap_and_fails_closed(lab, on_failure):
    host = Host(lab, on_failure=on_failure)
    job = host.create("job", "echo", "ran", shim="new-engine")
    job.begin_start().finish()
    assert (job.wait(), job.process.out) == ((137, "") if on_failure == "closed" else (0, "ran\n"))
    gap_with(host, job.id, "new-engine", "refused" if on_failure == "closed" else "went ahead")

    unheld = running(host.create("unheld", *IDLE, shim="new-engine").start_unheld())
    gap_with(host, unheld.id, "new-engine", "NOT watched")


@pytest.mark.slow
def test_a_step_of_a_build_is_watched_from_its_first_instruction(lab):
    def step(*argv):
        return Container(host, "", {}, "buildkit", id=secrets.token_hex(12)).begin_run(*argv)

    listener, host = lab.tcp(), Host(lab)
    assert step(*OFFENCE).wait() == 0
    host.configure(select=[{"name": "buildkit-*"}])
    host.daemon.command("reload").succeed()
    assert step("dial", "tcp", *listener.endpoint).process.finish().lines == ["EPERM"]
    honest, offender = step("true"), step(*OFFENCE)
    assert (honest.wait(), offender.wait()) == (0, 137)
    assert (
        host.daemon.wait_for("kill", f"buildkit-{offender.id}")["sandbox"]["runtime"] == "buildkit"
    )
    host.daemon.wait_for("end", f"buildkit-{honest.id}")
    assert not host.daemon.records("gap") and not host.daemon.verdicts(f"buildkit-{honest.id}")


@pytest.mark.slow
def test_a_selected_run_whose_cgroup_cannot_be_foreseen_is_refused(lab):
    def run(labels, *flags):
        return Container(host, "", labels, "oci").begin_run(*OFFENCE, flags=flags)

    host, labels = Host(lab), {"picket.policy": "default"}
    assert "not permitted" not in lab.execute(host.runtime, "run", "--help").err
    assert run({}, "--systemd-cgroup").wait() == 0 and run(labels).wait() == 137
    refused = run(labels, "--systemd-cgroup")
    assert "not permitted" in refused.process.finish().err
    gap_with(host, refused.id, "refused", "cgroupsPath")


@pytest.mark.slow
def test_dockers_resolver_is_believed_once_docker_has_connected_a_network(lab):
    def resolves(container):
        return "192.0.2.10" in container.exec("getent", "ahostsv4", "api.example.com").finish().out

    listener = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/api.example.com/192.0.2.10", host="127.0.0.11")
    host = Host(lab, {"jobs": allow(f"api.example.com:{listener.port}")})
    options = {"policy": "jobs", "resolv": "nameserver 192.0.2.53\n"}
    job, forger = (running(host.run(name, *IDLE, **options)) for name in ("job", "forger"))
    for container in job, forger:
        (container.bundle / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    time.sleep(2)
    forger.connect("bridge"), job.connect("bridge", "team")
    time.sleep(2)
    wait_until(lambda: resolves(job), "the new resolver")
    assert job.exec("dial", "tcp", *listener.endpoint).finish().lines == ["ok"]
    assert not resolves(forger)

    host.daemon.stop()
    host.daemon.start()
    assert resolves(job) and not host.daemon.records("kill", "job")
