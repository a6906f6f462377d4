"""What a running daemon holds and uses, as the kernel tells it."""

import ctypes
import json
import os
import time
from pathlib import Path
from subprocess import PIPE

from .isolation import host


def _fields(path):
    lines = Path(path).read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _number(octets):
    return int.from_bytes(bytes(int(octet, 16) for octet in octets), "little")


class Footprint:
    def __init__(self, daemon):
        self.pid = daemon.process.pid
        self._pins = daemon.state_dir / "pins"

    def memory(self, kind="VmRSS"):
        """Bytes, by a key of /proc/PID/status."""
        return int(_fields(f"/proc/{self.pid}/status")[kind].split()[0]) << 10

    def cpu(self):
        """Nanoseconds, of all its threads."""
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime_ns(clock.value)

    def share_of_a_core(self, seconds):
        began, used = time.monotonic_ns(), self.cpu()
        time.sleep(seconds)
        return (self.cpu() - used) / (time.monotonic_ns() - began)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def pins(self):
        return sum(len(files) for _, _, files in os.walk(self._pins))

    def map_memory(self):
        """Bytes in all its maps. Before Linux 6.4 the kernel only guesses, from their capacity."""
        ids = {found["id"] for found in self.maps().values()}
        for pages in "slot_pages", "policy_pages":
            ids |= {_number(entry["value"]) for entry in self.entries(pages)}
        listed = json.loads(host("bpftool", "-j", "map", stdout=PIPE).stdout)
        return sum(found["bytes_memlock"] for found in listed if found["id"] in ids)

    def maps(self):
        """As bpftool describes each pinned map, by name."""
        return {pin.name: self._bpftool("show", pin) for pin in self._pins.glob("maps-*/*")}

    def entries(self, name):
        (pin,) = self._pins.glob(f"maps-*/{name}")
        return self._bpftool("dump", pin)

    @staticmethod
    def _bpftool(verb, pin):
        return json.loads(host("bpftool", "-j", "map", verb, "pinned", pin, stdout=PIPE).stdout)
