"""Private mount and network namespaces and a cgroup subtree, which end with this process."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .cgroup import Cgroup, mount_point

CHECKOUT = Path(__file__).resolve().parents[2]
# The binary under test. Its helper programs lie beside it.
PICKET = CHECKOUT / (os.environ.get("PICKET") or "build/picket")
# On a private tmpfs, so that any user can reach it wherever the checkout is.
STAGE = Path("/run/lab")
BIN = STAGE / "bin"
PATH = f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin"

# The network has one interface, lo, and no route out. These documentation addresses are local
# too, to play other hosts: all of 192.0.2.0/24, and 2001:db8::1 to 2001:db8::4.
NETWORK = ["link set lo up", "address add 192.0.2.1/24 dev lo"] + [
    f"address add 2001:db8::{i}/128 dev lo nodad" for i in range(1, 5)
]
ETC = {
    "resolv.conf": "nameserver 192.0.2.53\n",
    "hosts": f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {os.uname().nodename}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000


def host(*argv, **options):
    """Run a set-up command, which must succeed."""
    return subprocess.run(argv, check=True, env={"PATH": PATH}, **options)


def _unshare():
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS | CLONE_NEWNET):
        sys.exit(f"Cannot make namespaces: {os.strerror(ctypes.get_errno())}. Run this as root.")
    host("mount", "--make-rprivate", "/")
    host("ip", "-batch", "-", input="\n".join(NETWORK), text=True)
    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 65534")


def _stage():
    # Covering /run also hides the sockets of the host's services.
    host("mount", "-t", "tmpfs", "-o", "mode=755,size=2G", "lab", "/run")
    shutil.copytree(CHECKOUT / "build/tests/workloads", BIN)
    shutil.copy(PICKET, BIN / "picket")
    for helper in PICKET.parent.glob("picket-*"):
        if helper.is_file() and os.access(helper, os.X_OK):
            shutil.copy(helper, BIN)
    for program in (BIN, *BIN.iterdir()):
        program.chmod(0o755)
    for name, text in ETC.items():
        (STAGE / name).write_text(text)
        target = Path("/etc", name).resolve()
        if target.is_relative_to("/run"):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
        host("mount", "--bind", STAGE / name, target)


@contextmanager
def isolated():
    """Move this thread into the namespaces for good, and yield the top of the cgroup subtree."""
    os.umask(0o022)
    # While it is ignored, every child seems to exit with 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _unshare()
    _stage()
    top = Cgroup(tempfile.mkdtemp(prefix="picket-lab-", dir=mount_point()))
    top.path.chmod(0o755)
    # The janitor acts when its input ends, so it cleans up even after a SIGKILL of this process.
    with subprocess.Popen(
        [sys.executable, "-m", __name__, top],
        cwd=CHECKOUT / "tests",
        stdin=subprocess.PIPE,
        start_new_session=True,
    ):
        yield top.delegate()


if __name__ == "__main__":
    sys.stdin.read()
    Cgroup(sys.argv[1]).destroy()
