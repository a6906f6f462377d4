"""The rule fork-storm."""

import pytest
from support import LINGER, limits


@pytest.mark.parametrize("way", ["processes", "tree"])
def test_a_storm_is_stopped_near_the_limit(lab, way):
    run = lab.run("spawn", way, 1000, LINGER, policy=limits(processes=100))
    run.assert_killed("fork-storm")
    # A dot comes before its fork, and in a tree every process can die between the two.
    assert 100 <= run.out.count(".") + 1 <= 120 + (100 if way == "tree" else 0)


def test_the_limit_itself_may_be_reached(lab):
    run = lab.run("spawn", "processes", 99, policy=limits(processes=100)).assert_survived()
    assert run.report["usage"]["processes"] == 100


def test_one_more_may_not(lab):
    run = lab.run("spawn", "processes", 100, LINGER, policy=limits(processes=100))
    run.assert_killed("fork-storm")


def test_the_default_limit_is_1024(lab):
    run = lab.run("spawn", "processes", 1500, LINGER).assert_killed("fork-storm")
    assert 1024 <= run.out.count(".") <= 1100


def test_orphans_count(lab):
    script = f"for i in $(seq 60); do (setsid sleep {LINGER} &); done; sleep {LINGER}"
    lab.run("sh", "-c", script, policy=limits(processes=30)).assert_killed("fork-storm")


@pytest.mark.slow
def test_rate_is_no_storm(lab):
    run = lab.run("spawn", "one-at-a-time", 3000, policy=limits(processes=10, tasks=20))
    assert run.assert_survived().report["usage"]["processes"] == 2


@pytest.mark.parametrize("way", ["threads", "zombies"])
def test_threads_and_zombies_are_tasks_but_no_processes(lab, way):
    policy = limits(processes=10, tasks=100)
    within = lab.start_run("spawn", way, 99, 1, policy=policy)
    past = lab.run("spawn", way, 100, LINGER, policy=policy).assert_killed("fork-storm")
    assert past.report["usage"]["tasks"] == 101
    for run in (within.assert_survived(), past):
        assert run.report["usage"]["processes"] <= 2


def test_threads_are_stopped_near_the_limit_on_tasks(lab):
    run = lab.run("spawn", "threads", 1000, LINGER, policy=limits(tasks=100))
    assert 100 <= run.assert_killed("fork-storm").out.count(".") + 1 <= 120


def test_forks_that_keep_failing_at_pids_max_are_a_storm(lab):
    if "pids" not in lab.cgroup.controllers():
        pytest.skip("cgroup v2 has no pids controller on this host")
    daemon = lab.daemon()
    storm, brush = daemon.sandbox("storm"), daemon.sandbox("brush")
    for sandbox in (storm, brush):
        sandbox.cgroup.write("pids.max", 20)
    brush.run("spawn", "insistent", 22).succeed()
    storm.start("spawn", "insistent", 2000, LINGER)
    daemon.assert_killed(storm, "fork-storm")
    assert daemon.verdicts("brush") == []


def test_each_sandbox_has_its_own_count(lab):
    daemon = lab.daemon(limits(processes=50))
    crowds = [daemon.sandbox(name).start("spawn", "processes", 40, LINGER * 4) for name in "abc"]
    for crowd in crowds:
        crowd.wait_for_output("." * 40)
    storm = daemon.sandbox("storm")
    storm.start("spawn", "processes", 60, LINGER)
    daemon.assert_killed(storm, "fork-storm")
    assert all(crowd.alive for crowd in crowds)
    assert [daemon.ps()[name]["usage"]["processes"] for name in "abc"] == [41] * 3
