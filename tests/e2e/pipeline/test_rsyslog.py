import json

import pytest
from lab.collector import free_port
from lab.journal import HOSTILE, Journal
from lab.waiting import wait_until

FIELDS = "protocol-version syslogfacility-text syslogseverity-text app-name msgid msg"
CONFIG = """
module(load="imudp")
module(load="imtcp")
module(load="imuxsock" SysSock.Use="off")
input(type="imudp" address="127.0.0.1" port="{port}")
input(type="imtcp" address="127.0.0.1" port="{port}")
input(type="imuxsock" Socket="{dir}/log" UseSpecialParser="off" ParseHostname="on")
template(name="fields" type="string" string="{fields}\\n")
if $app-name == "picket" then action(type="omfile" file="{dir}/out" template="fields")
"""


@pytest.mark.parametrize("scheme", ["udp", "tcp", "unix"])
def test_rsyslog_gets_what_waited_for_it_and_parses_it(lab, scheme):
    journal, port, out = Journal(lab), free_port(), lab.dir / "out"
    records = [*journal.kills(29), journal.verdict(name=HOSTILE, program=HOSTILE)]
    url = f"unix://{lab.dir}/log" if scheme == "unix" else f"{scheme}://127.0.0.1:{port}"
    exporter = journal.start("export", "--syslog", url)
    wait_until(lambda: "cannot deliver" in exporter.err, "a failure")

    fields = " ".join(f"%{field}%" for field in FIELDS.split())
    (lab.dir / "rsyslog.conf").write_text(CONFIG.format(port=port, dir=lab.dir, fields=fields))
    lab.start("rsyslogd", "-n", "-iNONE", "-f", lab.dir / "rsyslog.conf")
    wait_until(lambda: out.exists() and '"seq":30' in out.read_text(), "the last record")

    lines = [line.split(" ", 5) for line in out.read_text().splitlines()]
    assert {tuple(line[:5]) for line in lines} == {("1", "daemon", "crit", "picket", "kill")}
    assert [json.loads(line[5]) for line in lines][-30:] == records


@pytest.mark.parametrize("scheme", ["udp", "unix"])
def test_rsyslog_as_it_comes_parses_the_older_header(lab, scheme):
    journal, port, out = Journal(lab), free_port(), lab.dir / "out"
    record = journal.verdict(name=HOSTILE)
    config = CONFIG.replace(' UseSpecialParser="off" ParseHostname="on"', "")
    fields = "%syslogseverity-text% %hostname% %msg%"
    (lab.dir / "rsyslog.conf").write_text(config.format(port=port, dir=lab.dir, fields=fields))
    lab.start("rsyslogd", "-n", "-iNONE", "-f", lab.dir / "rsyslog.conf")
    url = f"unix://{lab.dir}/log" if scheme == "unix" else f"udp://127.0.0.1:{port}"
    flags = ["--syslog", url, "--sink-option", "header=rfc3164"]
    journal.start("export", *flags, env={"PICKET_HOST_NAME": "node-7"})

    wait_until(lambda: out.exists() and out.read_text().endswith("\n"), "the record")
    severity, host, text = out.read_text().splitlines()[0].split(maxsplit=2)
    assert (severity, host == "node-7", json.loads(text)) == ("crit", scheme == "udp", record)
