"""All that one test makes, and its removal."""

import itertools
import json
import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .dns import RESOLVER, Dnsmasq, ScriptedResolver
from .fuse import Fuse
from .isolation import BIN, PATH, STAGE, host
from .listeners import Listener, WebServer
from .picket import Daemon, Run, Sandbox
from .process import ROOT, Process


class Lab(ExitStack):
    """
    dir     a directory that only root can write
    work    a directory that anyone can write, where commands start
    cgroup  holds every process that is started
    """

    def __init__(self, top):
        super().__init__()
        self._numbers = itertools.count(1)
        self.processes = []
        self.dir = Path(tempfile.mkdtemp(prefix="t", dir=STAGE))
        self.callback(shutil.rmtree, self.dir)
        self.mount(self.dir, "-t", "tmpfs", "-o", "mode=755,size=1G", "lab")
        self.work = self.directory("work")
        self.cgroup = top.child(self.dir.name).delegate()
        self.callback(self.cgroup.destroy)
        self.callback(self._end_processes)
        self._outside = self.cgroup.child("outside")

    def _end_processes(self):
        for process in self.processes:
            process.close()

    def unique(self, stem):
        return f"{stem}-{next(self._numbers)}"

    def own(self, resource):
        """Have resource.close() called at the end."""
        self.callback(resource.close)
        return resource

    # Files

    def directory(self, name):
        path = self.dir / name
        path.mkdir()
        path.chmod(0o777)
        return path

    def policy(self, document):
        """The argument for --policy. A dict is saved, and needs no "version"."""
        if not isinstance(document, dict):
            return document
        path = self.dir / f"{self.unique('policy')}.json"
        path.write_text(json.dumps({"version": 1, **document}, indent=2))
        return path

    def mount(self, target, *argv):
        host("mount", *argv, target)
        self.callback(host, "umount", "--lazy", target)

    def filesystem(self, kind, mib=256):
        """An empty ext4, tmpfs, or overlay on ext4, that anyone can write."""
        path = self.directory(self.unique(kind))
        if kind == "tmpfs":
            self.mount(path, "-t", "tmpfs", "-o", f"size={mib}M", "scratch")
        elif kind == "overlay":
            base = self.filesystem("ext4", mib)
            layers = {name: base / name for name in ("lowerdir", "upperdir", "workdir")}
            for layer in layers.values():
                layer.mkdir()
            options = ",".join(f"{name}={layer}" for name, layer in layers.items())
            self.mount(path, "-t", "overlay", "-o", options, "scratch")
        else:
            image = path.with_suffix(".img")
            with image.open("wb") as file:
                file.truncate(mib << 20)
            host(f"mkfs.{kind}", "-q", *(["-b", "4096"] if kind == "ext4" else []), image)
            self.mount(path, "-t", kind, "-o", "loop", image)
        path.chmod(0o777)
        return path

    def fuse(self, text, interruptible=False):
        return self.own(Fuse(self, text, interruptible))

    def etc(self, name, text):
        """Replace resolv.conf, hosts or nsswitch.conf until the end."""
        path = STAGE / name
        self.callback(path.write_text, path.read_text())
        path.write_text(text)

    # Servers

    def tcp(self, host="127.0.0.9", port=0, reply=b""):
        return self.own(Listener(socket.SOCK_STREAM, host, port, reply))

    def udp(self, host="127.0.0.9", port=0):
        return self.own(Listener(socket.SOCK_DGRAM, host, port))

    def web(self, directory, host="192.0.2.10"):
        return self.own(WebServer(host, directory))

    def dnsmasq(self, *flags, host=RESOLVER, port=53, log=True):
        return Dnsmasq(self, flags, host, port, log)

    def resolver(self, *replies, host="127.0.0.53", port=0):
        return self.own(ScriptedResolver(replies, host, port))

    # Processes

    def start(self, *argv, cgroup=None, uid=ROOT, env=None, kind=Process, **options):
        """Start a command, by default as root and outside every sandbox."""
        argv = [BIN / "enter", cgroup or self._outside, uid, *argv]
        env = {"PATH": PATH, "HOME": str(self.work), "LANG": "C.UTF-8", **(env or {})}
        process = kind(argv, env=env, **{"cwd": self.work, **options})
        self.processes.append(process)
        return process

    def execute(self, *argv, **options):
        return self.start(*argv, **options).finish().close()

    def start_run(self, *argv, policy=None, flags=(), within=(), **options):
        """Start `picket run` on a command. `within` is a command that execs picket."""
        report = self.dir / f"{self.unique('report')}.json"
        flags = ["--report", report, *self._policy_flags(policy), *flags]
        run = self.start(*within, "picket", "run", *flags, "--", *argv, kind=Run, **options)
        run.report_path = report
        return run

    def run(self, *argv, **options):
        return self.start_run(*argv, **options).finish()

    def daemon(self, policy=None, flags=(), state_dir=None, start=True):
        """A daemon that is enforcing. At the end it is stopped and its programs are detached."""
        daemon = self.own(Daemon(self, [*self._policy_flags(policy), *flags], state_dir))
        return daemon.start() if start else daemon

    def unwatched(self, name="unwatched"):
        """A cgroup that is used like a sandbox, but that nothing watches."""
        return Sandbox(self, self.cgroup.child(name))

    def _policy_flags(self, policy):
        return [] if policy is None else ["--policy", self.policy(policy)]
