"""Honest sandboxes that make whoever looks into them wait for a FUSE mount."""

from .dns import RESOLVER
from .process import NOBODY
from .waiting import PATIENCE

STAY = PATIENCE * 4
# Each process of `lock_memory` maps all that they share: so they seem to pass the limit.
SHARED_MIB, LIMIT_MIB = 16, 48


class HungNeighbours:
    """Each method puts a job in `sandbox`, which must be under `policy`, and returns it."""

    def __init__(self, lab):
        self.lab = lab
        self.fuse = lab.fuse(f"nameserver {RESOLVER}\n")
        self._data = lab.directory(lab.unique("data"))
        self.policy = {
            "files": {"read": {"deny": [f"{self._data}/secret"]}},
            "limits": {"memory": f"{LIMIT_MIB}MiB"},
        }

    def resolv_conf(self, sandbox):
        return self._with_mount(sandbox, sandbox.name, "/etc/resolv.conf")

    def listed_path(self, sandbox):
        return self._with_mount(sandbox, f"dir-{sandbox.name}", self._data)

    def command_line(self, sandbox):
        """The command line is read of a process that was moved in."""
        job = self._lock_memory(self.lab, sandbox.name, 0)
        sandbox.cgroup.write("cgroup.procs", job.pid)
        return job

    def memory(self, sandbox):
        return self._lock_memory(sandbox, sandbox.name, SHARED_MIB)

    def _lock_memory(self, place, name, mib):
        job = place.start("lock_memory", self.fuse.path / name, mib, STAY, uid=NOBODY)
        return job.wait_for_output("locked")

    def _with_mount(self, sandbox, name, target):
        script = 'mount --no-canonicalize --bind "$1" "$2" && shift 2 && exec "$@"'
        job = ["enter", sandbox.cgroup, NOBODY, "sh", "-c", f"echo up; exec sleep {STAY}"]
        argv = ["unshare", "--mount", "sh", "-c", script, "sh", self.fuse.path / name, target, *job]
        return self.lab.start(*argv).wait_for_output("up")
