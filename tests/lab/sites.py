"""Servers that several names share, and the bytes with which a client asks for one."""

import ctypes
import socket
import ssl
import struct
import threading
from contextlib import contextmanager

from .isolation import host
from .listeners import Server

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27


def vector(width, data):
    return len(data).to_bytes(width, "big") + data


def extension(kind, data):
    return struct.pack("!H", kind) + vector(2, data)


def server_name(*names):
    return extension(0, vector(2, b"".join(b"\0" + vector(2, name.encode()) for name in names)))


def client_hello(*extensions):
    """The message, with no record around it."""
    head = b"\3\3" + bytes(32) + vector(1, bytes(32)) + vector(2, b"\x13\x01") + vector(1, b"\0")
    return b"\1" + vector(3, head + vector(2, b"".join(extensions)))


def records(data, size=16384, kind=22):
    parts = (data[at : at + size] for at in range(0, len(data), size))
    return b"".join(bytes([kind, 3, 1]) + vector(2, part) for part in parts)


def hello(name, padding=0, size=16384):
    """The name comes last."""
    return records(client_hello(extension(21, bytes(padding)), server_name(name)), size)


def server_hello(retry=False):
    mark = "cf21ad74e59a6111be1d8c021e65b891c2a211167abb8c5e079e09e2c8a8339c"
    random = bytes.fromhex(mark) if retry else bytes(32)
    return records(b"\2" + vector(3, b"\3\3" + random + b"\0\x13\x01\0"))


class Recorder(Server):
    """Keeps what each TCP client sends, and gives `reply` to the first of it."""

    def __init__(self, address, port, reply=b""):
        self._reply, self._streams = reply, {}
        super().__init__(socket.SOCK_STREAM, address, port)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 16)

    def serve(self, sock):
        if sock is self.socket:
            peer = sock.accept()[0]
            self._streams[peer] = bytearray()
            self.watch(peer)
            return
        try:
            data = sock.recv(1 << 20)
            if data and not self._streams[sock]:
                sock.sendall(self._reply)
        except ConnectionError:
            data = b""
        self._streams[sock] += data
        if not data:
            self.drop(sock)

    @contextmanager
    def deaf(self):
        """Meanwhile, all that its clients send is lost."""
        take_nothing = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(take_nothing))
        for peer in self._streams:
            peer.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
        yield
        for peer in self._streams:
            if peer.fileno() >= 0:
                peer.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)

    @property
    def streams(self):
        self.drain()
        return [bytes(stream) for stream in self._streams.values()]


class TlsSite:
    """OpenSSL, with one certificate for `names`. It serves a page that says which was asked for."""

    def __init__(self, lab, address, names, curve=None, segment=536):
        self.asked = []
        self.certificate, key = lab.dir / f"{lab.unique('site')}.pem", lab.dir / lab.unique("key")
        host(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", "/CN=site", "-keyout", key, "-out", self.certificate),
            *("-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)),
            capture_output=True,
        )
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(self.certificate, key)
        self._context.sni_callback = self._note_name
        if curve:
            self._context.set_ecdh_curve(curve)
        self._socket = socket.create_server((address, 443))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment)
        threading.Thread(target=self._accept, daemon=True).start()

    def _note_name(self, peer, name, _):
        self.asked.append(name)
        peer.asked = name

    def _accept(self):
        while True:
            try:
                peer = self._socket.accept()[0]
            except OSError:
                return
            threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    def _serve(self, plain):
        try:
            with plain, self._context.wrap_socket(plain, server_side=True) as peer:
                peer.recv(65536)
                page = f"<p>served {peer.asked}</p>"
                head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n"
                peer.sendall(f"{head}Content-Length: {len(page)}\r\n\r\n{page}".encode())
        except OSError:
            pass

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
