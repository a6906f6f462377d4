"""The rules cpu-limit, wall-limit and memory-limit."""

import json
from pathlib import Path

import pytest
from support import LINGER, MIB, guest_only, limits, python, shell


def test_cpu_time_has_a_limit(lab):
    run = lab.run("hog", "cpu", 20000, policy=limits(cpu="1s")).assert_killed("cpu-limit")
    assert 1 <= run.report["usage"]["cpu_seconds"] < 10


@pytest.mark.slow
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


def test_memory_has_a_limit(lab):
    run = lab.run("hog", "memory", 200, LINGER, policy=limits(memory="100MiB"))
    assert run.assert_killed("memory-limit").report["usage"]["memory_bytes"] >= 100 * MIB


def test_memory_adds_up_over_processes(lab):
    script = f"for i in 1 2 3 4; do hog memory 40 {LINGER} & done; wait"
    lab.run("sh", "-c", script, policy=limits(memory="100MiB")).assert_killed("memory-limit")


@pytest.mark.slow
def test_memory_under_the_limit_is_fine_and_its_peak_is_reported(lab):
    run = lab.run("sh", "-c", "hog memory 60 2; sleep 1", policy=limits(memory="100MiB"))
    assert 60 * MIB <= run.assert_survived().report["usage"]["memory_bytes"] < 100 * MIB


def test_address_space_is_not_memory(lab):
    lab.run("hog", "address-space", 1024, 2, policy=limits(memory="100MiB")).assert_survived()


@pytest.mark.slow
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


HIDING = {
    "memfd": "fd = os.memfd_create('x')\nfor n in range(MIB): os.write(fd, bytes(1 << 20))",
    "unmapped memfd": """fd = os.memfd_create('x'); os.ftruncate(fd, MIB << 20)
for n in range(MIB):
    with mmap.mmap(fd, 1 << 20, offset=n << 20) as part: part.write(bytes(1 << 20))""",
    "tmpfs": "fd = os.open('x', os.O_WRONLY | os.O_CREAT)\n"
    "for n in range(MIB): os.write(fd, bytes(1 << 20))",
    "detached": """libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
for n in range(MIB):
    at = ctypes.c_void_p(libc.shmat(libc.shmget(0, 1 << 20, 0o600), None, 0))
    ctypes.memset(at, 1, 1 << 20); libc.shmdt(at)""",
}


@pytest.mark.parametrize("way", HIDING)
def test_memory_that_no_process_maps_counts(lab, way):
    # The segments go with the IPC namespace.
    def run(mib, stay):
        source = f"import ctypes, mmap, os, time; MIB = {mib}\n{HIDING[way]}\ntime.sleep({stay})"
        flags = ["--policy", lab.policy(limits(memory="50MiB"))]
        return lab.execute("unshare", "--ipc", "picket", "run", *flags, "--", *python(source))

    assert run(20, 1.2).returncode == 0
    killed = run(80, LINGER)
    assert killed.returncode == 137 and "memory-limit" in killed.err


def test_shared_memory_that_is_mapped_counts_once(lab):
    source = """
        import mmap, os, time
        fd = os.memfd_create("x")
        os.ftruncate(fd, 35 << 20)
        whole = mmap.mmap(fd, 0)
        for n in range(35):
            whole.write(bytes(1 << 20))
        time.sleep(1.2)
    """
    lab.run(*python(source), policy=limits(memory="50MiB")).assert_survived()


def test_memory_counts_at_any_depth_of_cgroups(lab):
    daemon = lab.daemon(limits(memory="50MiB"))
    deep = job = daemon.sandbox()
    for _ in range(70):
        deep = deep.child("d")
    deep.start("hog", "memory", 80, LINGER)
    daemon.assert_killed(job, "memory-limit")


@pytest.mark.slow
def test_a_parent_that_recycles_its_workers_is_counted_once(lab):
    source = """
        import os, time
        held, end = bytearray(b"x") * (85 << 20), time.monotonic() + 4
        for n in range(100000):
            if time.monotonic() > end:
                break
            if not os.fork():
                time.sleep(n % 7 / 500)
                os._exit(0)
            if n >= 6:
                os.wait()
    """
    lab.run(*python(source), policy=limits(memory="100MiB")).assert_survived()


@guest_only
@pytest.mark.slow
def test_the_memory_controller_is_read_and_leaves_out_the_page_cache(lab):
    daemon = lab.daemon(limits(memory="60MiB"))
    hog, writer = daemon.sandbox("hog"), daemon.sandbox("writer")
    writer.run("fill", "append", 90, 2, cwd=lab.filesystem("ext4")).succeed()
    assert int((writer.cgroup.path / "memory.peak").read_text()) > 60 * MIB
    hog.start("hog", "memory", 90, LINGER)
    daemon.assert_killed(hog, "memory-limit")
    assert int((hog.cgroup.path / "memory.peak").read_text()) > 60 * MIB
    assert daemon.verdicts("writer") == []


@guest_only
def test_the_report_tells_an_oom_kill_from_pickets_and_from_an_exit(lab):
    daemon = lab.daemon()
    job, twin = daemon.sandbox("job"), daemon.sandbox("twin")
    (job.cgroup.path / "memory.max").write_text("30M")
    assert job.run("hog", "memory", 80).returncode == -9
    twin.run(*shell("kill -9 $$"))
    reports = [json.loads(daemon.command("report", s.name).succeed().out) for s in (job, twin)]
    assert [(r["killed_for"], r["oom_kills"]) for r in reports] == [(None, 1), (None, 0)]
