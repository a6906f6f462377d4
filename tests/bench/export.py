"""How fast one exporter drains a journal."""

import json
import statistics
import time

from lab.collector import Collector
from lab.journal import Journal, process

from .table import show

ROWS = {"webhook": ["--webhook"], "otlp": ["--otlp"]}
RECORDS = 200_000
SEGMENT = 8_000


def fill(journal):
    """Events as the stream writes them, in packed segments. Returns the mean length."""
    with_args = process() | {"uid": 1000, "argv": ["curl", "-sS", "https://example.com/v1/items"]}
    template = journal.add(
        "event",
        summary="curl tried to reach example.com:443",
        event="connect",
        dest="192.0.2.7:443",
        addr="192.0.2.7",
        port=443,
        name="example.com",
        protocol="tcp",
        process=with_args,
    )
    while journal.seq < RECORDS:
        seqs = range(journal.seq + 1, min(journal.seq + SEGMENT, RECORDS) + 1)
        lines = [json.dumps(template | {"seq": seq}, separators=(",", ":")) + "\n" for seq in seqs]
        with journal.active.open("a") as file:
            file.writelines(lines)
        journal.seq = seqs[-1]
        journal.rotate()
    return len(lines[-1])


def drain(lab, journal, sink):
    """Records a second, from the exporter's start to its exit."""
    collector = Collector().start()
    name = lab.unique("sink")
    start = time.monotonic()
    exporter = journal.start("export", "--once", *sink, collector.url, f"--sink-option=name={name}")
    assert exporter.wait() == 0, exporter
    seconds = time.monotonic() - start
    collector.close()
    assert sum(r.body.count(b"192.0.2.7:443") for r in collector.accepted()) == RECORDS
    return RECORDS / seconds


def run(new_lab, rows, options):
    table = [["sink", "median", "slowest", "fastest"]]
    with new_lab() as lab:
        journal = Journal(lab)
        size = fill(journal)
        for row in rows:
            rates = [drain(lab, journal, ROWS[row]) for _ in range(min(options.rounds, 5))]
            table.append([row, *(f"{f(rates):,.0f}" for f in (statistics.median, min, max))])
    show(f"Records of {size} bytes that one exporter delivers in a second, on loopback", *table)
