"""Containers with each engine's cgroups and files, under tests/workloads/runtime.c."""

import json
import os
import secrets
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from . import bolt
from .cgroup import Cgroup
from .isolation import BIN
from .picket import Daemon
from .process import NOBODY, ROOT
from .waiting import wait_until

CRI, CRIO = "io.kubernetes.cri.", "io.kubernetes.cri-o."
SHIM = "containerd-shim-runc-v2"
NODE = "a" * 64


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name("new")
    new.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    new.rename(path)


class Host:
    """A daemon that looks only at this test's cgroups, and holds only this test's runtime."""

    def __init__(self, lab, policies=None, start=True, **settings):
        self.lab = lab
        self.dir = lab.directory(lab.unique("host"))
        self.cgroup = lab.cgroup.child(self.dir.name)
        self.runtime = shutil.copy(BIN / "runtime", self.dir / "runc")
        self.policy_dir = self.dir / "policies"
        self.policy_dir.mkdir()
        for name, document in (policies or {}).items():
            self.policy(name, document)
        self.gate = Cgroup(lab.cgroup.path / "picket-start-gate")
        self.databases = {}
        self.node = None
        self.configure(**settings)
        self.daemon = lab.own(Daemon(lab, []))
        self.daemon.flags = ["--config", self.dir / "config.json"]
        self.daemon.flags += ["--state-dir", self.daemon.state_dir]
        if start:
            self.daemon.start()

    def configure(self, on_failure=None, **settings):
        own = {"cgroup": str(self.cgroup.path), "runtimes": [str(self.runtime)]}
        config = {"containers": own | settings, "policy_dir": "policies"}
        write(self.dir / "config.json", config | ({"on_failure": on_failure} if on_failure else {}))

    def gate_pids(self):
        """The start gate's server and its backup, once there is just that pair."""

        def pair():
            parents = {}
            for pid in self.gate.pids():
                with suppress(OSError):
                    if any("fanotify" in os.readlink(f) for f in Path(f"/proc/{pid}/fd").iterdir()):
                        parents[pid] = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
            pairs = [(parent, pid) for pid, parent in parents.items() if parent in parents]
            return len(parents) == 2 and pairs

        return wait_until(pair, "the start gate's two processes")[0]

    def policy(self, name, document):
        write(self.policy_dir / f"{name}.json", {"version": 1, **document})

    def store(self, file, keys, bucket):
        """Add a bucket to a bbolt database."""
        place = self.databases.setdefault(file, {})
        for key in keys[:-1]:
            place = place.setdefault(key, {})
        place[keys[-1]] = bucket
        write(file, bolt.encode(self.databases[file]))

    def create(self, name, *argv, policy="default", layout="docker-systemd", **more):
        labels = {"picket.policy": policy} if policy is not None else {}
        return Container(self, name, labels | more.pop("labels", {}), layout, **more).create(*argv)

    def run(self, name, *argv, **options):
        return self.create(name, *argv, **options).start()


