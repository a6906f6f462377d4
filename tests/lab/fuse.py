"""A FUSE filesystem that stops answering when it is told to."""

import errno
import os
import select
import stat
import struct
import threading
import time

from .isolation import host

# From linux/fuse.h.
LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
HEADER = struct.Struct("<IIQQ16x")
ROOT_NODE, DIRECT_IO, PARALLEL_DIROPS = 1, 1, 1 << 18
CACHE_SECONDS = 3600
# The connection is aborted after this many seconds, whatever becomes of the test.
LIFETIME = 600


class Fuse:
    """
    At the top, each name that starts with "dir" is an empty directory, and each other name is a
    file that holds `text`. After hang(), reads of the files and lookups in the directories wait.

    Unless it is `interruptible`, not even SIGKILL ends such a wait.
    """

    def __init__(self, lab, text, interruptible):
        self.path = lab.directory(lab.unique("fuse"))
        self._lab, self._text, self._interruptible = lab, text.encode(), interruptible
        self._names = [None, "dir"]
        self._hanging = False
        self._held = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()

        self._fd = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        options = f"fd={self._fd},rootmode=40000,user_id=0,group_id=0,allow_other"
        host("mount", "-i", "-t", "fuse", "-o", options, "lab", self.path, pass_fds=[self._fd])
        self._thread.start()

    def hang(self):
        self._hanging = True
        # What was started before this cannot be stopped until it has its answer.
        self._lab.callback(self.answer)
        return self

    def answer(self):
        with self._lock:
            self._hanging = False
            while self._held:
                self._reply(*self._held.popitem()[1])

    def waiting(self):
        """The names at the top in which a request hangs."""
        with self._lock:
            return {self._names[node] for _, _, node, _ in self._held.values()}

    def close(self):
        self._closing.set()
        self._thread.join()
        host("umount", "--lazy", "--no-canonicalize", self.path)

    def _serve(self):
        deadline = time.monotonic() + LIFETIME
        try:
            while not self._closing.is_set() and time.monotonic() < deadline:
                if select.select([self._fd], [], [], 0.05)[0]:
                    self._take()
        finally:
            # This aborts the connection, and so fails all that waits.
            with self._lock:
                self._held.clear()
                os.close(self._fd)

    def _take(self):
        try:
            request = os.read(self._fd, 1 << 16)
        except BlockingIOError:
            return
        _, opcode, unique, node = HEADER.unpack_from(request)
        body = request[HEADER.size :]
        with self._lock:
            if opcode == INTERRUPT:
                (target,) = struct.unpack("<Q", body)
                if self._interruptible and self._held.pop(target, None):
                    self._send(target, error=errno.EINTR)
            elif self._hanging and opcode in (READ, LOOKUP) and node != ROOT_NODE:
                self._held[unique] = (opcode, unique, node, body)
            elif opcode not in (FORGET, BATCH_FORGET):
                self._reply(opcode, unique, node, body)

    def _reply(self, opcode, unique, node, body):
        if opcode == INIT:
            # Room for many requests in the background, which is where a mapping's reads are.
            limits = struct.pack("<HHI40x", 1000, 1000, 4096)
            self._send(unique, struct.pack("<4I", 7, 31, 0, PARALLEL_DIROPS) + limits)
        elif opcode == LOOKUP and node == ROOT_NODE:
            name = body.rstrip(b"\0").decode()
            if name not in self._names[ROOT_NODE + 1 :]:
                self._names.append(name)
            node = self._names.index(name, ROOT_NODE + 1)
            entry = struct.pack("<4Q8x", node, 0, CACHE_SECONDS, CACHE_SECONDS)
            self._send(unique, entry + self._attributes(node))
        elif opcode == GETATTR:
            self._send(unique, struct.pack("<Q8x", CACHE_SECONDS) + self._attributes(node))
        elif opcode == OPEN:
            self._send(unique, struct.pack("<QI4x", 0, DIRECT_IO))
        elif opcode == READ:
            offset, size = struct.unpack_from("<8xQI", body)
            self._send(unique, self._text[offset : offset + size])
        else:
            self._send(unique, error=errno.ENOENT if opcode == LOOKUP else errno.ENOSYS)

    def _attributes(self, node):
        is_dir = self._names[node].startswith("dir")
        mode = stat.S_IFDIR | 0o755 if is_dir else stat.S_IFREG | 0o644
        return struct.pack("<QQ44xII20x", node, len(self._text), mode, 1)

    def _send(self, unique, body=b"", error=0):
        os.write(self._fd, struct.pack("<IiQ", 16 + len(body), -error, unique) + body)
