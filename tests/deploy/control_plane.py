"""etcd and an API server on the lab's loopback. No controller runs, and no pod."""

import json
import shutil
import subprocess

import yaml

from lab.isolation import CHECKOUT
from lab.waiting import wait_until

PROGRAMS = "helm", "kubectl", "etcd", "kube-apiserver"
CHART = CHECKOUT / "deploy/helm/picket"
PORT = 6443
PATIENCE = 300
MONITORING = "monitoring.coreos.com"


def call(*argv, input=None, fails=False):
    """Its output; or, if it is meant to fail, what it said."""
    done = subprocess.run([*map(str, argv)], input=input, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stderr
    return done.stderr if fails else done.stdout


def template(values, fails=False, chart=CHART):
    argv = ["helm", "template", "picket", chart, "--namespace=picket", "--values=-"]
    return call(*argv, "--kube-version=1.30.0", input=json.dumps(values), fails=fails)


def render(values, **options):
    """The objects, by their kind and name."""
    objects = filter(None, yaml.safe_load_all(template(values, **options)))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def definition(kind):
    """In the place of the Prometheus Operator's, and with none of its schema."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{MONITORING}"},
        "spec": {"group": MONITORING, "scope": "Namespaced", "names": names, "versions": [version]},
    }


class Cluster:
    def __init__(self, lab):
        home = self.home = lab.directory("cluster")
        self.authority = home / "apiserver.crt"
        (home / "tokens").write_text("test,admin,1,system:masters\n")
        (home / "kubeconfig").touch(0o600)
        call("openssl", "genrsa", "-out", home / "key", 2048)
        lab.start(shutil.which("etcd"), f"--data-dir={home}/etcd", "--unsafe-no-fsync")
        server = lab.start(
            shutil.which("kube-apiserver"),
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=192.0.2.2",
            "--service-cluster-ip-range=203.0.113.0/24",
            "--authorization-mode=RBAC",
            f"--cert-dir={home}",
            f"--token-auth-file={home}/tokens",
            "--service-account-issuer=https://example.com",
            f"--service-account-key-file={home}/key",
            f"--service-account-signing-key-file={home}/key",
        )
        trust = f"--certificate-authority={self.authority}"
        self.kubectl("config", "set-cluster", "it", f"--server=https://127.0.0.1:{PORT}", trust)
        self.kubectl("config", "set-credentials", "it", "--token=test")
        self.kubectl(
            "config", "set-context", "it", "--cluster=it", "--user=it", "--namespace=picket"
        )
        self.kubectl("config", "use-context", "it")
        wait_until(lambda: not server.alive or self.allows("get", "--raw=/readyz"), "it", PATIENCE)
        assert server.alive, server
        self.kubectl("create", "namespace", "picket")
        self.kubectl(
            "label", "namespace", "picket", "pod-security.kubernetes.io/enforce=privileged"
        )
        self.kubectl("create", "serviceaccount", "default")
        for kind in ("ServiceMonitor", "PrometheusRule"):
            self.create(definition(kind))
        self.kubectl(
            "wait", "--for=condition=Established", "crd", "--all", f"--timeout={PATIENCE}s"
        )

    def _kubectl(self):
        return ["kubectl", f"--kubeconfig={self.home}/kubeconfig", f"--cache-dir={self.home}/cache"]

    def kubectl(self, *argv, **options):
        return call(*self._kubectl(), *argv, **options)

    def allows(self, *argv):
        return subprocess.run([*self._kubectl(), *argv], capture_output=True).returncode == 0

    def create(self, document):
        self.kubectl("create", "-f-", input=json.dumps(document))

    def get(self, what):
        return json.loads(self.kubectl("get", what, "--output=json"))

    def helm(self, *argv, **options):
        environment = "env", f"HOME={self.home}", f"KUBECONFIG={self.home}/kubeconfig"
        return call(*environment, "helm", *argv, **options)

    def install(self, values, *flags, **options):
        argv = ["upgrade", "--install", "picket", CHART, "--values=-", *flags]
        return self.helm(*argv, input=json.dumps(values), **options)

    def clear(self):
        own = "daemonsets,services,serviceaccounts,clusterroles,clusterrolebindings,servicemonitors"
        own += ",prometheusrules,validatingadmissionpolicies,validatingadmissionpolicybindings"
        self.kubectl("delete", own, "--selector=app.kubernetes.io/name=picket")
        self.kubectl("delete", "daemonsets,configmaps,secrets,pods,nodes", "--all", "--force")
