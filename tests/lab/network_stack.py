"""What lies behind a veth or a tap: a network namespace, or a virtual machine."""

import ipaddress
import socket
import struct
import subprocess

from .isolation import CHECKOUT, host
from .process import NOBODY, ROOT
from .requests import Box
from .waiting import wait_until

GATEWAY, INSIDE, INSIDE6 = "10.77.0.1", "10.77.0.2", "fd00:77::2"
GATEWAY_MAC = "02:00:00:00:77:01"


def _configure(lab, name, *kind, subnet=77):
    host("ip", *kind)
    lab.callback(lambda: subprocess.run(["ip", "link", "delete", name], capture_output=True))
    host("ip", "link", "set", name, "address", GATEWAY_MAC, "up")
    host("ip", "address", "add", f"10.{subnet}.0.1/24", "dev", name)
    host("ip", "address", "add", f"fd00:{subnet}::1/64", "dev", name, "nodad")


def gate(stack, daemon, policy=None, flags=(), name="box"):
    """The sandbox on request that has the stack's interface and its cgroup."""
    flags = ["--interface", stack.name, "--cgroup", stack.sandbox.cgroup.path, *flags]
    return Box(daemon, name, policy, flags, uid=ROOT)


class Namespace:
    """
    Its commands are outside `sandbox`, as a guest's programs are to the host: so only the gate at
    the interface sees what they send. One process in `sandbox` stands for the machine.
    """

    def __init__(self, lab, addressed=True, subnet=77):
        self.lab, self.name = lab, lab.unique("veth")
        self.sandbox = lab.unwatched(self.name)
        self.machine = self.sandbox.start("sleep", 600)
        holder = lab.start("unshare", "--net", "sh", "-c", "echo up; exec sleep 600")
        self._enter = ["nsenter", "--net", "--target", holder.wait_for_output("up").pid]
        peer = ["peer", "name", "eth0", "netns", str(holder.pid)]
        _configure(lab, self.name, "link", "add", self.name, "type", "veth", *peer, subnet=subnet)
        self.ip("link set lo up", "link set eth0 up")
        if addressed:
            v4, v6 = f"10.{subnet}.0.", f"fd00:{subnet}::"
            self.ip(f"address add {v4}2/24 dev eth0", f"route add default via {v4}1")
            self.ip(f"address add {v6}2/64 dev eth0 nodad", f"route add ::/0 via {v6}1")

    def start(self, *argv, **options):
        return self.lab.start(*self._enter, *argv, **options)

    def run(self, *argv, **options):
        return self.start(*argv, **options).finish()

    def run_in_sandbox(self, *argv):
        drop = ["setpriv", "--reuid", NOBODY]
        return self.run(*drop, *argv, cgroup=self.sandbox.cgroup)

    def ip(self, *commands):
        for command in commands:
            self.run("ip", *command.split()).succeed()

    def send(self, *frames):
        """Put these on the wire as they are. They have passed the gate when this returns."""
        source = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
for frame in sys.argv[1:]:
    wire.sendto(bytes.fromhex(frame), ("eth0", 0))"""
        self.run("python3", "-IS", "-c", source, *(frame.hex() for frame in frames)).succeed()


class Machine:
    """QEMU with BusyBox on a tap. It takes its address by DHCP, and then runs what it is told."""

    INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
ip link set eth0 up
udhcpc -q -n -t 20 -s /lease
echo ready
while read -r line; do sh -c "$line"; echo "status $?"; done
"""
    LEASE = """#!/bin/sh
[ "$1" = bound ] || exit 0
ip address add "$ip/24" dev eth0
ip route add default via "$router"
echo "nameserver $dns" >/etc/resolv.conf
"""
    PATIENCE = 240

    def __init__(self, lab):
        self.lab, self.name = lab, lab.unique("tap")
        # The lab has no network to fetch it over, so `make test-slow` has done that.
        fetch = [CHECKOUT / "tests/guest/fetch-kernel", "6.1"]
        self.kernel = subprocess.check_output(fetch, text=True).strip()
        self.sandbox = lab.unwatched(self.name)
        _configure(lab, self.name, "tuntap", "add", self.name, "mode", "tap", "vnet_hdr")

    def _make_initramfs(self):
        tree = self.lab.directory("initramfs")
        for name, text in {"init": self.INIT, "lease": self.LEASE}.items():
            (tree / name).write_text(text)
            (tree / name).chmod(0o755)
        script = """mkdir bin etc modules && cp /bin/busybox bin && n=100 &&
            for module in $(modprobe -d "$1" -S "$(ls "$1/lib/modules")" --show-depends -a \
                virtio_pci virtio_net | awk '!seen[$2]++ { print $2 }'); do
                xz -dcf "$module" >modules/$((n += 1)).ko
            done && find . | cpio -o -H newc --quiet >../initramfs.cpio"""
        self.lab.execute("sh", "-c", script, "sh", self.kernel, cwd=tree).succeed()
        return self.lab.dir / "initramfs.cpio"

    def boot(self):
        self.machine = self.sandbox.start(
            *("qemu-system-x86_64", "-accel", "tcg", "-m", "256M", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-kernel", f"{self.kernel}/vmlinux"),
            *("-initrd", self._make_initramfs(), "-append", "console=ttyS0 quiet panic=-1"),
            *("-netdev", f"tap,id=net,ifname={self.name},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=net,romfile="),
            uid=ROOT,
            stdin=subprocess.PIPE,
        )
        wait_until(
            lambda: "ready" in self.machine.out or not self.machine.alive, "it", self.PATIENCE
        )

    def run(self, command):
        """What the command prints, with its status on the last line."""
        before = len(self.machine.out)
        self.machine.tell(f"{command}\n")
        wait_until(lambda: "status " in self.machine.out[before:-2], command, self.PATIENCE)
        return self.machine.out[before:]


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return struct.pack("!H", ~(total % 0xFFFF or 0xFFFF) & 0xFFFF)


def packed(address):
    return ipaddress.ip_address(address).packed


def frame(protocol, segment, to, source=None, fragment=0, options=b"", tag=b""):
    """The frame of an IP packet. `segment` gets its checksum, if it is whole TCP or UDP."""
    source, to = packed(source or (INSIDE6 if ":" in to else INSIDE)), packed(to)
    at = {socket.IPPROTO_TCP: 16, socket.IPPROTO_UDP: 6}.get(protocol)
    if at and not fragment:
        pseudo = source + to + struct.pack("!HH", protocol, len(segment))
        segment = segment[:at] + checksum(pseudo + segment) + segment[at + 2 :]
    if len(to) == 16:
        kind, header = 0x86DD, struct.pack("!IHBB", 6 << 28, len(segment), protocol, 64)
        header += source + to
    else:
        size = 20 + len(options)
        start = struct.pack(
            "!BxH2xHBB", 64 | size // 4, size + len(segment), fragment, 64, protocol
        )
        rest = source + to + options
        kind, header = 0x0800, start + checksum(start + rest) + rest
    link = bytes.fromhex(GATEWAY_MAC.replace(":", "") + "020000007702")
    return link + tag + struct.pack("!H", kind) + header + segment


def udp(port, data=b"secret", source_port=40000):
    return struct.pack("!HHH2x", source_port, port, 8 + len(data)) + data


def tcp(port, flags, seq=1000, ack=0, data=b"", source_port=40000):
    bits = sum(1 << "FSRPA".index(flag) for flag in flags)
    return struct.pack("!HHIIBBH4x", source_port, port, seq, ack, 5 << 4, bits, 65535) + data
