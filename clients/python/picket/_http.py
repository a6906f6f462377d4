"""One request on one connection to api.sock. http.client can neither be cancelled nor awaited."""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress

from ._errors import ConnectionLost
from ._steps import Steps, Wait

SOCKET = "api.sock"
ADDRESS_MAX = 107
CHUNK = 1 << 18


class NotSent(Exception):
    """No daemon has the whole request, so it may be sent again."""


def _connect(sock: socket.socket, state_dir: str) -> None:
    path = os.path.join(state_dir, SOCKET)
    if len(os.fsencode(path)) <= ADDRESS_MAX:
        sock.connect(path)
        return
    directory = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        sock.connect(f"/proc/self/fd/{directory}/{SOCKET}")
    finally:
        os.close(directory)


class Exchange:
    """`silence` is how long the daemon may say nothing, or None for as long as it likes."""

    def __init__(self, silence: float | None) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self._silence = silence
        self._sock = socket.socket(socket.AF_UNIX)
        self._sock.setblocking(False)
        self._buffer = bytearray()
        self._chunked = False
        self._left: int | None = None  # of the body or the chunk; None if it ends with the stream

    def close(self) -> None:
        # A child that was forked meanwhile has the descriptor too, and would keep the call alive.
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)
        self._sock.close()

    def _wait(self, since: float, writing: bool) -> Wait:
        if self._silence is None:
            return Wait(None, self._sock, writing)
        left = since + self._silence - time.monotonic()
        if left <= 0:
            raise ConnectionLost(f"the daemon did not answer within {self._silence:g} s")
        return Wait(left, self._sock, writing)

    def _send(self, data: bytes) -> Steps[bool]:
        """Returns whether all of it went."""
        rest, since = memoryview(data), time.monotonic()
        while rest:
            try:
                rest = rest[self._sock.send(rest, socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                yield self._wait(since, writing=True)
            except ConnectionError:
                return False
        return True

    def _receive(self) -> Steps[bool]:
        """Returns False at the end of the stream."""
        since = time.monotonic()
        while True:
            # Also when there is data, so that a long answer lets other tasks run.
            yield self._wait(since, writing=False)
            try:
                data = self._sock.recv(CHUNK)
            except BlockingIOError:
                continue
            except ConnectionError:
                return False
            self._buffer += data
            return bool(data)

    def _line(self) -> Steps[str]:
        while (end := self._buffer.find(b"\r\n")) < 0:
            if len(self._buffer) > CHUNK or not (yield from self._receive()):
                raise ConnectionLost("the connection ended before the daemon had answered")
        line = self._buffer[:end].decode("latin-1")
        del self._buffer[: end + 2]
        return line

    def _read_head(self) -> Steps[None]:
        self.status = _number((yield from self._line())[len("HTTP/1.1 ") :][:3])
        while line := (yield from self._line()):
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        self._chunked = self.headers.get("transfer-encoding", "").lower() == "chunked"
        if self._chunked:
            self._left = 0
        elif "content-length" in self.headers:
            self._left = _number(self.headers["content-length"])

    def begin(self, state_dir: str, method: str, target: str, body: bytes) -> Steps[None]:
        """Sends the request, and reads the answer up to its body."""
        try:
            _connect(self._sock, state_dir)
        except (ConnectionRefusedError, FileNotFoundError, BlockingIOError) as error:
            raise NotSent(error.strerror) from error
        head = f"{method} {target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        if body:
            head += "Content-Type: application/json\r\n"
        if method in ("POST", "PATCH"):
            head += f"Content-Length: {len(body)}\r\n"
        # A refusal can come before the request has been read.
        sent = yield from self._send(f"{head}\r\n".encode() + body)
        try:
            yield from self._read_head()
        except ConnectionLost as error:
            if sent:
                raise
            raise NotSent("the connection was closed") from error

    def read_some(self) -> Steps[bytes]:
        """The next part of the body, or nothing at its end."""
        if self._chunked and not self._left:
            # Each chunk but the first comes after the line break that ends the one before.
            size = (yield from self._line()) or (yield from self._line())
            self._left = _number(size.partition(";")[0], 16)
        if self._left == 0:
            return b""
        if not self._buffer and not (yield from self._receive()) and self._left:
            raise ConnectionLost("the connection ended within the daemon's answer")
        data = bytes(self._buffer[: self._left])
        del self._buffer[: len(data)]
        if self._left:
            self._left -= len(data)
        return data

    def read(self) -> Steps[bytes]:
        parts = []
        while part := (yield from self.read_some()):
            parts.append(part)
        return b"".join(parts)


def _number(text: str, base: int = 10) -> int:
    try:
        return int(text, base)
    except ValueError:
        raise ConnectionLost("the answer is not HTTP") from None
