"""The lab's /run is its own, so this journald has nothing to do with the host's."""

import json
from pathlib import Path

import pytest
from lab.journal import HOSTILE, Journal
from lab.waiting import wait_until

SOCKET = Path("/run/systemd/journal/dev-log")


@pytest.fixture
def entries(lab):
    """Starts journald, and gives the way to read what it has from syslog."""
    (lab.dir / "machine-id").write_text("1" * 32 + "\n")
    (lab.dir / "conf").write_text("[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
    (lab.dir / "dev").mkdir()
    (lab.dir / "dev/log").symlink_to(SOCKET)
    store = lab.directory("store")
    SOCKET.unlink(missing_ok=True)
    script = f"""
        mkdir -p /run/log/journal
        mount --bind {store} /run/log/journal
        mount -t tmpfs none /var/log
        mount --bind /dev/null /dev/kmsg
        mount --bind {lab.dir}/machine-id /etc/machine-id
        mount --bind {lab.dir}/conf /etc/systemd/journald.conf
        exec /lib/systemd/systemd-journald
    """
    lab.start("unshare", "--mount", "sh", "-ec", script)
    wait_until(SOCKET.exists, "journald's socket")

    def read():
        argv = ["journalctl", "-D", store / ("1" * 32), "--all", "-o", "json", "_TRANSPORT=syslog"]
        return [json.loads(line) for line in lab.execute(*argv).lines]

    wait_until(lambda: list(store.glob("*/system.journal")), "journald's file")
    return read


@pytest.mark.parametrize("by", ["name", "link"])
def test_journald_has_the_record_alone_for_its_message(lab, entries, by):
    journal = Journal(lab)
    records = [journal.verdict(name=HOSTILE, program=HOSTILE), journal.verdict("alert")]
    lab.dir.chmod(0o755)
    path = SOCKET if by == "name" else lab.dir / "dev/log"
    journal.run("export", "--once", "--syslog", f"unix://{path}").succeed()

    wait_until(lambda: len(entries()) == 2, "both records")
    assert [json.loads(entry["MESSAGE"]) for entry in entries()] == records
    fields = ("SYSLOG_IDENTIFIER", "SYSLOG_FACILITY", "PRIORITY")
    assert [[entry[field] for field in fields] for entry in entries()] == [
        ["picket", "3", "2"],
        ["picket", "3", "4"],
    ]


def test_journald_takes_a_header_of_rfc_5424_for_text(lab, entries):
    journal = Journal(lab)
    journal.verdict()
    flags = ["--once", "--syslog", f"unix://{SOCKET}", "--sink-option", "header=rfc5424"]
    journal.run("export", *flags).succeed()
    (entry,) = wait_until(entries, "the record")
    assert entry["MESSAGE"].startswith("1 2026-03-01T") and "SYSLOG_IDENTIFIER" not in entry
