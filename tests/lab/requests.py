"""Sandboxes on request, as root and as others, by the commands and by plain HTTP."""

import json
import socket

from .picket import Run
from .process import ROOT
from .waiting import PATIENCE

GROUP = 4200
ALICE, BOB, STRANGER = 4201, 4202, 4203


def as_user(uid):
    """What goes before a command. All but the stranger are in the daemon's group."""
    groups = ["--clear-groups"] if uid == STRANGER else ["--groups", GROUP]
    return [] if uid == ROOT else ["setpriv", "--reuid", uid, "--regid", uid, *groups]


def serving(lab, *flags, **options):
    return lab.daemon(flags=["--group", str(GROUP), *flags], **options)


def picket(daemon, uid, command, *argv, **options):
    """Start one of picket's commands on that daemon."""
    words = ["picket", command, "--state-dir", daemon.state_dir, *argv]
    return daemon.lab.start(*as_user(uid), *words, **options)


class Box:
    """One `picket create`."""

    def __init__(self, daemon, name="box", policy=None, flags=(), uid=ALICE, **options):
        self.daemon, self.lab, self.name, self.uid = daemon, daemon.lab, name, uid
        self.policy = policy and self.lab.policy(policy)
        flags = [*flags, *(["--policy", self.policy] if policy else [])]
        self.command("create", *flags, **options).succeed()

    def command(self, command, *argv, **options):
        return picket(self.daemon, self.uid, command, self.name, *argv, **options).finish()

    def start(self, *argv, call=None, flags=(), **options):
        report = self.lab.work / f"{self.lab.unique('report')}.json"
        flags = ["--report", report, *(["--call", call] if call else []), *flags]
        words = [self.name, *flags, "--", *argv]
        run = picket(self.daemon, self.uid, "exec", *words, kind=Run, **options)
        run.report_path = report
        return run

    def exec(self, *argv, **options):
        return self.start(*argv, **options).finish()

    @property
    def report(self):
        return json.loads(self.command("report").succeed().out)

    @property
    def row(self):
        return self.daemon.ps()[self.name]


def connect(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(daemon.state_dir / "api.sock"))
    return connection


def framed(method, path, body=None):
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"{method} {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def answer(connection):
    """Its status, and its body as text."""
    with connection, connection.makefile("rb") as stream:
        status = int(stream.readline().split()[1])
        lengths = [line for line in iter(stream.readline, b"\r\n") if b"Content-Length" in line]
        return status, stream.read(int(lengths[0].split()[1]) if lengths else -1).decode()


def send(daemon, data):
    """As root, in this process. Returns the status and the parsed answer."""
    connection = connect(daemon)
    try:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
    except (BrokenPipeError, ConnectionResetError):
        pass
    status, text = answer(connection)
    return status, json.loads(text)


def ask(daemon, method, path, body=None):
    return send(daemon, framed(method, path, body))
