"""The rules cpu-limit, wall-limit and memory-limit."""

from pathlib import Path

import pytest
from support import LINGER, MIB, limits


def test_cpu_time_has_a_limit(lab):
    run = lab.run("hog", "cpu", 20000, policy=limits(cpu="1s")).assert_killed("cpu-limit")
    assert 1 <= run.report["usage"]["cpu_seconds"] < 10


def test_the_cpu_time_of_children_that_ended_counts(lab):
    script = "for i in $(seq 100); do hog cpu 100; done"
    lab.run("sh", "-c", script, policy=limits(cpu="1s")).assert_killed("cpu-limit")


def test_waiting_uses_no_cpu_time(lab):
    usage = lab.run("hog", "cpu", 200, 2, policy=limits(cpu="1s")).assert_survived().report["usage"]
    assert 0.2 <= usage["cpu_seconds"] < 1 and usage["wall_seconds"] >= 2


def test_wall_time_has_a_limit(lab):
    run = lab.run("sleep", LINGER, policy=limits(wall="1s")).assert_killed("wall-limit")
    assert run.report["usage"]["wall_seconds"] >= 1
    lab.run("sleep", 0.2, policy=limits(wall="1m")).assert_survived()


@pytest.mark.smoke
def test_memory_has_a_limit(lab):
    run = lab.run("hog", "memory", 200, LINGER, policy=limits(memory="100MiB"))
    assert run.assert_killed("memory-limit").report["usage"]["memory_bytes"] >= 100 * MIB


def test_memory_adds_up_over_processes(lab):
    script = f"for i in 1 2 3 4; do hog memory 40 {LINGER} & done; wait"
    lab.run("sh", "-c", script, policy=limits(memory="100MiB")).assert_killed("memory-limit")


def test_memory_under_the_limit_is_fine_and_its_peak_is_reported(lab):
    run = lab.run("sh", "-c", "hog memory 60 2; sleep 1", policy=limits(memory="100MiB"))
    assert 60 * MIB <= run.assert_survived().report["usage"]["memory_bytes"] < 100 * MIB


def test_address_space_is_not_memory(lab):
    lab.run("hog", "address-space", 1024, 2, policy=limits(memory="100MiB")).assert_survived()


def test_pages_that_forked_processes_share_count_once(lab):
    script = """if True:
        import os, time
        shared = b"x" * (40 << 20)
        for _ in range(3):
            os.fork()
        time.sleep(3)
    """
    lab.run("python3", "-c", script, policy=limits(memory="150MiB")).assert_survived()


def test_the_page_cache_is_not_memory(lab):
    disk = lab.filesystem("ext4")
    lab.run("fill", "append", 150, 2, policy=limits(memory="100MiB"), cwd=disk).assert_survived()


def test_nothing_is_moved_in_cgroup_v1(lab):
    def v1(text):
        return [line for line in text.splitlines() if not line.startswith("0::")]

    ours = v1(Path("/proc/self/cgroup").read_text())
    if not ours:
        pytest.skip("this host has no cgroup v1")
    policy = limits(memory="1GiB", cpu="1m", processes=10)
    assert v1(lab.run("cat", "/proc/self/cgroup", policy=policy).assert_survived().out) == ours
