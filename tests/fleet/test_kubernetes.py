"""deploy/kubernetes/picket.yaml, on a real API server and under a real kubelet."""

import json
import shutil
from pathlib import Path

import cluster
import pytest
from cluster import kubectl
from node import JOBS, OFFENCE, assert_blameless, kill_of, records, root_archive, run, until

MANIFEST = Path("deploy/kubernetes/picket.yaml")
MISSING = [name for name in (*cluster.SERVICES, "kubectl") if not shutil.which(name)]
pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"KUBERNETES=DIR must hold {MISSING}")


def daemons():
    """Whether each pod of the DaemonSet is ready, by name."""
    pods = json.loads(kubectl("-n picket get pods -o json"))["items"]
    return {
        pod["metadata"]["name"]: any(c["ready"] for c in pod["status"].get("containerStatuses", []))
        for pod in pods
    }


@pytest.fixture(scope="module", autouse=True)
def daemon_set(archive):
    run("systemctl stop picket")
    run("picket detach")
    try:
        cluster.start()
        programs = ["/usr/bin/picket", "/usr/bin/nsenter"]
        layer = root_archive("/var/tmp/picket.tar", *programs)
        cluster.import_image("example.com/picket:0.1.0", layer, ["picket"])
        cluster.import_image("example.com/agent:1", archive, ["sleep", "7200"])

        # There is no scheduler, so the pods are given their node.
        manifest = MANIFEST.read_text().replace("hostPID:", "nodeName: guest\n      hostPID:")
        manifest = manifest.replace(
            "  agent.json:", f"  jobs.json: '{json.dumps(JOBS)}'\n  a.json:"
        )
        kubectl("apply --validate=strict -f -", input=manifest)
        until(lambda: list(daemons().values()) == [True], "the DaemonSet's pod")
        yield
    finally:
        cluster.stop()
        run("systemctl start picket")


def start_pod(name, command, policy="jobs"):
    container = {"name": name, "image": "example.com/agent:1", "command": command.split()}
    metadata = {"name": f"pod-{name}", "annotations": {"picket.policy": policy} if policy else {}}
    spec = {"nodeName": "guest", "restartPolicy": "Never", "containers": [container]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    kubectl("create -f -", input=json.dumps(pod))


def ending(name):
    query = f"get pod pod-{name} -o jsonpath={{.status.containerStatuses[0].state.terminated}}"
    return json.loads(until(lambda: kubectl(query), f"the end of {name}"))


def test_the_api_server_accepts_the_manifests_as_they_are():
    kubectl(f"apply --validate=strict --dry-run=server -f {MANIFEST}")


def test_an_annotated_pod_is_killed_and_named_while_its_neighbours_live():
    start_pod("offender", OFFENCE)
    start_pod("honest", "ls")
    start_pod("unannotated", OFFENCE, policy=None)
    assert ending("offender")["exitCode"] == 137
    assert "killed by picket for dialled" in ending("offender")["message"]
    sandbox = kill_of("offender")["sandbox"]
    assert (sandbox["namespace"], sandbox["pod"]) == ("default", "pod-offender")
    assert "pod-offender" in kubectl("-n picket logs daemonset/picket")

    assert (ending("honest")["exitCode"], ending("unannotated")["exitCode"]) == (0, 1)
    assert_blameless("honest")
    assert not records("unannotated")


def test_a_rolling_update_lets_no_offender_through():
    (old,) = daemons()
    kubectl("-n picket rollout restart daemonset/picket")
    names = []
    while old in daemons() or len(names) < 2:
        names.append(f"during-{len(names)}")
        start_pod(names[-1], OFFENCE)
        assert ending(names[-1])["exitCode"] == 137 and len(names) < 50
    start_pod("after", OFFENCE)
    assert ending("after")["exitCode"] == 137
    assert not [name for name in names if records(name, "gap")]
