"""The chart under a real kubelet. tests/deploy has what needs only an API server."""

import json
import re
import shlex
import shutil
from pathlib import Path
from urllib.request import urlopen

import cluster
import pytest
from cluster import api, kubectl
from node import (
    JOBS,
    OFFENCE,
    PROGRAMS,
    RECIPES_IMAGE,
    assert_blameless,
    gate_pids,
    kill_of,
    records,
    root_archive,
    row,
    run,
    until,
    wait_for_a_held_start,
)

MISSING = [name for name in (*cluster.SERVICES, "kubectl", "helm") if not shutil.which(name)]
pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"KUBERNETES=DIR must hold {MISSING}")


def statuses(namespace):
    """The status of each pod's first container, by the pod's name."""
    pods = json.loads(api(f"/api/v1/namespaces/{namespace}/pods"))["items"]
    return {p["metadata"]["name"]: p["status"].get("containerStatuses", [{}])[0] for p in pods}


def the_daemon():
    """The DaemonSet's pod, once there is only one and it is ready."""

    def settled():
        pods = statuses("picket")
        return [status.get("ready") for status in pods.values()] == [True] and list(pods)

    return until(settled, "one ready pod of the DaemonSet")[0]


def log_of(pod):
    return api(f"/api/v1/namespaces/picket/pods/{pod}/log?container=picket")


def set_file(config_map, name, document):
    patch = json.dumps({"data": {name: document and json.dumps(document)}})
    kubectl(f"-n picket patch configmap {config_map} --type merge -p {shlex.quote(patch)}")


def import_picket():
    if RECIPES_IMAGE.exists():
        run(f"ctr -n k8s.io images import {RECIPES_IMAGE}")
    else:
        layer = root_archive("/var/tmp/picket.tar", *PROGRAMS)
        cluster.import_image("example.com/picket:0.1.0", layer, ["picket"])


@pytest.fixture(scope="module", autouse=True)
def daemon_set(archive):
    run("systemctl stop picket")
    run("picket detach")
    try:
        cluster.start()
        import_picket()
        cluster.import_image("example.com/agent:1", archive, ["sleep", "7200"])
        start_pod("early", OFFENCE)
        values = json.dumps({"policies": {"jobs": JOBS}, "bootGate": {"enabled": True}})
        manifest = run("deploy/kubernetes/generate --values -", input=values)
        cluster.apply(manifest)
        the_daemon()
        yield
    finally:
        cluster.stop()
        run("systemctl start picket")


def start_pod(name, command, policy="jobs", namespace="default", restart="Never", **more):
    container = {"name": name, "image": "example.com/agent:1", "command": shlex.split(command)}
    metadata = {"name": f"pod-{name}", "annotations": {"picket.policy": policy} if policy else {}}
    spec = {"restartPolicy": restart, "containers": [container | more]}
    spec["terminationGracePeriodSeconds"] = 1
    api(f"/api/v1/namespaces/{namespace}/pods", {"metadata": metadata, "spec": spec})


def state(name, which, namespace="default"):
    def reached():
        return statuses(namespace)[f"pod-{name}"].get("state", {}).get(which)

    return until(reached, f"{name} to be {which}")


def exit_code(name, namespace="default"):
    return state(name, "terminated", namespace)["exitCode"]


def test_a_pod_that_came_before_picket_waited_for_it():
    assert exit_code("early") == 137 and kill_of("early") and not records("early", "gap")
    assert cluster.TAINT not in api("/api/v1/nodes/guest")


def test_an_annotated_pod_is_killed_and_named_while_its_neighbours_live():
    start_pod("neighbour", "sleep 7200", policy="agent")
    started = state("neighbour", "running")
    start_pod("offender", OFFENCE)
    start_pod("honest", "ls")
    start_pod("unannotated", OFFENCE, policy=None)
    assert [exit_code(name) for name in ("offender", "honest", "unannotated")] == [137, 0, 1]
    sandbox = kill_of("offender")["sandbox"]
    assert (sandbox["namespace"], sandbox["pod"]) == ("default", "pod-offender")

    assert state("neighbour", "running") == started and row("neighbour")["policy"] == "agent"
    assert_blameless("honest")
    assert not records("unannotated") and not records("offender", "gap")


