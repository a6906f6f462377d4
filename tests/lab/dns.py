"""DNS servers: a real one, and one that says whatever a test tells it to."""

import ipaddress
import re
import socket
import struct

from .listeners import Server, family_of
from .waiting import wait_until

# The address in the lab's resolv.conf.
RESOLVER = "192.0.2.53"
A, CNAME, TXT, AAAA = 1, 5, 16, 28
NXDOMAIN = 3


def encode_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def question(name, kind=A):
    return encode_name(name) + struct.pack("!HH", kind, 1)


def record(owner, value, ttl=60):
    """An A, AAAA or CNAME record, by the look of `value`. An owner in bytes is used as it is."""
    try:
        data = ipaddress.ip_address(value).packed
        kind = A if len(data) == 4 else AAAA
    except ValueError:
        kind, data = CNAME, encode_name(value)
    owner = owner if isinstance(owner, bytes) else encode_name(owner)
    return owner + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data


def message(flags, questions, answers=(), additional=(), id=0x1234):
    header = struct.pack("!6H", id, flags, len(questions), len(answers), 0, len(additional))
    return b"".join([header, *questions, *answers, *additional])


def query(*names, kind=A, **more):
    return message(0x0100, [question(name, kind) for name in names], **more)


def reply(name, *answers, flags=0x8180, **more):
    return message(flags, [question(name)], answers, **more)


def framed(data):
    """As it goes over TCP."""
    return struct.pack("!H", len(data)) + data


class Dnsmasq:
    """Answers from its flags, and says that no other name exists."""

    def __init__(self, lab, flags, host, port, log):
        self.endpoint = (host, port)
        self._marks = 0
        # Without these, a name under --address gets NXDOMAIN for AAAA, and musl gives up on it.
        zones = [re.fullmatch(r"--address=(/.*/).*", flag) for flag in flags]
        flags = [*flags, *(f"--local={zone[1]}" for zone in zones if zone)]
        self.process = lab.start(
            *("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
            *("--bind-interfaces", f"--listen-address={host}", f"--port={port}", "--local=/#/"),
            *("--local-ttl=60", "--log-facility=/dev/null", *["--log-queries"] * log, *flags),
        )
        wait_until(lambda: "started" in self.process.err or not self.process.alive, "dnsmasq")
        assert self.process.alive, self.process

    def heard(self):
        """Every name that it was asked for."""
        self._marks += 1
        mark = f"{self._marks}.mark"
        with socket.socket(family_of(self.endpoint[0]), socket.SOCK_DGRAM) as sock:
            sock.sendto(query(mark), self.endpoint)
        wait_until(lambda: f" {mark} " in self.process.err, "dnsmasq's log")
        names = re.findall(r"query\[\S+\] (\S+) from", self.process.err)
        return {name.lower() for name in names if not name.endswith(".mark")}


class ScriptedResolver(Server):
    """Sends `replies` to whoever sends it anything, whatever that is."""

    def __init__(self, replies, host, port):
        self.replies = replies
        self._received = []
        super().__init__(socket.SOCK_DGRAM, host, port)

    def serve(self, sock):
        data, client = sock.recvfrom(65536)
        self._received.append(data)
        for reply in self.replies:
            sock.sendto(reply, client)

    @property
    def received(self):
        self.drain()
        return self._received
