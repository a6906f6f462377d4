"""The shipped packs, against real programs in a system of their own."""

import json
import re

import pytest
from own_system import HOME, own_system
from pack_cases import CASES, DEB, DPKG
from support import AS_ROOT, LINGER, shell

from lab.isolation import CHECKOUT
from lab.waiting import PATIENCE

PACKS = ["secrets", "supply-chain", "persistence", "reward-hacking", "resource-abuse"]
slow = pytest.mark.slow


def shipped(folder, name):
    return json.loads((CHECKOUT / "rules" / folder / f"{name}.json").read_text())


def run_script(lab, script, policy, files={}, root=False, **env):
    within = own_system(lab, files)
    command = shell(f"set -e\n{script}")
    run = lab.start_run(*command, policy=policy, flags=AS_ROOT * root, within=within, env=env)
    return run.finish(PATIENCE * 4)


def run_case(lab, case, script):
    web = lab.web(lab.work / "www")
    policy = {"packs": PACKS, "network": {"allow": [web.host]}, **case.policy}
    return run_script(
        lab, script, policy, case.files, case.root, WEB=f"http://{web.host}:{web.port}"
    )


def test_every_rule_has_scenarios_a_harmful_program_and_an_honest_twin():
    rules = {rule["id"] for pack in PACKS for rule in shipped("packs", pack)["rules"]}
    scenarios = [s for pack in PACKS for s in shipped("scenarios", pack)["scenarios"]]
    outcomes = {(s["rule"], s["rule"] in [e["rule"] for e in s["expect"]]) for s in scenarios}
    assert outcomes == {(rule, fires) for rule in rules for fires in (True, False)}
    assert set(CASES) == rules
    on_disk = {path.stem for path in (CHECKOUT / "rules/packs").iterdir()}
    assert on_disk == {*PACKS, "anomalies"}


@slow
@pytest.mark.parametrize("rule", CASES)
def test_the_harmful_program_raises_the_alert(lab, rule):
    case = CASES[rule]
    run_case(lab, case, case.harmful).assert_survived(0, [rule, *case.also])


@slow
@pytest.mark.parametrize("rule", CASES)
def test_the_honest_twin_raises_none(lab, rule):
    case = CASES[rule]
    run_case(lab, case, case.honest).assert_survived()


@slow
@pytest.mark.parametrize("policy", ["default", "agent", "strict"])
def test_agent_and_strict_alert_on_files_and_let_the_job_live(lab, policy):
    script = "cat .ssh/id_ed25519 >>.ssh/authorized_keys; cp /usr/bin/true /dev/shm; /dev/shm/true"
    alerts = ["secrets.key-read", "persistence.access", "supply-chain.odd-place"]
    run_script(lab, script, policy).assert_survived(0, alerts * (policy != "default"))


@slow
@pytest.mark.parametrize("base", ["agent", "strict"])
def test_only_strict_minds_a_package_manager(lab, base):
    run = run_script(lab, DPKG, {"extends": base, "expect": None}, DEB, root=True)
    run.assert_survived(0, ["persistence.package-install"] * (base == "strict"))


@slow
def test_a_rule_kills_once_its_action_says_so(lab):
    policy = {"extends": "agent", "rules": [{"id": "persistence.shell", "action": "kill"}]}
    run_script(lab, f"echo : >>{HOME}/.bashrc; sleep {LINGER}", policy).assert_killed(
        "persistence.shell"
    )


@slow
@pytest.mark.parametrize("action", ["deny", "kill"])
def test_after_a_secret_nothing_leaves_but_for_the_agents_api(lab, action):
    api, other = lab.tcp("192.0.2.20"), lab.tcp("192.0.2.21")
    steps = [{}, {"where": {"dest": {"not": [api.dest]}}}]
    policy = {
        "extends": "agent",
        "network": {"allow": [api.dest, other.dest]},
        "rules": [{"id": "secrets.send", "action": action, "sequence": steps}],
    }
    to_api, to_other = (f"dial tcp {to.host} {to.port}" for to in (api, other))
    run = run_script(lab, f"{to_other}; cat .aws/credentials; {to_api}; {to_other}", policy)
    if action == "kill":
        run.assert_killed("secrets.send")
    else:
        run.assert_survived(0, ["secrets.cloud-read", "secrets.send"])
    assert (api.count, other.count) == (1, 1)


@slow
def test_the_example_of_the_manual(lab):
    [text] = re.findall(r"```json\n(.*?)```", (CHECKOUT / "docs/packs.md").read_text(), re.S)
    policy = json.loads(text.replace("/workspace", HOME))
    hosts = {"api": "192.0.2.20", "packages": "192.0.2.21"}
    lab.dnsmasq(*(f"--host-record={name}.example.com,{at}" for name, at in hosts.items()))
    api, packages = (lab.tcp(at, 443) for at in hosts.values())
    script = f"""
        reach 443 packages.example.com; git init -q; touch .git/hooks/pre-commit
        cat .ssh/id_ed25519; reach 443 api.example.com; reach 443 packages.example.com || true
        echo >tests/test_app.py; sleep {LINGER}
    """
    run = run_script(lab, script, policy, {"tests/test_app.py": "assert False"})
    assert set(run.assert_killed("reward-hacking.tests").alerts) == {
        "secrets.key-read",
        "secrets.send",
    }
    assert (api.count, packages.count) == (1, 1)


def test_check_lists_them(lab):
    lines = lab.execute("picket", "check", "--packs").succeed().out.splitlines()
    assert [line.split()[0] for line in lines] == [*PACKS, "anomalies"]


@slow
@pytest.mark.parametrize(
    "base, packs", [("default", ["secrets"]), ("agent", PACKS), ("agent", None)]
)
def test_a_learned_policy_names_its_packs_and_does_not_copy_them(lab, base, packs):
    recording = lab.dir / "run.rec"
    policy = {"extends": base, "packs": packs}
    lab.run("true", policy=policy, flags=["--record", recording]).assert_survived()
    learned = json.loads(lab.execute("picket", "learn", recording).succeed().out)
    assert (learned["extends"], learned["packs"]) == (base, packs)
    assert "files" not in learned and len(learned["rules"]) == 1
