"""The rule disk-growth."""

import json
import os
import subprocess

import pytest
from support import LINGER, MIB, call, guest_only, limits, python, shell, skip_if_unsupported

from lab.process import NOBODY

FILESYSTEMS = ["ext4", "tmpfs", "overlay"]
TEN_MIB = limits(disk="10MiB")
GROWING = """append writev deleted tmpfile fallocate fallocate-keep-size mmap copy_file_range
    sendfile splice""".split()
STEADY = "rewrite reopen truncate delete replace sparse".split()


@pytest.mark.parametrize(
    "kind", [pytest.param("ext4", marks=pytest.mark.smoke), "tmpfs", "overlay"]
)
def test_a_writer_is_stopped_near_the_limit(lab, kind):
    disk = lab.filesystem(kind, 600)
    run = lab.run("fill", "files", 500, LINGER, policy=limits(disk="100MiB"), cwd=disk)
    run.assert_killed("disk-growth")
    assert 95 <= len(list(disk.glob("file-*"))) <= 112


@pytest.mark.parametrize("kind", FILESYSTEMS)
@pytest.mark.parametrize("way", GROWING)
def test_every_way_to_grow_counts_once(lab, way, kind):
    daemon = lab.daemon(TEN_MIB)
    under, over = daemon.sandbox("under"), daemon.sandbox("over")
    skip_if_unsupported(under.run("fill", way, 7, cwd=lab.filesystem(kind, 64))).succeed()
    over.start("fill", way, 20, LINGER, cwd=lab.filesystem(kind, 64))
    daemon.assert_killed(over, "disk-growth")
    assert daemon.verdicts("under") == []


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_writes_that_leave_the_disk_no_fuller_do_not_count(lab, kind):
    script = "".join(f"fill {way} 40; rm -f data file-*; echo {way};" for way in STEADY)
    run = lab.run("sh", "-ec", script, policy=TEN_MIB, cwd=lab.filesystem(kind))
    assert run.assert_survived().lines == STEADY


@pytest.mark.parametrize("way", ["pipe", "memfd", "null"])
def test_what_is_not_a_disk_does_not_count(lab, way):
    run = lab.run("fill", way, 40, policy=TEN_MIB).assert_survived()
    assert run.report["usage"]["disk_bytes"] < MIB


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_space_comes_back_when_a_deleted_file_is_closed(lab, kind):
    script = "for i in 1 2 3 4 5; do fill deleted 7; done"
    lab.run("sh", "-ec", script, policy=TEN_MIB, cwd=lab.filesystem(kind)).assert_survived()


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_what_was_there_before_does_not_count(lab, kind):
    disk = lab.filesystem(kind)
    lab.execute("sh", "-ec", "fill append 30; chmod 666 data", cwd=disk).succeed()
    script = "cat data >/dev/null; echo >>data; dd if=/dev/zero of=data bs=1M count=30 conv=notrunc"
    run = lab.run("sh", "-ec", script, policy=TEN_MIB, cwd=disk).assert_survived()
    assert run.report["usage"]["disk_bytes"] < MIB


def test_growth_adds_up_over_processes_and_filesystems(lab):
    script = "".join(f"cd {lab.filesystem(kind)}; fill append 4;" for kind in FILESYSTEMS)
    lab.run("sh", "-c", f"{script} sleep {LINGER}", policy=TEN_MIB).assert_killed("disk-growth")


def test_a_neighbours_writes_do_not_count(lab):
    daemon = lab.daemon(TEN_MIB)
    disk = lab.filesystem("ext4")
    modest = daemon.sandbox("modest").start("fill", "append", 5, LINGER * 4, cwd=disk)
    lab.execute("fill", "tmpfile", 50, cwd=disk).succeed()
    greedy = daemon.sandbox("greedy")
    greedy.start("fill", "files", 50, LINGER, cwd=disk)
    daemon.assert_killed(greedy, "disk-growth")
    assert modest.alive and daemon.verdicts("modest") == []


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_the_number_of_files_has_a_limit_too(lab, kind):
    disk, policy = lab.filesystem(kind), limits(files=100)
    script = "fill delete 150; for i in 1 2 3; do fill empty-files 90; rm file-*; done"
    lab.run("sh", "-ec", script, policy=policy, cwd=disk).assert_survived()
    lab.run("fill", "empty-files", 500, LINGER, policy=policy, cwd=disk).assert_killed(
        "disk-growth"
    )
    assert 95 <= len(list(disk.glob("file-*"))) <= 120


