"""What a daemon with no sandboxes holds, to compare before and after."""

import time

from lab.footprint import Footprint

# The other maps are arrays, or caches that forget their oldest entry: all are of a fixed size.
COUNTABLE = ("hash", "lpm_trie")
# Beside these, nothing may be more than it was. A page stays resident for as long as one block in
# it is in use, and the kernel keeps some freed entries of maps ready.
SLACK = {"heap in use, KiB": 64, "private memory, KiB": 2048, "map memory, KiB": 512}
PATIENCE_SECONDS = 20


def count(daemon):
    footprint = Footprint(daemon)
    status = daemon.status()
    held = {
        "sandboxes": status["sandboxes"],
        "heap in use, KiB": status["heap_bytes"] >> 10,
        "private memory, KiB": footprint.memory("RssAnon") >> 10,
        "map memory, KiB": footprint.map_memory() >> 10,
        "descriptors": footprint.descriptors(),
        "pins": footprint.pins(),
    }
    for name, about in sorted(footprint.maps().items()):
        if about["type"] in COUNTABLE:
            held[f"entries in {name}"] = len(footprint.entries(name))
    return held


def excess(before, after):
    return [key for key in after if after[key] > before[key] + SLACK.get(key, 0)]


def at_rest(daemon):
    """The daemon gives an ended sandbox's entries back within a few seconds."""
    time.sleep(PATIENCE_SECONDS / 4)
    return count(daemon)


def once_returned(daemon, before):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while excess(before, after := at_rest(daemon)) and time.monotonic() < deadline:
        pass
    return after
