"""picket-untaint, with the token that a kubelet would give it."""

import json
import shutil

import pytest
from control_plane import PORT

from lab.picket import Daemon
from lab.waiting import wait_until

KEY = "startup-taint.cluster-autoscaler.kubernetes.io/picket"
OURS = {"key": KEY, "effect": "NoSchedule"}
OTHER = {"key": "example.com/other", "effect": "NoSchedule"}


class Node:
    """One that has a pod of the DaemonSet."""

    def __init__(self, cluster, name, taints):
        self.cluster, self.name = cluster, name
        head = {"apiVersion": "v1", "metadata": {"name": name, "labels": {"team": "a"}}}
        cluster.create(head | {"kind": "Node", "spec": {"taints": taints}})
        # The API server gives each new node this one.
        cluster.kubectl("taint", "node", name, "node.kubernetes.io/not-ready-")
        spec = cluster.get("daemonset/picket")["spec"]["template"]["spec"]
        cluster.create(head | {"kind": "Pod", "spec": spec | {"nodeName": name}})
        bound = "--bound-object-kind=Pod", f"--bound-object-name={name}"
        self.token = cluster.kubectl("create", "token", spec["serviceAccountName"], *bound).strip()
        # Rights and policies come into force a moment after they are stored.
        probe = "node", name, f"--token={self.token}"
        change = "label", *probe, "a=b", "--dry-run=server"
        wait_until(lambda: cluster.allows("get", *probe), "its role")
        wait_until(lambda: not cluster.allows(*change), "its policy")

    def taints(self):
        return self.cluster.get(f"node/{self.name}")["spec"].get("taints", [])

    def start_sidecar(self, lab, daemon, authority=None):
        credentials = lab.directory(lab.unique("credentials"))
        (credentials / "token").write_text(self.token)
        shutil.copy(authority or self.cluster.authority, credentials / "ca.crt")
        server = "KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={PORT}"
        argv = "picket-untaint", daemon.state_dir, credentials, self.name, KEY
        return lab.start("env", *server, *argv)


def hear(sidecar, words):
    wait_until(lambda: words in sidecar.err or not sidecar.alive, words)
    assert sidecar.alive, sidecar


@pytest.mark.parametrize("others", [[], [OTHER]])
def test_the_taint_goes_only_once_the_daemon_watches(lab, cluster, others):
    cluster.install({})
    taints = [OURS, *others, OURS | {"effect": "PreferNoSchedule"}]
    node, daemon = Node(cluster, "a", taints), lab.own(Daemon(lab, []))
    sidecar = node.start_sidecar(lab, daemon)
    hear(sidecar, "stays as it is")
    assert node.taints() == taints
    daemon.start()
    hear(sidecar, "no longer has")
    assert node.taints() == others
    hear(node.start_sidecar(lab, daemon), "does not have")


def test_a_server_that_it_cannot_verify_gets_no_token(lab, cluster):
    cluster.install({})
    node = Node(cluster, "a", [OURS])
    hear(node.start_sidecar(lab, lab.daemon(), "/etc/ssl/certs/ca-certificates.crt"), "certificate")
    assert node.taints() == [OURS]


def test_the_token_can_change_nothing_else(cluster):
    def patch(name, document, fails=True):
        argv = "patch", "node", name, "--type=merge", f"--token={own.token}"
        return cluster.kubectl(*argv, "--patch", json.dumps(document), fails=fails)

    cluster.install({})
    own, other = Node(cluster, "a", [OURS, OTHER]), Node(cluster, "b", [OURS, OTHER])
    allowed = {"taints": [OTHER]}
    assert "the node that its pod is on" in patch(other.name, {"spec": allowed})
    for document in (
        {"spec": {"taints": None}},
        {"spec": {"taints": [OTHER, OTHER | {"effect": "NoExecute"}]}},
        {"spec": allowed | {"unschedulable": True}},
        {"spec": allowed, "metadata": {"labels": {"team": "b"}}},
        {"spec": allowed, "metadata": {"labels": None}},
        {"spec": allowed, "metadata": {"finalizers": ["example.com/a"]}},
    ):
        assert "its own taint" in patch(own.name, document)
    patch(own.name, {"spec": allowed}, fails=False)
    assert (own.taints(), other.taints()) == ([OTHER], [OURS, OTHER])
