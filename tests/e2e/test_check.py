"""`picket check`, `picket test` and the schema, as a user with no privilege meets them."""

import itertools
import json
import re
from pathlib import Path

import jsonschema
import pytest
from support import allow, assert_inert, assert_one_sentence, limits, rule

from lab.process import NOBODY
from lab.release import release

TOP = Path(__file__).parents[2]
EXAMPLES = [
    json.loads(block)
    for page in ("policy.md", "guide.md")
    for block in re.findall(r"```json\n(.*?)```", (TOP / "docs" / page).read_text(), re.S)
]
POLICIES = [example for example in EXAMPLES if "scenarios" not in example]


def picket(lab, *argv):
    return lab.execute("picket", *argv, uid=NOBODY)


@pytest.fixture
def schema(lab):
    document = json.loads(picket(lab, "check", "--schema").succeed().out)
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)


def test_the_shipped_policies_and_the_manuals_pass_both_checks(lab, schema):
    shipped = [json.loads(path.read_text()) for path in TOP.glob("rules/*.json")]
    assert shipped and POLICIES
    for policy in shipped + POLICIES:
        schema.validate(policy)
    for source in [path.stem for path in TOP.glob("rules/*.json")] + POLICIES:
        merged = picket(lab, "check", "--strict", "--print", lab.policy(source)).succeed()
        schema.validate(json.loads(merged.out))


@pytest.mark.parametrize(
    "policy",
    [
        {"version": 2},
        {"limit": {}},
        limits(cpu=10),
        limits(processes=-1),
        allow(443),
        {"exec": {"allow": ["a*b"]}},
        rule("exce", {}),
        rule("exec", {"progam": "x"}),
        rule("exec", {"uid": {"over": 1}}),
        rule("exec", {}, count=10001),
        rule("exec", {}, scope="process"),
        {"phases": {"a": limits(cpu=10)}},
        {"phases": {"a": {"extends": "strict"}}},
        {"phases": {"a b": {}}},
    ],
)
def test_both_refuse_a_broken_policy(lab, schema, policy):
    assert not schema.is_valid({"version": 1, **policy})
    path = lab.policy(policy)
    assert_one_sentence(picket(lab, "check", path), 1, f"{path}:")


def test_each_policy_is_checked_and_a_warning_fails_only_when_strict(lab):
    broad, broken = lab.policy(allow("*.com")), lab.policy({"\033[2J": 1})
    assert "public suffix" in picket(lab, "check", broad).succeed().err
    assert picket(lab, "check", "--strict", broad).returncode == 1
    both = picket(lab, "check", broken, "default")
    assert (both.returncode, both.out) == (1, "default: valid\n")
    assert_inert(both.err)


def test_each_phase_is_checked_and_a_warning_is_given_once(lab):
    phases = {"setup": allow("*.org"), "agent": {}, "grade": limits(processes=9)}
    path = lab.policy({**allow("*.com"), "phases": phases})
    whole = picket(lab, "check", path).succeed()
    inherited, own = whole.err.splitlines()
    assert '"*.com"' in inherited and "phase" not in inherited.split(": ", 2)[2]
    assert '"*.org"' in own and own.endswith('(in phase "setup")')
    assert whole.out.endswith("valid, with 2 warnings\n")

    one = picket(lab, "check", "--phase", "setup", "--print", path).succeed()
    assert one.err.splitlines() == [own]
    assert json.loads(one.out)["network"]["allow"] == ["*.org"]
    assert_one_sentence(picket(lab, "check", "--phase", "x", path), 1, "setup, agent, grade")


def test_a_policy_that_could_not_be_written_is_a_failure(lab):
    full = lab.start("sh", "-c", "picket check --print default >/dev/full", uid=NOBODY)
    assert_one_sentence(full, 1, "cannot write")


def test_the_shipped_scenarios_pass(lab):
    assert re.fullmatch(r"\d\d+ passed, 0 failed\n", picket(lab, "test").succeed().out)


def test_the_guides_scenarios_cover_its_rule_and_fail_without_it(lab):
    [scenarios] = [example for example in EXAMPLES if "scenarios" in example]
    [policy] = [p for p in POLICIES if "force-push" in json.dumps(p)]
    (lab.dir / scenarios["policy"]).write_text(json.dumps(policy))
    path = lab.policy(scenarios)
    assert picket(lab, "test", "--coverage", path).succeed().out == "2 passed, 0 failed\n"

    half = lab.policy({**scenarios, "scenarios": scenarios["scenarios"][:1]})
    uncovered = picket(lab, "test", "--coverage", half)
    assert uncovered.returncode == 1 and "has no near miss" in uncovered.out

    policy["rules"][0]["action"] = "alert"
    failed = picket(lab, "test", "--policy", lab.policy(policy), path)
    assert failed.returncode == 1 and "1 passed, 1 failed" in failed.out


def test_a_rule_may_name_each_syscall_of_linux_6_1(lab):
    """The kernel's own headers are the reference, for each of the three ABIs."""
    headers = sorted(Path("/usr/include/x86_64-linux-gnu/asm").glob("unistd_*.h"))
    calls = re.findall(r"__NR_(\w+) \D*(?:32\D+)?(\d+)", "".join(map(Path.read_text, headers)))
    names = sorted({name for name, number in calls if not 450 < int(number) < 512})
    assert len(headers) == 3 and {"socketcall", "newfstatat", "_llseek"} <= set(names)

    def check(names):
        named = {"id": "named", "on": "syscall", "where": {"syscall": names}, "action": "alert"}
        (lab.work / "p.json").write_text(json.dumps({"version": 1, "rules": [named]}))
        return picket(lab, "check", lab.work / "p.json")

    for start in range(0, len(names), 100):
        check(names[start : start + 100]).succeed()
    assert "unknown syscall" in check(["llseek"]).err


@pytest.mark.slow
def test_a_shipped_rule_can_be_put_on_any_event_that_the_release_took(lab):
    old = release()
    shipped = json.loads(lab.execute(old, "check", "--print", "default").succeed().out)["rules"]
    refused = []
    for id, on in itertools.product(
        [it["id"] for it in shipped], ["exec", "connect", ["file", "fork"]]
    ):
        policy = lab.policy({"rules": [{"id": id, "on": on}]})
        now, before = (lab.execute(it, "check", policy).returncode for it in ("picket", old))
        refused += [(id, on)] * bool(now and not before)
    assert len(shipped) > 20 and refused == []
