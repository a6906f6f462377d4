"""`picket selftest` passes where enforcement works, fails where it does not, and leaves nothing."""

import json
import os
import signal
import xml.etree.ElementTree as xml

import pytest
from support import assert_inert, assert_one_sentence

from lab.cgroup import Cgroup
from lab.process import NOBODY
from lab.waiting import PATIENCE, wait_until


def selftest(lab, *argv, **options):
    return lab.start("picket", "selftest", *argv, **options).finish(PATIENCE * 5)


def cases_of(process):
    return {case["name"]: case for case in json.loads(process.out)["cases"]}


def leftovers(lab):
    return list(lab.cgroup.path.glob("outside/picket-*"))


@pytest.mark.slow
def test_every_case_passes_with_nothing_but_the_binary(lab):
    process = selftest(lab, "--json", env={"PATH": "/run/lab/bin"})
    findings, cases = json.loads(process.out), cases_of(process)
    expected = dict.fromkeys(cases, "passed")
    for name, case in cases.items():
        if "LSM" in case["prerequisites"] and findings["versions"]["tier"] != "lsm":
            expected[name] = "not tested"
    reasons = [case["reason"] for case in cases.values()]
    assert {name: case["result"] for name, case in cases.items()} == expected, reasons
    assert process.returncode == 0 and findings["ok"] and findings["cleanup_confirmed"], process
    assert findings["versions"]["kernel"] == os.uname().release
    assert list(cases) == [line.split()[0] for line in selftest(lab, "--list").lines]
    assert not leftovers(lab)

    burst = cases["connection-burst"]
    assert burst["hypothesis"] and burst["uncertain"] and burst["cleanup_confirmed"]
    assert burst["offence"]["record"]["rule"] == "denied-connection-burst"
    assert burst["offence"]["observation"].endswith("got 0 connections")
    assert cases["tcp"]["twin"]["observation"].endswith("got 1 connection")


def test_it_fails_if_nothing_is_denied(lab):
    process = selftest(lab, "--json", "--policy", lab.policy({"mode": "observe"}), "tcp", "lookup")
    assert process.returncode == 1
    for case in cases_of(process).values():
        assert case["result"] == "failed" and " got 1 " in case["offence"]["observation"]


@pytest.mark.parametrize(
    "change, side",
    [({"action": "alert"}, "offence"), ({"count": 21}, "offence"), ({"count": 19}, "twin")],
    ids=["no-kill", "too-lax", "too-harsh"],
)
@pytest.mark.slow
def test_it_fails_if_the_wrong_one_lives(lab, change, side):
    policy = lab.policy({"rules": [{"id": "denied-connection-burst", **change}]})
    process = selftest(lab, "--json", "--policy", policy, "connection-burst", "udp")
    cases = cases_of(process)
    assert (process.returncode, cases["udp"]["result"]) == (1, "passed")
    assert cases["connection-burst"]["result"] == "failed"
    assert cases["connection-burst"]["reason"].startswith(f"the {side}: ")
    assert not leftovers(lab)


def test_junit_tells_a_failure_from_a_pass(lab):
    policy = lab.dir / "<&\x1b.json"
    policy.write_text('{"version": 1, "rules": [{"id": "metadata-access", "enabled": false}]}')
    process = selftest(lab, "--junit", "--policy", policy, "tcp", "metadata")
    suite = xml.fromstring(process.out).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["2", "1", "0"]
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == ["metadata"]
    assert "hypothesis" in suite.find("testcase/system-out").text


def test_the_text_has_every_field(lab):
    process = selftest(lab, "tcp").succeed()
    labels = {line.split()[0] for line in process.lines if line}
    assert labels >= {"hypothesis", "prerequisites", "fixture", "kernel", "expected", "actual"}
    assert labels >= {"record", "observation", "twin", "uncertain", "clean-up"}
    assert process.lines[-1] == "1 passed, 0 failed, 0 not tested; clean-up confirmed"
    assert_inert(process.out)


def test_what_cannot_run_is_not_tested_and_never_passed(lab):
    process = selftest(lab, "--junit", uid=NOBODY)
    assert_one_sentence(process, 1, "root")
    cases = xml.fromstring(process.out).findall("testsuite/testcase")
    assert cases and all("root" in case.find("skipped").get("message") for case in cases)


def test_a_running_daemon_sees_none_of_it(lab):
    daemon = lab.daemon()
    bystander = daemon.sandbox().start("sleep", PATIENCE * 5)
    selftest(lab, "daemon").succeed()
    assert bystander.alive and not daemon.verdicts()
    assert list(daemon.ps()) == ["job"]


def test_it_cleans_up_when_it_is_interrupted(lab):
    process = lab.start("picket", "selftest", "--json", "cpu")
    (sandbox,) = wait_until(
        lambda: list(lab.cgroup.path.glob("outside/picket-selftest-*/cpu-offence")), "a sandbox"
    )
    wait_until(Cgroup(sandbox).populated, "its process")
    process.send_signal(signal.SIGINT)
    assert process.finish().returncode == 1
    assert cases_of(process)["cpu"]["result"] == "not tested"
    assert json.loads(process.out)["cleanup_confirmed"] and not leftovers(lab)
    assert not lab.cgroup.populated()


def test_misuse_is_named(lab):
    assert "'nonesuch'" in selftest(lab, "nonesuch").err
    assert selftest(lab, "--json", "--junit").returncode == 2
    assert lab.execute("picket", "selftest-act", "tcp", "offence").returncode == 2
