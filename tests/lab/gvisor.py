"""Stands in for runsc's side of a trace. tests/fleet has the real one."""

import ipaddress
import socket
import struct

START, CLONE, EXEC, EXIT, CALL, OPEN, CLOSE, CONNECT, EXECVE, SOCKET, DUP = (
    *range(1, 5),
    *range(6, 9),
    *range(10, 13),
    19,
)
# As `runsc create` does, it connects from inside the cgroup, and leaves the socket to another.
GREET = """
import socket, sys
stream = socket.socket(fileno=int(sys.argv[1]))
stream.connect(sys.argv[2])
stream.send(b"\\x08\\x01")
assert stream.recv(64) == b"\\x08\\x01"
"""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    """Protobuf, from {number: value}. A dict is a message, and a list is repeated."""
    out = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(number << 3) + varint(value % (1 << 64))
                continue
            value = encode(value) if isinstance(value, dict) else value
            value = value.encode() if isinstance(value, str) else value
            out += varint(number << 3 | 2) + varint(len(value)) + value
    return out


class Trace:
    def __init__(self, host, cgroup):
        self.socket = host.lab.own(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.dropped = 0
        self.last_pid = 1
        fd, path = self.socket.fileno(), host.daemon.state_dir / "gvisor.sock"
        greet = ["python3", "-IS", "-c", GREET, fd, path]
        host.lab.execute(*greet, cgroup=cgroup, pass_fds=[fd]).succeed()

    def message(self, kind, pid, fields, cwd="/", name=""):
        context = {4: pid, 7: {1: 1000}, 8: cwd, 9: name}
        return struct.pack("<HHI", 8, kind, self.dropped) + encode({1: context} | fields)

    def send(self, *parts, **context):
        self.socket.send(self.message(*parts, **context))

    def start(self, *argv):
        self.send(START, 1, {4: list(argv)})

    def fork(self, parent=1):
        self.last_pid += 1
        self.send(CLONE, parent, {3: self.last_pid, 4: self.last_pid})
        return self.last_pid

    def exec(self, pid, file, *args, env=()):
        self.send(EXECVE, pid, {6: file})
        self.send(EXEC, pid, {2: file, 3: [file, *args], 4: list(env)})
        return pid

    def spawn(self, *argv, parent=1, **more):
        return self.exec(self.fork(parent), *argv, **more)

    def exit(self, pid):
        self.send(EXIT, pid, {})

    def open(self, pid, path, flags=0, cwd="/"):
        self.send(OPEN, pid, {2: {1: 3}, 3: 257, 4: -100, 6: path, 7: flags}, cwd=cwd)

    def close(self, pid, path):
        self.send(CLOSE, pid, {4: 3, 5: path})

    def connect(self, pid, host, port, type=socket.SOCK_STREAM):
        address = struct.pack("<H", socket.AF_INET) + struct.pack("!H", port)
        self.send(SOCKET, pid, {2: {1: 4}, 4: socket.AF_INET, 5: type})
        self.send(CONNECT, pid, {4: 4, 6: address + ipaddress.ip_address(host).packed + bytes(8)})

    def call(self, pid, number, *args, error=0):
        self.send(CALL, pid, {2: {2: error}, 4: number} | dict(enumerate(args, 5)))
