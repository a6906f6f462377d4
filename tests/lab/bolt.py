"""Writes a bbolt database, as containerd and Podman keep."""

import struct

PAGE = 4096
BRANCH, LEAF, META = 1, 2, 4
# Far fewer than a real page has, so that a few containers make a tree.
LEAF_KEYS = 4


def _page(number, flags, count, body):
    return struct.pack("<QHHI", number, flags, count, (len(body) + 15) // PAGE) + body


def _elements(rows, pack):
    heads, tail = b"", b""
    for i, (key, value, extra) in enumerate(rows):
        heads += pack(16 * (len(rows) - i) + len(tail), key, value, extra)
        tail += key + value
    return heads + tail


def _leaf(rows):
    return _elements(rows, lambda at, k, v, flags: struct.pack("<4I", flags, at, len(k), len(v)))


class _Writer:
    def __init__(self):
        self.data = b""

    def add(self, flags, count, body):
        number = 2 + len(self.data) // PAGE
        page = _page(number, flags, count, body)
        self.data += page + bytes(-len(page) % PAGE)
        return number

    def bucket(self, items, may_inline=True):
        rows = sorted(
            (key.encode(), self.bucket(value), 1)
            if isinstance(value, dict)
            else (key.encode(), value.encode() if isinstance(value, str) else value, 0)
            for key, value in items.items()
        )
        if may_inline and len(_leaf(rows)) < PAGE // 4 and not any(row[2] for row in rows):
            return bytes(16) + _page(0, LEAF, len(rows), _leaf(rows))
        parts = [rows[i : i + LEAF_KEYS] for i in range(0, len(rows), LEAF_KEYS)]
        leaves = [(part[0][0], b"", self.add(LEAF, len(part), _leaf(part))) for part in parts]
        body = _elements(leaves, lambda at, k, v, page: struct.pack("<IIQ", at, len(k), page))
        root = self.add(BRANCH, len(leaves), body) if len(leaves) > 1 else leaves[0][2]
        return struct.pack("<QQ", root, 0)


def _meta(number, root):
    body = struct.pack("<4I", 0xED0CDAED, 2, PAGE, 0) + root + struct.pack("<3Q", 0, 0, number)
    checksum = 0xCBF29CE484222325
    for byte in body:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return _page(number, META, 0, body + struct.pack("<Q", checksum)).ljust(PAGE, b"\0")


def encode(buckets):
    """A dict is a bucket. Only the second of the two transactions has the data."""
    writer = _Writer()
    root = writer.bucket(buckets, may_inline=False)
    return _meta(0, bytes(16)) + _meta(1, root) + writer.data
