"""A cluster of one node: etcd, the control plane, containerd and a kubelet."""

import hashlib
import json
import ssl
import tarfile
from http.client import HTTPException, HTTPSConnection
from io import BytesIO
from pathlib import Path

from node import PATIENCE, run, until

HOME = Path("/var/lib/cluster")
ADDRESS = "192.0.2.2"
TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/picket"
KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "it",
    "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    "users": [{"name": "it", "user": {"token": "test"}}],
    "clusters": [
        {
            "name": "it",
            "cluster": {"server": "https://[::1]:6443", "insecure-skip-tls-verify": True},
        }
    ],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "registerWithTaints": [{"key": TAINT, "effect": "NoSchedule"}],
}
CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.com/agent:1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
"""
IPAM = {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": IPAM}],
}
SERVICES = {
    "etcd": f"--data-dir {HOME}/etcd --unsafe-no-fsync "
    "--heartbeat-interval 1000 --election-timeout 5000",
    "kube-apiserver": f"--etcd-servers http://127.0.0.1:2379 --cert-dir {HOME} "
    f"--token-auth-file {HOME}/tokens --service-account-issuer https://example.com "
    f"--service-account-key-file {HOME}/key --service-account-signing-key-file {HOME}/key "
    f"--advertise-address {ADDRESS} --service-cluster-ip-range 203.0.113.0/24 "
    "--disable-admission-plugins ServiceAccount,TaintNodesByCondition "
    "--enable-priority-and-fairness=false --kubelet-preferred-address-types InternalIP",
    "kube-controller-manager": f"--kubeconfig {HOME}/kubeconfig "
    f"--controllers daemonset,root-ca-cert-publisher --root-ca-file {HOME}/apiserver.crt "
    "--leader-elect=false --secure-port 0",
    "kube-scheduler": f"--kubeconfig {HOME}/kubeconfig --leader-elect=false --secure-port 0",
    "kubelet": f"--kubeconfig {HOME}/kubeconfig --config {HOME}/kubelet --node-ip {ADDRESS} "
    "--housekeeping-interval 10m",
}
UNIT = """
[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=/mnt/kubernetes/{} {}
Restart=always
# Go's collector would take much of an emulated guest.
Environment=GOGC=400
"""


def kubectl(words, status=0, **options):
    return run(f"kubectl --kubeconfig {HOME}/kubeconfig {words}", status, **options)


def apply(manifest):
    """A starved server gives up on some of the objects."""

    def applied():
        try:
            return kubectl("apply --validate=strict -f -", input=manifest)
        except AssertionError as failure:
            if "Timeout" not in str(failure):
                raise

    until(applied, "the API server to take the manifest")


_server = HTTPSConnection("::1", 6443, timeout=PATIENCE, context=ssl._create_unverified_context())


def _ask(method, path, body=None):
    """The status and the text, or None. A starved server hangs up on a handshake."""
    headers = {"Authorization": "Bearer test", "Content-Type": "application/json"}
    try:
        _server.request(method, path, body, headers)
        reply = _server.getresponse()
        return reply.status, reply.read().decode()
    except (OSError, HTTPException):
        return _server.close()


def api(path, document=None):
    """GET, or POST a document. Under emulation, kubectl takes seconds of CPU time to do so."""
    request = ("POST", path, json.dumps(document)) if document else ("GET", path)
    status, text = until(lambda: _ask(*request), "the API server's answer")
    assert status < 300, text
    return text


def import_image(name, layer, command):
    """Give containerd an image of this one layer."""
    digest = hashlib.sha256(layer.read_bytes()).hexdigest()
    config = {"architecture": "amd64", "os": "linux", "config": {"Cmd": command}}
    config["config"]["Env"] = ["PATH=/usr/bin:/bin"]
    config["rootfs"] = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(HOME / "image.tar", "w") as image:
        image.add(layer, "layer.tar")
        for file, document in (("config.json", config), ("manifest.json", manifest)):
            entry, data = tarfile.TarInfo(file), json.dumps(document).encode()
            entry.size = len(data)
            image.addfile(entry, BytesIO(data))
    run(f"ctr -n k8s.io images import {HOME}/image.tar")


def install_services():
    for name, flags in SERVICES.items():
        Path(f"/run/systemd/system/{name}.service").write_text(UNIT.format(name, flags))
    run("systemctl daemon-reload")


def start():
    HOME.mkdir(exist_ok=True)
    Path("/etc/cni/net.d").mkdir(parents=True, exist_ok=True)
    Path("/etc/cni/net.d/00-pods.conflist").write_text(json.dumps(CNI))
    Path("/etc/containerd/config.toml").write_text(CONTAINERD)
    (HOME / "kubeconfig").write_text(json.dumps(KUBECONFIG))
    (HOME / "kubelet").write_text(json.dumps(KUBELET))
    (HOME / "tokens").write_text("test,admin,1,system:masters\n")
    run(f"openssl genrsa -out {HOME}/key 2048")
    run(f"ip address replace {ADDRESS}/32 dev lo")
    # What kube-proxy would do for the API server's Service.
    run(f"iptables -t nat -A PREROUTING -d 203.0.113.1 -p tcp -j DNAT --to {ADDRESS}:6443")

    install_services()
    run("systemctl start etcd kube-apiserver")
    run("systemctl stop docker.socket docker")
    run("systemctl restart containerd")
    until(lambda: _ask("GET", "/readyz") == (200, "ok"), "the API server")
    run("systemctl start kubelet kube-controller-manager kube-scheduler")


def stop():
    run(f"systemctl stop {' '.join(SERVICES)} kubepods.slice", None)
