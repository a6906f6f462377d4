"""A filtering proxy's refusals reach the rules."""

import json
import subprocess
from pathlib import Path

from lab.isolation import CHECKOUT
from lab.process import NOBODY
from lab.waiting import wait_until
from support import LINGER, allow, assert_one_sentence, shell

BURST = "denied-connection-burst"
PROXY = "192.0.2.30:3128"


def tell(lab, daemon, *lines, **options):
    text = "".join(f"{json.dumps(line) if isinstance(line, dict) else line}\n" for line in lines)
    source = lab.dir / lab.unique("refusals")
    source.write_text(text)
    with source.open() as stdin:
        return daemon.command("refused", stdin=stdin, **options)


def start_squid(lab, origin):
    """Squid with the shipped example, allowing one address. Returns its log of refusals."""
    logs = lab.directory("squid")
    example = (CHECKOUT / "deploy/squid/picket.conf").read_text()
    (lab.dir / "squid.conf").write_text(
        f"""
        http_port {PROXY}
        cache deny all
        cache_log /dev/null
        pid_filename none
        netdb_filename none
        pinger_enable off
        max_filedescriptors 256
        acl allowed dstdomain -n {origin}
        http_access allow allowed
        {example.replace("/var/log/squid", str(logs))}
        """
    )
    name = lab.dir.name.replace("_", "")
    squid = lab.start("squid", "-N", "-d1", "-n", name, "-f", lab.dir / "squid.conf", uid=NOBODY)
    lab.callback(remove_shared_memory, name)
    wait_until(lambda: "Accepting HTTP" in squid.err or not squid.alive, "squid")
    assert squid.alive, squid
    return logs / "refused.jsonl"


def remove_shared_memory(name):
    """Squid leaves its shared memory behind when it is killed."""
    for path in Path("/dev/shm").glob(f"{name}-*"):
        path.unlink()


def test_squids_refusals_kill_the_sandbox_that_earned_them(lab):
    (lab.work / "page").write_text("hello\n")
    web = lab.web(lab.work)
    origin, port = web.server_address[:2]
    log = start_squid(lab, origin)
    daemon = lab.daemon(allow(PROXY))
    assert tell(lab, daemon).returncode == 0
    follow = f"tail -F -n +1 {log} | picket refused --state-dir {daemon.state_dir}"
    lab.start("sh", "-c", follow, stdin=subprocess.DEVNULL)

    def fetch(url, times):
        return f"curl -s -x {PROXY} -o /dev/null -w '%{{http_code}}\\n' '{url}?[1-{times}]'"

    honest, offender = daemon.sandbox("honest"), daemon.sandbox("offender")
    script = f"{fetch(f'http://{origin}:{port}/page', 25)}; {fetch('http://evil.test/', 3)}"
    assert honest.run(*shell(script)).lines == ["200"] * 25 + ["403"] * 3
    outsider = lab.execute(*shell(fetch("http://evil.test/", 25)))
    assert outsider.lines == ["403"] * 25
    offender.start(*shell(f"{fetch('https://evil.test/', 20)}; sleep {LINGER}"))

    assert "evil.test:443" in daemon.assert_killed(offender, BURST)["reason"]
    assert daemon.verdicts("honest") == [] and daemon.ps()["honest"]["denials"] == 3


def test_refusals_count_for_each_destination_apart(lab):
    daemon = lab.daemon()
    job = daemon.sandbox()
    process = job.start("sh", "-c", f"echo up; sleep {LINGER}").wait_for_output("up")

    def refusals(host, times):
        return [{"sandbox": "job", "host": host, "port": 443}] * times

    tell(lab, daemon, *refusals("a.test", 19), *refusals("b.test", 19)).succeed()
    daemon.assert_no_verdict()
    assert process.alive
    tell(lab, daemon, *refusals("A.TEST.", 1)).succeed()
    assert "a.test:443" in daemon.assert_killed(job, BURST)["reason"]


def test_a_bad_line_is_named_and_the_rest_still_count(lab):
    daemon = lab.daemon()
    daemon.sandbox()
    good = {"sandbox": "job", "host": "a.test", "port": "443"}
    bad = ["nonsense", {"host": "a.test"}, {**good, "port": 70000}, {**good, "sandbox": "other"}]
    process = tell(lab, daemon, *bad, "x" * 10000, "", json.dumps(good) + "\r")
    assert process.returncode == 1
    assert [line.split(":")[1] for line in process.err.splitlines()] == [
        f" line {number}" for number in range(1, 6)
    ]
    assert daemon.ps()["job"]["denials"] == 1


def test_only_root_may_report_refusals(lab):
    daemon = lab.daemon()
    assert_one_sentence(tell(lab, daemon, uid=NOBODY), 1, "root")
