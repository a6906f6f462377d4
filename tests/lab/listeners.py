"""Servers outside the sandbox, which count what reaches them."""

import functools
import http.server
import select
import socket
import threading


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Server:
    """A socket served by a thread. Subclasses give serve(), for a socket that is ready."""

    def __init__(self, kind, host, port):
        self.socket = socket.socket(family_of(host), kind)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind((host, port))
        if kind == socket.SOCK_STREAM:
            self.socket.listen(4096)
        self.host, self.port = host, self.socket.getsockname()[1]
        # As arguments for a workload, and as a policy spells it.
        self.endpoint = (self.host, self.port)
        self.dest = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

        self._sockets = {}
        self._epoll = select.epoll()
        self._lock = threading.Lock()
        self._stop, self._stopped = socket.socketpair()
        self._epoll.register(self._stopped, select.EPOLLIN)
        self.watch(self.socket)
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def watch(self, sock):
        self._sockets[sock.fileno()] = sock
        self._epoll.register(sock, select.EPOLLIN)

    def drop(self, sock):
        self._epoll.unregister(sock)
        self._sockets.pop(sock.fileno()).close()

    def drain(self):
        """Serve all that has arrived, so that a count of nothing is true."""
        with self._lock:
            while ready := [
                self._sockets[fd] for fd, _ in self._epoll.poll(0) if fd in self._sockets
            ]:
                for sock in ready:
                    self.serve(sock)

    def _loop(self):
        while self._stopped.fileno() not in dict(self._epoll.poll()):
            self.drain()

    def close(self):
        self._stop.close()
        self._thread.join()
        for resource in (*self._sockets.values(), self._epoll, self._stopped):
            resource.close()


class Listener(Server):
    """Counts TCP connections or UDP datagrams. A TCP peer gets `reply` once it has spoken."""

    def __init__(self, kind, host, port, reply=b""):
        self._count = self._bytes = 0
        self._reply = reply
        self._unanswered = set()
        super().__init__(kind, host, port)

    def serve(self, sock):
        if sock.type == socket.SOCK_DGRAM:
            self._count += 1
            self._bytes += len(sock.recv(65536))
        elif sock is self.socket:
            self._count += 1
            peer = sock.accept()[0]
            self._unanswered.add(peer)
            self.watch(peer)
        else:
            self._converse(sock)

    def _converse(self, peer):
        try:
            data = peer.recv(1 << 20)
            self._bytes += len(data)
            if data and peer in self._unanswered:
                peer.sendall(self._reply)
        except ConnectionError:
            data = b""
        self._unanswered.discard(peer)
        if not data:
            self.drop(peer)

    @property
    def count(self):
        self.drain()
        return self._count

    @property
    def bytes(self):
        self.drain()
        return self._bytes


class WebServer(http.server.ThreadingHTTPServer):
    """Serves the files of a directory."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    def __init__(self, host, directory):
        super().__init__((host, 0), functools.partial(self.Handler, directory=directory))
        self.host, self.port = self.server_address
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self):
        # The base class would also look its own address up in the DNS.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def close(self):
        self.shutdown()
        self.server_close()