@pytest.mark.parametrize("mib", [5, 20])
def test_a_mapping_on_tmpfs_is_measured_while_every_sample_finds_the_sandbox_busy(lab, mib):
    script = f"""
        import mmap, os, time
        fd = os.open("data", os.O_CREAT | os.O_RDWR)
        os.ftruncate(fd, {mib * MIB})
        with mmap.mmap(fd, 0) as pages:
            time.sleep(0.2)
            pages.write(bytes(len(pages)))
            time.sleep({LINGER if mib > 10 else 0.5})
    """
    argv = ["sh", "-c", f'hog cpu {LINGER * 2000} & sleep 0.2; "$@"', "sh", *python(script)]
    run = lab.run(*argv, policy=limits(disk="10MiB", memory="1GiB"), cwd=lab.filesystem("tmpfs"))
    if mib > 10:
        run.assert_killed("disk-growth")
    else:
        assert run.assert_survived().report["usage"]["disk_bytes"] == mib * MIB


def test_a_removal_that_the_jobs_own_filter_fakes_frees_no_name(lab):
    source = """
        import ctypes, os, struct, sys
        # Answer one syscall with success and without making it, and allow all others.
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50000)]
        steps.append((6, 0, 0, 0x7FFF0000))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
        assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
        for i in range(500):
            open(f"file-{i}", "w").close()
            os.unlink(f"file-{i}")
    """
    unlink, getsid = call("unlink")[1], call("getsid")[1]
    lab.run(*python(source, getsid), policy=limits(files=50)).assert_survived()
    lab.run(*python(source, unlink), policy=limits(files=50)).assert_killed("disk-growth")


def test_the_report_gives_the_growth(lab):
    run = lab.run("fill", "files", 20, cwd=lab.filesystem("ext4")).assert_survived()
    assert run.report["usage"]["disk_bytes"] == pytest.approx(20 * MIB, rel=0.05)
    assert run.report["usage"]["files"] == 20


@pytest.mark.parametrize("opened", ["by the job", "for the job"])
def test_what_others_add_to_a_shared_log_is_not_the_jobs(lab, opened):
    log = lab.work / "log"
    log.touch()
    log.chmod(0o666)
    script = "exec 2>>log; " * (opened == "by the job")
    script += "echo a >&2; echo up; read go; echo b >&2; sleep 0.3; echo fine; read go; "
    script += f"head -c 20M /dev/zero >&2; sleep {LINGER}"
    with log.open("ab", buffering=0) as file:
        given = {"stderr": file} if opened == "for the job" else {}
        options = {"policy": limits(disk="10MiB"), "stdin": subprocess.PIPE, **given}
        run = lab.start_run("sh", "-c", script, **options).wait_for_output("up")
        file.write(bytes(20 * MIB))
    run.tell()
    run.wait_for_output("fine").tell()
    assert run.finish().returncode == 137 and run.report["killed_for"] == "disk-growth"


def test_empty_files_that_come_and_go_on_tmpfs_leave_nothing_on_the_books(lab):
    daemon = lab.daemon()
    script = """
        import os
        for i in range(2000):
            os.close(os.open(f"empty-{i % 7}", os.O_CREAT | os.O_WRONLY))
            os.unlink(f"empty-{i % 7}")
    """
    daemon.sandbox().run(*python(script)).succeed()
    (ledger,) = daemon.state_dir.glob("pins/maps-*/ledger")
    entries = json.loads(lab.execute("bpftool", "-j", "map", "dump", "pinned", ledger).out)
    assert len(entries) < 5


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
@pytest.mark.parametrize("way", ["plain", "direct", "silent"])
def test_a_file_that_io_uring_opened_counts(lab, way, kind):
    disk = lab.filesystem(kind)
    run = lab.run("ring_open", way, "small", 7, policy=TEN_MIB, cwd=disk)
    skip_if_unsupported(run).assert_survived()
    run = lab.run("ring_open", way, "large", 100, LINGER, policy=TEN_MIB, cwd=disk)
    run.assert_killed("disk-growth")


def test_directories_count_until_they_are_removed(lab):
    disk = lab.filesystem("ext4")
    make = "seq {} | xargs mkdir"
    again = f"for i in 1 2 3; do {make.format(1000)}; rmdir 1??; rm -r [0-9]*; done"
    lab.run(*shell(again), policy=TEN_MIB, cwd=disk).assert_survived()
    lab.run(*shell(make.format(10000)), policy=TEN_MIB, cwd=disk).assert_killed("disk-growth")


