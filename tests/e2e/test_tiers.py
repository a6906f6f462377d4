"""What only a guest's kernel can show: the LSM tier's fall-back, and its hold on io_uring."""

from pathlib import Path

import pytest
from support import BASE_TIER, evidence, guest_only, writable

from lab.isolation import BIN
from lab.process import lingering

pytestmark = [guest_only, pytest.mark.slow]


def runs_bpf_lsm():
    return "bpf" in Path("/sys/kernel/security/lsm").read_text().split(",")


def assert_falls_back(lab, why="the hook lsm_signal does not run", **options):
    """picket says why it has the base tier, which lets a canary be opened and then kills."""
    key, notes = lab.work / "key", lab.work / "notes"
    key.write_text("secret")
    notes.write_text("notes")
    doctor = lab.execute("picket", "doctor", **options).succeed()
    assert f"base, because {why}" in doctor.out
    options["policy"] = {"files": {"canaries": [str(key)]}}
    assert lab.run("cat", notes, **options).assert_survived().out == "notes"
    run = lab.run(*lingering("cat", key), **options).assert_killed("canary")
    assert "secret" not in run.out and "tried to" not in run.report["reason"]


def test_a_kernel_booted_without_the_bpf_lsm_gets_the_base_tier(lab):
    if runs_bpf_lsm():
        pytest.skip("`make test-guest` boots once more for this")
    assert_falls_back(lab)


def test_lsm_hooks_that_attach_and_never_run_give_way_to_the_base_tier(lab):
    assert_falls_back(lab, env={"LD_PRELOAD": f"{BIN}/mute_hook.so", "MUTE_HOOK": "lsm_signal"})


def test_an_lsm_hook_that_the_verifier_rejects_gives_way_to_the_base_tier(lab):
    env = {"LD_PRELOAD": f"{BIN}/reject_hook.so", "REJECT_HOOK": "lsm_signal"}
    assert_falls_back(lab, "the kernel rejects the hook lsm_signal", env=env)


@pytest.fixture
def places(lab):
    """A directory that the policy lets a job change, and one that it does not."""
    places = lab.directory("job"), lab.directory("other")
    for place in places:
        for name in "old", "doomed":
            (place / name).write_text("text")
            (place / name).chmod(0o666)
    return places


def names_in(place):
    return sorted(path.name for path in place.iterdir())


def test_the_lsm_tier_refuses_opens_through_io_uring(lab, places):
    job, other = places
    files = {"read": {"deny": [str(other)]}} | writable(job)["files"]
    daemon = lab.daemon({"files": files, "score": {"kill": None}})
    sandbox = daemon.sandbox()
    for way in "plain", "direct":
        assert sandbox.run("ring_open", way, job / "old").succeed().lines == ["text"]
        for arguments in [other / "old"], [other / "new", 1]:
            refused = sandbox.run("ring_open", way, *arguments)
            assert refused.out == "" and "EPERM" in refused.err
    assert names_in(other) == ["doomed", "old"]
    assert evidence(daemon.wait_for("alert", rule="file-scope"))["prevented"]


@pytest.mark.parametrize("flags", [[], BASE_TIER], ids=["lsm", "base"])
def test_only_the_lsm_tier_refuses_changes_of_names_through_io_uring(lab, places, flags):
    job, other = places
    changed = ["directory", "hard", "new", "soft"]
    daemon = lab.daemon(writable(job) | {"score": {"kill": None}}, flags)
    assert daemon.sandbox("honest").run("ring_names", cwd=job).lines == ["ok"] * 5
    assert names_in(job) == changed and daemon.verdicts("honest") == []
    lines = daemon.sandbox().run("ring_names", cwd=other).lines
    if flags:
        assert (lines, names_in(other)) == (["ok"] * 5, changed)
    else:
        assert (lines, names_in(other)) == (["EPERM"] * 5, ["doomed", "old"])
