"""The events of a recording, as the hooks sent them: see userspace/recording/format.h."""

import gzip
import io
import json
import re

from .isolation import CHECKOUT

HEADER = (CHECKOUT / "bpf/events.h").read_text()
KINDS = [name.lower() for name in re.findall(r"^\tPK_EVENT_(\w+),", HEADER, re.M)]
OPERATIONS = [name.lower() for name in re.findall(r"^\tPK_OP_(\w+),", HEADER, re.M)]
FLAGS = {n.lower(): int(bit) for n, bit in re.findall(r"PK_F_(\w+) = 1U? << (\d+)", HEADER)}


def number(stream):
    byte = stream.read(1)[0]
    return byte & 127 | (number(stream) << 7 if byte & 128 else 0)


def value(stream, storage):
    if storage == "number":
        return number(stream)
    size = number(stream)
    return stream.read(size)[:-1].decode() if size else None


def recorded_acts(path, kind):
    """Those of a kind that has only numbers and texts. A flag that is clear is left out."""
    data = gzip.decompress(path.read_bytes())
    stream = io.BytesIO(data)
    _, header, _ = (stream.readline() for _ in range(3))
    layout = json.loads(header)["events"][KINDS.index(kind)]
    while stream.tell() < len(data):
        tag, frame = number(stream), io.BytesIO(stream.read(number(stream)))
        if tag == KINDS.index(kind):
            _, flags, _, _, _ = (number(frame) for _ in range(5))
            event = {name: value(frame, storage) for name, storage in layout.items()}
            event["operation"] = OPERATIONS[event.get("operation", 0)]
            yield event | {name: True for name, bit in FLAGS.items() if flags >> bit & 1}
