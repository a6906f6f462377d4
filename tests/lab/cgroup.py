"""One directory of the cgroup v2 tree."""

import os
from pathlib import Path

from .waiting import wait_until


def mount_point():
    for place in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"):
        if os.path.exists(f"{place}/cgroup.controllers"):
            return Path(place)
    raise SystemExit("This needs cgroup v2, at /sys/fs/cgroup or /sys/fs/cgroup/unified.")


class Cgroup:
    def __init__(self, path):
        self.path = Path(path)

    def __fspath__(self):
        return str(self.path)

    @classmethod
    def of(cls, pid):
        line = Path(f"/proc/{pid}/cgroup").read_text().splitlines()[-1]
        return cls(mount_point() / line.removeprefix("0::/"))

    @property
    def name(self):
        return self.path.name

    @property
    def kernel_path(self):
        """As /proc/PID/cgroup and picket's records spell it."""
        return f"/{self.path.relative_to(mount_point())}"

    def child(self, name):
        (self.path / name).mkdir()
        return Cgroup(self.path / name)

    def read(self, file):
        return (self.path / file).read_text()

    def write(self, file, value):
        (self.path / file).write_text(str(value))

    def controllers(self):
        return self.read("cgroup.controllers").split()

    def delegate(self):
        """Give the children every controller but cpuset, under which a move waits for the task."""
        for controller in set(self.controllers()) - {"cpuset"}:
            self.write("cgroup.subtree_control", f"+{controller}")
        return self

    def pids(self):
        return [int(pid) for pid in self.read("cgroup.procs").split()]

    def populated(self):
        try:
            return "populated 1" in self.read("cgroup.events")
        except OSError:
            if self.path.exists():
                raise
            return False

    def wait_empty(self):
        wait_until(lambda: not self.populated(), f"{self.path} to empty")

    def destroy(self):
        """Kill all that runs here or below, and remove the directories."""
        if not self.path.exists():
            return
        self.write("cgroup.kill", 1)
        self.wait_empty()
        for directory, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(directory)