def test_a_kill_is_visible_with_kubectl_alone():
    start_pod("seen", OFFENCE, terminationMessagePath="/tmp/last-words")
    assert exit_code("seen") == 137
    assert "killed by picket for dialled" in kubectl("describe pod pod-seen")
    assert '"pod-seen"' in kubectl("-n picket logs -l app.kubernetes.io/name=picket --tail=-1")
    report = kubectl(f"-n picket exec {the_daemon()} -- picket report default/pod-seen/seen")
    assert json.loads(report)["killed_for"] == "dialled"


def test_its_privileges_are_enough():
    # A refused query gets no answer, unless the daemon can give one in the pod's own network.
    start_pod("lookup", "nslookup -type=a denied.example.com")
    state("lookup", "terminated")
    assert "NXDOMAIN" in api("/api/v1/namespaces/default/pods/pod-lookup/log")

    pod = f"/api/v1/namespaces/picket/pods/{the_daemon()}"
    said = "\n".join(line for line in log_of(the_daemon()).splitlines() if not line.startswith("{"))
    assert "in the lsm tier" in said and "warning" not in said and "cannot" not in said
    with urlopen(f"http://{json.loads(api(pod))['status']['podIP']}:9464/metrics") as page:
        assert b"picket_kills_total" in page.read()


def test_probes_and_exec_score_nothing_and_what_an_exec_runs_is_watched():
    probe = {"exec": {"command": ["true"]}, "timeoutSeconds": 60}
    start_pod("probed", "sleep 7200", readinessProbe=probe)
    until(lambda: statuses("default")["pod-probed"].get("ready"), "its probe to pass")
    kubectl("exec pod-probed -- ls")
    assert row("probed")["score"] == 0 and not records("probed", "alert")
    kubectl(f"exec pod-probed -- busybox env PICKET_CALL=step-3 {OFFENCE}", None)
    assert exit_code("probed") == 137 and kill_of("probed")["rule"] == "dialled"
    assert kill_of("probed")["call"]["id"] == "step-3"


def test_a_changed_policy_comes_into_force_with_no_restart():
    old = the_daemon()
    start_pod("changed", "sleep 7200", policy="agent")
    state("changed", "running")
    kubectl(f"exec pod-changed -- {OFFENCE}", 1)
    set_file("picket-policies", "agent.json", JOBS)
    until(lambda: re.search("policy changed: [1-9]", log_of(old)), "the reload")
    kubectl(f"exec pod-changed -- {OFFENCE}", None)
    assert exit_code("changed") == 137
    assert the_daemon() == old and statuses("picket")[old]["restartCount"] == 0


def test_after_a_reboot_a_selected_container_waits_for_picket():
    """What a reboot ends is ended by hand, as the control plane is on this node too."""
    start_pod("rebooted", "sleep 7201", restart="Always")
    state("rebooted", "running")
    run("systemctl stop kubelet")
    for cgroup in ("kubepods.slice", "picket-start-gate"):
        Path("/sys/fs/cgroup", cgroup, "cgroup.kill").write_text("1")
    until(lambda: not gate_pids(), "the gate to end")
    run("rm -r /sys/fs/bpf/picket /var/lib/picket/start-gate/boot")

    run("systemctl daemon-reload")
    assert "picket-boot-gate" in run("systemctl show -P Wants multi-user.target")
    assert "picket-boot-gate" in run("systemctl show -P After containerd")
    run("systemctl start picket-boot-gate")
    # With a file in the place of this volume, picket's pod cannot start.
    volume = Path("/run/picket")
    shutil.rmtree(volume)
    volume.touch()
    try:
        run("systemctl start kubelet")
        wait_for_a_held_start()
        assert not run("pgrep -f '^(sleep 7201|picket daemon)'", None)
    finally:
        volume.unlink()
    until(lambda: run("pgrep -f '^sleep 7201'", None), "it to run again")
    until(lambda: len(records("rebooted", "start")) > 1, "it to be watched again")
    assert not [gap for gap in records("rebooted", "gap") if "was running" in gap["reason"]]
    kubectl("delete pod pod-rebooted --wait=false")
    the_daemon()


def test_an_offender_that_the_kubelet_revives_is_reported():
    start_pod("revived", OFFENCE, restart="Always")
    until(lambda: len(records("revived", "kill")) >= 2, "a second kill")
    kubectl("delete pod pod-revived --wait=false")
    assert [r for r in records("revived", "alert") if r["rule"] == "revived"]


