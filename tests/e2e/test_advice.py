"""Every denial is explained, and its advice works: follow it, run again, and the act passes."""

import random
import re
import shutil

import pytest
from support import BASE_TIER, LINGER, allow, open_to_all, shell

STEP = re.compile(r'(add|remove) "([^"]+)" (?:to|from) ([\w.]+\w)')
FILE_ACTS = [
    "echo >$D/plain",
    "echo >>$D/old",
    "cat $D/old",
    ": <>$D/old",
    "ls $D",
    "rm $(mktemp -p $D)",
    "echo >$(mktemp -d -p $D)/inside",
    "echo >$D/log.$$",
    "mkdir -p $D/a/b; echo >$D/a/b/c",
    "mkdir -p $D/.tool/x; echo >$D/.tool/x/$$",
    "mkdir $D/old.lock; echo >$D/old.tmp$$; mv $D/old.tmp$$ $D/old; rmdir $D/old.lock",
    "sed -i s/a/b/ $D/old",
    "mv $D $D-moved; mv $D-moved $D",
    'echo >"$D/odd \\" * $(printf \'\\033\')"',
]


def follow(policy, advice):
    steps = STEP.findall(advice)
    assert steps, advice
    for verb, value, key in steps:
        *parents, last = key.split(".")
        place = policy
        for parent in parents:
            place = place.setdefault(parent, {})
        kept = [entry for entry in place.get(last, []) if entry != value]
        place[last] = kept + [value] * (verb == "add")


def assert_advice_works(run, policy):
    """`run` takes a policy. An act that a denial cut short may meet another in the next run."""
    advised = []
    while advice := [item["reason"] for item in run(policy).finish().report["denied"]]:
        assert len(advised) < 3 and not set(advice) & {a for turn in advised for a in turn}, policy
        advised.append(advice)
        for reason in advice:
            follow(policy, reason)
    return advised


def random_files(rng, top):
    paths = [top / name for name in ("", "in", "in/most", "in/most/old", "side")]
    lists = {}
    for access in rng.sample(["read", "write"], rng.randint(1, 2)):
        lists[access] = {"deny": [str(path) for path in rng.sample(paths, rng.randint(0, 2))]}
        if rng.random() < 0.6:
            lists[access]["allow"] = [str(rng.choice(paths))]
    if "allow" in lists.get("read", {}):
        lists["read"]["allow"] += ["/usr", "/etc", "/proc", "/sys"]
    return {"files": lists, "score": {"kill": None}}


@pytest.mark.parametrize("seed", range(2 * len(FILE_ACTS)))
def test_advice_on_files_works(lab, seed):
    top = lab.dir / "top"

    def run(policy):
        shutil.rmtree(top, ignore_errors=True)
        (top / "in/most").mkdir(parents=True)
        (top / "in/most/old").write_text("a")
        env = {"D": str(open_to_all(top) / "in/most")}
        act = shell(FILE_ACTS[seed % len(FILE_ACTS)])
        return lab.run(*act, policy=policy, env=env, flags=BASE_TIER)

    rng = random.Random(seed)
    # Until a policy denies the act. The base tier lets it go on, so one turn must be enough.
    while not (advised := assert_advice_works(run, random_files(rng, top))):
        pass
    assert len(advised) == 1, advised


@pytest.mark.parametrize("seed", range(12))
def test_advice_on_the_network_works(lab, seed):
    lab.dnsmasq("--address=/good.test/192.0.2.10")
    site, rng = lab.tcp("0.0.0.0"), random.Random(seed)
    entries = ["a.good.test", "*.good.test", "*.good.test:1", "192.0.2.0/28", f"*:{site.port}"]

    def some(most):
        return rng.sample(entries, rng.randint(0, most))

    tools = {name: {"entry": ["sh"], "network": some(1)} for name in "ab"[: rng.randint(0, 2)]}
    policy = allow(*some(1), deny=some(2)) | {"tools": tools}
    act = [f"reach {site.port} a.good.test", f"dial tcp 192.0.2.10 {site.port}"][seed % 2]
    assert_advice_works(lambda policy: lab.run(*shell(act), policy=policy), policy)
    assert site.count == 1


@pytest.mark.parametrize("scope", ["exec", "tool", "both"])
@pytest.mark.parametrize(
    "act",
    [
        "awk 'BEGIN {}'",
        "cp /bin/true test; ./test",
        "cp /bin/true job$$000; ./job$$000",
        "echo '#!/usr/bin/perl' >script; chmod +x script; ./script",
    ],
)
def test_advice_on_programs_works(lab, scope, act):
    listed = ["sh", "cp", "chmod"]
    policy = {"exec": {"allow": list(listed)}} if scope != "tool" else {}
    if scope != "exec":
        policy["tools"] = {"t": {"entry": ["sh"], "exec": list(listed)}}
    assert assert_advice_works(lambda policy: lab.run(*shell(act), policy=policy), policy)


def test_advice_names_no_pid(lab):
    outsider = lab.start("sleep", LINGER)
    policy = {"files": {"read": {"allow": ["/usr", "/etc"]}}}
    [item] = lab.run("cat", f"/proc/{outsider.pid}/stat", policy=policy).finish().report["denied"]
    assert item["reason"].endswith('add "/proc" to files.read.allow')


def test_run_prints_denials_unless_it_is_told_to_be_quiet(lab):
    command = ["dial", "tcp", "192.0.2.10", 443, 2]
    assert lab.run(*command).assert_survived().err == (
        "picket: denied: connect 192.0.2.10:443 by dial, 2 times: the destination is not allowed: "
        'add "192.0.2.10:443" to network.allow\n'
    )
    assert lab.run(*command, flags=["--quiet"]).assert_survived().err == ""


def test_a_kill_comes_with_its_remedy(lab):
    run = lab.run("true", policy={"exec": {"allow": ["sh"]}}).assert_killed("exec-scope")
    assert run.report["remedy"] == 'add "true" to exec.allow' and run.report["remedy"] in run.err