class Container:
    def __init__(
        self,
        host,
        name,
        labels,
        layout,
        image="agent:1",
        oci="runc",
        resolv=None,
        id=None,
        pod=None,
        pod_id=None,
        pod_name="pod",
        files=(),
        shim=None,
    ):
        """
        Under a kubelet `labels` are its pod's, unless `pod` has its labels and annotations. If
        `pod_id` is its own `id`, it is the pod's first container. `files` go in the bundle.
        """
        self.pod_name = pod_name
        self.pod, self.pod_id = pod, pod_id or secrets.token_hex(32)
        self.host, self.name, self.labels, self.image, self.oci = host, name, labels, image, oci
        self.id = id or secrets.token_hex(32)
        self.owner, self.shim, self.shim_args = ROOT, SHIM, []
        self.termination_log = host.dir / f"kubelet/pods/uid/containers/{name}/0a1b2c3d"
        lay_out, cgroup = (LAYOUTS | RARE_LAYOUTS)[layout]
        self.cgroup = Cgroup(host.cgroup.path / cgroup.format(self.id))
        lay_out(self)
        self.shim = shim or self.shim
        for file in files:
            write(self.bundle / file, b"-")
        if resolv:
            write(self.bundle / "resolv.conf", resolv.encode())

    def _call(self, program, *argv, command=(), **options):
        env = {"BUNDLE": self.bundle, "CGROUP": self.cgroup.path, "OWNER": self.owner}
        env = {key: str(value) for key, value in env.items()}
        env["COMMAND"] = "\n".join(map(str, command))
        return self.host.lab.start(program, *argv, env=env, **options)

    def _shim_path(self):
        shim = self.host.dir / self.shim
        if not shim.exists():
            shim.symlink_to(BIN / "runtime")
        return shim

    def create(self, *command):
        self.cgroup.path.mkdir(parents=True, exist_ok=True)
        options = {"stdin": subprocess.PIPE} if (self.bundle / "in-process").exists() else {}
        argv = self._shim_path(), "keep", *self.shim_args
        self.process = self._call(*argv, command=command, **options)
        self.pid = int(wait_until(lambda: self.process.err, "the first process"))
        return self

    def begin_start(self):
        return self._call(self.host.runtime, "start", self.id)

    def start_in_pod(self):
        """As under gVisor: the host gets no process. Only containerd's shim calls the runtime."""
        if self.shim == "conmon":
            self._call(self._shim_path(), "idle", *self.shim_args).wait_for_output("up")
            return self.begin_start().finish()
        return self._call(self._shim_path(), "call", self.host.runtime, "start", self.id).finish()

    def start_unheld(self):
        """As a shim does that is its own runtime."""
        (self.bundle / "exec.fifo").write_bytes(b"-")
        return self

    def begin_run(self, *command, flags=()):
        argv = "run", *flags, *self.shim_args, "--bundle", self.bundle, self.id
        self.process = self._call(self.host.runtime, *argv, command=command)
        return self

    def start(self):
        self.begin_start().succeed()
        return self

    def exec(self, *command):
        return self._call(self.host.runtime, "exec", self.pid, command=command)

    def wait(self):
        """Its exit status. Its cgroup goes at once, as under a real engine."""
        status = self.process.finish().returncode
        self.cgroup.destroy()
        return status

    def _shim_bundle(self, namespace, spec):
        task = f"io.containerd.runtime.v2.task/{namespace}/{self.id}"
        self.bundle = self.host.dir / "run/containerd" / task
        socket = self.host.dir / "run/containerd/containerd.sock"
        self.shim_args = ["-namespace", namespace, "-id", self.id, "-address", socket]
        write(self.bundle / "config.json", spec)
        write(self.bundle / "runtime", f"/usr/bin/{self.oci}".encode())
        (self.bundle / "work").symlink_to(self.host.dir / "lib/containerd" / task)
        return self.host.dir / "lib/containerd/io.containerd.metadata.v1.bolt/meta.db"

    def _conmon_bundle(self, spec, storage="storage"):
        self.bundle = self.host.dir / storage / "overlay-containers" / self.id / "userdata"
        self.shim, self.shim_args = "conmon", ["-r", f"/usr/bin/{self.oci}", "-b", self.bundle]
        write(self.bundle / "config.json", spec)
        return self.host.dir / storage

    def _pod_spec(self, annotations):
        write(self.termination_log, b"")
        log = {"destination": "/dev/termination-log", "source": str(self.termination_log)}
        return {"annotations": annotations, "mounts": [log]}

    def _podman_config(self):
        return json.dumps({"name": self.name, "rootfsImageName": self.image, "labels": self.labels})

    def docker(self, namespace="moby", root="data-root"):
        self.home = self.host.dir / root / "containers" / self.id
        mount = {"destination": "/etc/hostname", "source": str(self.home / "hostname")}
        database = self._shim_bundle(namespace, {"mounts": [mount]})
        bucket = {"image": "", "labels": {"com.docker/engine.bundle.path": "/run/docker"}}
        self.host.store(database, ["v1", namespace, "containers", self.id], bucket)
        self.connect()

    def docker_remapped(self):
        self.docker("moby-100000.100000", "data-root/100000.100000")

    def docker_renamed(self):
        """As with `--containerd-namespace`."""
        self.docker("builds")

    def connect(self, *networks):
        """Write Docker's state, with the container on these networks: none until it has started."""
        config = {"Name": f"/{self.name}", "Config": {"Image": self.image, "Labels": self.labels}}
        config["ResolvConfPath"] = str(self.home / "resolv.conf") if networks else ""
        config["State"] = {"Running": bool(networks)}
        config["NetworkSettings"] = {"Networks": {name: {"EndpointID": "1"} for name in networks}}
        write(self.home / "config.v2.json", config)

    def bare(self):
        self.bundle = self.host.dir / "executor" / self.id
        linux = {"cgroupsPath": self.cgroup.kernel_path}
        write(self.bundle / "config.json", {"annotations": self.labels, "linux": linux})

    def buildkit(self):
        self.bare()
        self.shim_args = ["--log", self.bundle.parent / "runc-log.json"]

    def podman(self):
        storage = self._conmon_bundle({"annotations": {"io.container.manager": "libpod"}})
        bucket = {"config": self._podman_config()}
        self.host.store(storage / "libpod/bolt_state.db", ["ctr", self.id], bucket)

    def podman_rootless(self):
        self.owner = NOBODY
        self.podman()

    def podman_sqlite(self):
        storage = self._conmon_bundle({}, "storage-5")
        with closing(sqlite3.connect(storage / "db.sql")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS ContainerConfig (ID TEXT, JSON TEXT)")
            row = (self.id, self._podman_config())
            database.execute("INSERT INTO ContainerConfig VALUES (?, ?)", row)

    def containerd(self):
        labels = {"nerdctl/name": self.name, **self.labels}
        keys = ["v1", "default", "containers", self.id]
        bucket = {"image": self.image, "labels": labels}
        self.host.store(self._shim_bundle("default", {}), keys, bucket)

    def containerd_pod(self, kind="containers", key="io.cri-containerd.sandbox.metadata"):
        pod = self.pod_id
        facts = {"container-type": "sandbox", "sandbox-id": pod}
        facts |= {"sandbox-name": self.pod_name, "sandbox-namespace": "jobs"}
        if pod != self.id:
            facts |= {"container-type": "container", "container-name": self.name}
            facts |= {"image-name": self.image}
        spec = self._pod_spec({CRI + key: value for key, value in facts.items()})
        metadata = json.dumps(
            {"Metadata": {"Config": self.pod or {"annotations": self.labels}}}
        ).encode()
        extensions = {key: b"\n\x04type\x12\x80\0" + metadata}
        keys = ["v1", "k8s.io", kind, pod]
        self.host.store(self._shim_bundle("k8s.io", spec), keys, {"extensions": extensions})

    def containerd_pod_without_pause(self):
        """As under a shim's own sandbox controller."""
        self.containerd_pod("sandboxes", "metadata")

    def containerd_pod_in_kind(self):
        """The node is itself a container, of Docker's."""
        if not self.host.node:
            self.host.node = self.host.run("node", "sleep", 600, policy=None, id=NODE)
        self.containerd_pod()

    def crio(self):
        pod = self.pod_id
        facts = {"io.container.manager": "cri-o", "io.kubernetes.container.name": self.name}
        facts |= {"io.kubernetes.pod.name": self.pod_name, "io.kubernetes.pod.namespace": "jobs"}
        facts |= {CRIO + "ImageName": self.image, CRIO + "SandboxID": pod}
        kinds = (self.pod or {"labels": self.labels}).items()
        pods = {CRIO + kind.title(): json.dumps(keys) for kind, keys in kinds}
        if pod == self.id:
            facts |= pods | {CRIO + "ContainerType": "sandbox"}
        storage = self._conmon_bundle(self._pod_spec(facts), "run/storage")
        file = storage / "overlay-containers" / pod / "userdata/config.json"
        if not file.exists():
            write(file, {"annotations": pods})


PODS = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice"
USER = "user.slice/user-65534.slice/user@65534.service/user.slice"
LAYOUTS = {
    "docker-systemd": (Container.docker, "system.slice/docker-{}.scope"),
    "docker-cgroupfs": (Container.docker, "docker/{}"),
    "podman-systemd": (Container.podman, "machine.slice/libpod-{}.scope"),
    "podman-cgroupfs": (Container.podman_sqlite, "libpod_parent/libpod-{}"),
    "podman-rootless": (Container.podman_rootless, USER + "/libpod-{}.scope"),
    "containerd-cgroupfs": (Container.containerd, "default/{}"),
    "containerd-pod-systemd": (Container.containerd_pod, PODS + "/cri-containerd-{}.scope"),
    "containerd-pod-cgroupfs": (Container.containerd_pod, "kubepods/burstable/pod1/{}"),
    "containerd-pod-kind": (
        Container.containerd_pod_in_kind,
        f"system.slice/docker-{NODE}.scope/kubelet.slice/{PODS}/cri-containerd-{{}}.scope",
    ),
    "cri-o-systemd": (Container.crio, PODS + "/crio-{}.scope"),
    "cri-o-cgroupfs": (Container.crio, "kubepods/burstable/pod1/crio-{}"),
}
RARE_LAYOUTS = {
    "docker-remapped": (Container.docker_remapped, "system.slice/docker-{}.scope"),
    "docker-renamed": (Container.docker_renamed, "system.slice/docker-{}.scope"),
    "containerd-pod-sandboxed": (Container.containerd_pod_without_pause, "kubepods/pod1/{}"),
    "oci": (Container.bare, "{}"),
    "buildkit": (Container.buildkit, "{}"),
}