def assert_rollout_fails(old, cause):
    def last_words():
        pods = json.loads(api("/api/v1/namespaces/picket/pods"))["items"]
        pods = [pod for pod in pods if pod["metadata"]["name"] != old]
        kinds = ("initContainerStatuses", "containerStatuses")
        every = [status for pod in pods for kind in kinds for status in pod["status"].get(kind, [])]
        return "".join(s["lastState"].get("terminated", {}).get("message", "") for s in every)

    try:
        assert cause in until(last_words, "the new pod to fail")
        name = f"meanwhile-{len(statuses('default'))}"
        start_pod(name, OFFENCE)
        assert exit_code(name) == 137
    finally:
        kubectl("-n picket rollout undo daemonset/picket")
    assert the_daemon() == old


def test_a_broken_policy_stops_the_rollout_and_the_old_daemon_goes_on():
    old = the_daemon()
    set_file("picket-policies", "broken.json", {"version": 1, "limit": {}})
    try:
        kubectl("-n picket rollout restart daemonset/picket")
        assert_rollout_fails(old, "broken.json:1")
    finally:
        set_file("picket-policies", "broken.json", None)


def test_so_does_a_pod_that_could_not_enforce():
    old = the_daemon()
    patch = [{"op": "remove", "path": "/spec/template/spec/hostPID"}]
    kubectl(f"-n picket patch daemonset picket --type json -p '{json.dumps(patch)}'")
    assert_rollout_fails(old, "picket cannot enforce here")


def test_a_rolling_update_lets_no_offender_through_and_brings_the_new_config():
    def daemons():
        return set(run("pgrep -f '^picket daemon'").split())

    def stands_by():
        ready = [name for name, s in statuses("picket").items() if name != old and s.get("ready")]
        return ready and "standing by" in log_of(ready[0])

    old, old_pid = the_daemon(), daemons()
    start_pod("elder", "sleep 7200")
    state("elder", "running")
    config = json.loads(api("/api/v1/namespaces/picket/configmaps/picket-config"))
    config = json.loads(config["data"]["config.json"])
    config["containers"]["select"] = [{"namespace": "agents-*", "policy": "jobs"}]
    set_file("picket-config", "config.json", config)
    kubectl("-n picket rollout restart daemonset/picket")

    # The moment with no daemon is drawn out, so that a start surely falls in it.
    until(stands_by, "the standby")
    (standby,) = daemons() - old_pid
    run(f"kill -STOP {standby}")
    try:
        until(lambda: daemons() == {standby}, "the old daemon to stop")
        start_pod("during", OFFENCE)
        wait_for_a_held_start()
    finally:
        run(f"kill -CONT {standby}")
    assert exit_code("during") == 137 and kill_of("during") and not records("during", "gap")

    assert the_daemon() != old and not records("elder", "alert", "kill")
    kubectl(f"exec pod-elder -- {OFFENCE}", None)
    assert exit_code("elder") == 137 and "dialled" in state("elder", "terminated")["message"]
    kubectl("create namespace agents-1")
    start_pod("selected", OFFENCE, policy=None, namespace="agents-1")
    start_pod("unselected", OFFENCE, policy=None)
    assert (exit_code("selected", "agents-1"), exit_code("unselected")) == (137, 1)


def test_the_programs_outlast_the_daemon_set_until_a_copy_detaches_them():
    start_pod("last", "sleep 7200")
    state("last", "running")
    pod = json.loads(api("/apis/apps/v1/namespaces/picket/daemonsets/picket"))["spec"]["template"]
    kubectl("-n picket delete daemonset picket")
    # This cluster has no garbage collector.
    kubectl("-n picket delete pods --all")
    assert "gate_egress" in run("bpftool prog")

    container = pod["spec"]["containers"][0]
    container = {key: value for key, value in container.items() if not key.endswith("Probe")}
    spec = pod["spec"] | {
        "restartPolicy": "Never",
        "containers": [container | {"args": ["detach"]}],
    }
    api("/api/v1/namespaces/picket/pods", {"metadata": {"name": "pod-detach"}, "spec": spec})
    assert exit_code("detach", "picket") == 0
    until(lambda: "gate_egress" not in run("bpftool prog"), "the programs to go")
    kubectl(f"exec pod-last -- {OFFENCE}", 1)
