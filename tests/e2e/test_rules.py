"""Rules that users write, judged on what the kernel really reports."""

import pytest
from support import LINGER, allow, burst, rule, shell

from lab.process import NOBODY, lingering

# An event, a test of it, a command that passes the test, and a near miss.
CASES = {
    "list": ("exec", {"program": ["scp", "uname"]}, "uname", "nproc"),
    "glob": ("exec", {"exe": "/usr/*/un?me"}, "uname", "nproc"),
    "argument": ("exec", {"arg": "--force"}, "env true --force", "env true --forced"),
    "argv": ("exec", {"argv": "true a b*"}, "env true a 'b c'", "env true b a"),
    "parent": (
        "exec",
        {"program": "uname", "parent": "xargs"},
        "xargs uname",
        "xargs timeout 9 uname",
    ),
    "ancestor": (
        "exec",
        {"program": "uname", "ancestor": "xargs"},
        "xargs timeout 9 uname",
        "timeout 9 uname",
    ),
    "orphan": (
        "exec",
        {"program": "uname", "ancestor": "xargs"},
        "xargs setsid -f sh -c 'sleep 0.2; uname' | cat",
        "setsid -f sh -c 'sleep 0.2; uname' | cat",
    ),
    "user": ("exec", {"program": "uname", "uid": NOBODY}, "uname", "nproc"),
    "fork": ("fork", {"program": "spawn"}, "spawn processes 1", "spawn threads 5"),
    "exit-code": ("exit", {"exit_code": 42}, "sh -c 'exit 42'", "sh -c 'exit 41'"),
    "exit-signal": ("exit", {"signal": "USR1"}, "sh -c 'kill -USR1 $$'", "sh -c 'kill -USR2 $$'"),
    "cidr": ("connect", {"addr": "192.0.2.0/28"}, "dial tcp 192.0.2.15 1", "dial tcp 192.0.2.16 1"),
    "ipv6": (
        "connect",
        {"addr": "2001:db8::2/127"},
        "dial udp 2001:db8::3 1",
        "dial udp 2001:db8::4 1",
    ),
    "bounds": (
        "connect",
        {"port": {"min": 20, "max": 23}},
        "dial tcp 192.0.2.7 23",
        "dial tcp 192.0.2.7 24",
    ),
    "protocol": (
        "connect",
        {"protocol": "udp"},
        "dial udp 192.0.2.7 1",
        "dial udp-connect-only 192.0.2.7 1",
    ),
    "negation-and-mapped-address": (
        "connect",
        {"addr": {"not": "192.0.2.7"}},
        "dial tcp ::ffff:192.0.2.8 1",
        "dial tcp ::ffff:192.0.2.7 1",
    ),
    "failed-connection": (
        "failure",
        {"error": "ECONNREFUSED"},
        "dial tcp 192.0.2.99 1",
        "dial tcp 192.0.2.7 1",
    ),
    "sample": ("sample", {"memory": {"above": "50MiB"}}, "hog memory 80 3", "hog memory 10 3"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rule_fires_on_its_event_and_not_on_a_near_miss(lab, case):
    on, where, hit, miss = CASES[case]
    daemon = lab.daemon({**rule(on, where, "alert"), **allow("192.0.2.99")})
    daemon.sandbox("miss").run(*shell(miss))
    daemon.sandbox("hit").run(*shell(hit))
    daemon.wait_for("alert", "hit", rule="mine")
    assert daemon.verdicts("miss") == []


def test_a_rule_that_counts_fires_at_its_count(lab):
    policy = rule("exec", {"program": "uname"}, count=3, within="1m")
    lab.run(*shell("uname; uname"), policy=policy).assert_survived()
    lab.run(*shell(f"uname; uname; uname; sleep {LINGER}"), policy=policy).assert_killed("mine")


def scoring(**score):
    return {
        "rules": [{"id": "mine", "on": "exec", "where": {"program": "uname"}, "score": 40}],
        "score": score,
    }


def test_scores_add_up_to_an_alert_and_then_to_a_kill(lab):
    policy = scoring(half_life="1h")
    lab.run(*shell("uname; uname"), policy=policy).assert_survived(alerts=["score"])
    lab.run(*shell(f"uname; uname; uname; sleep {LINGER}"), policy=policy).assert_killed("score")


def test_scores_decay(lab):
    script = "for i in 1 2 3 4 5 6; do uname; sleep 0.3; done"
    lab.run(*shell(script), policy=scoring(half_life="100ms", alert=90)).assert_survived()


def test_ps_shows_the_score(lab):
    daemon = lab.daemon(scoring(half_life="1h"))
    daemon.sandbox().start(*lingering("uname"))
    daemon.wait_for("alert", "job", rule="score")
    assert daemon.ps()["job"]["score"] == pytest.approx(40, abs=1)


def test_a_policy_inherits_from_the_one_that_it_extends(lab):
    first, second = lab.tcp(), lab.tcp()
    parent = lab.policy({**allow(first.dest), "limits": {"processes": 10}})
    child = {"extends": str(parent), **allow(second.dest), "limits": {"disk": "1GiB"}}
    script = f"""
        dial tcp 127.0.0.9 {first.port}
        dial tcp 127.0.0.9 {second.port}
        spawn processes 20 {LINGER}
    """
    run = lab.run(*shell(script), policy=child).assert_killed("fork-storm")
    assert run.lines[:2] == ["EPERM", "ok"]


def test_a_shipped_rule_can_be_changed_by_its_id(lab):
    policy = {"rules": [{"id": "denied-connection-burst", "action": "alert"}]}
    run = lab.run("dial", "tcp", "192.0.2.7", 443, 30, policy=policy)
    run.assert_survived(alerts=["denied-connection-burst"])


def test_the_shipped_rules_come_from_the_policy_alone(lab):
    listener = lab.tcp()
    run = lab.run(*burst(listener, "-w", 1), policy={"extends": None}).assert_survived()
    assert (run.lines, listener.count) == (["EPERM"] * 20, 0)


def test_observe_mode_kills_for_no_limit(lab):
    policy = {"mode": "observe", "limits": {"processes": 10, "disk": "1MiB"}}
    run = lab.run("sh", "-ec", "spawn processes 30; fill files 5", policy=policy)
    run.assert_survived(alerts=["fork-storm", "disk-growth"])
