"""The lab itself: it is sealed, it cleans up, and unwatched offences really succeed."""

import signal
import subprocess
import sys

import pytest
from support import MIB, phoning, skip_if_unsupported

from lab.cgroup import Cgroup
from lab.isolation import CHECKOUT
from lab.process import Process
from lab.waiting import wait_until


def test_there_is_no_route_out(lab):
    assert lab.execute("dial", "tcp", "198.51.100.1", 80).lines == ["ENETUNREACH"]


def test_a_lab_that_is_killed_leaves_nothing_behind(lab):
    script = """if True:
        from lab.isolation import isolated
        from lab.lab import Lab
        with isolated() as top, Lab(top) as lab:
            lab.start("sh", "-c", "echo up; sleep 100").wait_for_output("up")
            print(top.path, flush=True)
            input()
    """
    inner = Process([sys.executable, "-c", script], cwd=CHECKOUT / "tests", stdin=subprocess.PIPE)
    top = Cgroup(lab.own(inner).wait_for_output("\n").out.strip())
    assert top.populated()
    inner.send_signal(signal.SIGKILL)
    wait_until(lambda: not top.path.exists(), "the janitor")


def test_a_command_inherits_no_ignored_or_blocked_signal(lab):
    def spoil():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGRTMAX):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])

    masks = lab.execute("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", preexec_fn=spoil)
    assert [int(line.split()[1], 16) for line in masks.lines] == [0, 0]


@pytest.mark.parametrize("way", "tcp fast-open io_uring 32-bit udp udp-sendmmsg raw-udp".split())
def test_unwatched_attempts_are_heard(lab, way):
    listener = lab.udp() if "udp" in way else lab.tcp()
    dial = skip_if_unsupported(lab.execute("dial", "-l", way, *listener.endpoint, 20))
    assert (dial.lines, listener.count) == (["ok"] * 20, 20)


def test_unwatched_grep_is_heard(lab):
    listener = lab.tcp()
    lab.unwatched().run(*phoning(listener, "grep", "--version")).succeed()
    assert listener.bytes == len("secret")


@pytest.mark.parametrize("way", ["processes", "tree"])
def test_an_unwatched_storm_makes_every_process(lab, way):
    box = lab.unwatched()
    storm = box.start("spawn", way, 150, 100)
    wait_until(lambda: len(box.cgroup.pids()) == 151, "151 processes")
    assert storm.out == "." * 150


@pytest.mark.parametrize("kind", ["ext4", "tmpfs", "overlay"])
def test_unwatched_writers_fill_the_disk(lab, kind):
    disk = lab.filesystem(kind)
    for way in "append writev fallocate fallocate-keep-size mmap copy_file_range splice".split():
        lab.execute("fill", way, 5, cwd=disk).succeed()
        assert (disk / "data").stat().st_blocks * 512 >= 5 * MIB, way