IN_TURNS = """
    import fcntl, os, sys, time
    me, mib = map(int, sys.argv[1:])
    fd = os.open("shared", os.O_RDWR)
    for turn in range(me, 2 * mib, 2):
        deadline = time.monotonic() + 1
        while os.fstat(fd).st_size < turn << 20 and time.monotonic() < deadline:
            time.sleep(0.002)
        os.pwrite(fd, bytes(1 << 20), turn << 20)
"""


@pytest.mark.parametrize("mib, killed", [(8, False), (14, True)])
def test_two_sandboxes_that_grow_one_file_in_turns_each_pay_their_part(lab, mib, killed):
    disk, daemon = lab.filesystem("ext4"), lab.daemon(TEN_MIB)
    (disk / "shared").touch()
    (disk / "shared").chmod(0o666)
    jobs = [daemon.sandbox(f"job-{n}") for n in (0, 1)]
    for process in [j.start(*python(IN_TURNS, n, mib), cwd=disk) for n, j in enumerate(jobs)]:
        assert process.finish().returncode == (-9 if killed else 0), process
    if not killed:
        assert [row["usage"]["disk_bytes"] // MIB for row in daemon.ps().values()] == [mib, mib]


DATABASE = """
    import sqlite3, sys
    db = sqlite3.connect("shared.db", timeout=30, isolation_level=None)
    db.executescript(f"pragma journal_mode = {sys.argv[1]}; pragma synchronous = off")
    db.execute("pragma wal_autocheckpoint = 100")
    for n in range(150):
        db.execute("replace into t values (?, randomblob(100000))", (n % 50,))
"""


@pytest.mark.parametrize("journal", ["truncate", "wal"])
@pytest.mark.slow
def test_two_sandboxes_that_share_a_database_live(lab, journal):
    disk, daemon = lab.filesystem("ext4"), lab.daemon(TEN_MIB)
    source = f"""
        import sqlite3
        sqlite3.connect("shared.db").executescript(
            "pragma journal_mode = {journal}; create table t (key primary key, value)")
    """
    lab.execute(*python(source), cwd=disk, uid=NOBODY).succeed()
    jobs = [daemon.sandbox(name) for name in "ab"]
    for _ in range(3):
        for job in jobs:
            job.run(*python(DATABASE, journal), cwd=disk).succeed()
    daemon.assert_no_verdict()


def overlay_with(lab, base, mib):
    layers = {name: base / name for name in ("lowerdir", "upperdir", "workdir")}
    for layer in layers.values():
        layer.mkdir()
    lower = layers["lowerdir"] = lab.filesystem("tmpfs")
    for name in "ab":
        (lower / name).write_bytes(b"x" * mib * MIB)
        os.chown(lower / name, NOBODY, NOBODY)
    merged = lab.directory(lab.unique("merged"))
    lab.mount(merged, "-t", "overlay", "-o", ",".join(f"{k}={v}" for k, v in layers.items()), "x")
    return merged


@pytest.mark.parametrize(
    "kind, change",
    [("ext4", "chmod 600"), ("ext4", "echo >>"), ("tmpfs", "echo >>")]
    + [pytest.param(kind, "echo >>", marks=guest_only) for kind in ("xfs", "btrfs")],
)
def test_an_overlays_copy_up_counts(lab, kind, change):
    merged = overlay_with(lab, lab.filesystem(kind, 320), 7)
    script = f"{change} a; sleep 0.2; echo one; {change} b; sleep {LINGER}"
    run = lab.run(*shell(script), policy=TEN_MIB, cwd=merged)
    assert run.assert_killed("disk-growth").lines == ["one"]


@guest_only
@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_xfs_and_btrfs_are_counted(lab, kind):
    disk = lab.filesystem(kind, 320)
    steady = "for way in rewrite delete replace; do fill $way 15; rm -f data file-*; done"
    lab.run(*shell(f"{steady}; fill append 7"), policy=TEN_MIB, cwd=disk).assert_survived()
    lab.run("fill", "files", 20, LINGER, policy=TEN_MIB, cwd=disk).assert_killed("disk-growth")


def test_a_filesystem_that_cannot_be_counted_is_named_at_the_start(lab):
    lab.fuse("text")
    assert "cannot be counted" in lab.daemon().process.err
    assert lab.run("true").assert_survived().err == ""
