"""The most sandboxes that a daemon takes, and one more."""

import signal

from support import LINGER, burst, limits

from lab.collector import free_port, scrape
from lab.waiting import wait_until

BURST = "denied-connection-burst"
MOST = 4096


def fill(daemon, count):
    sandboxes = [daemon.sandbox(f"job-{i}") for i in range(count)]
    wait_until(lambda: daemon.status()["sandboxes"] == count, "every sandbox to be taken")
    return sandboxes


def complaints(daemon):
    return [gap for gap in daemon.records("gap") if "NOT watched" in gap["reason"]]


def wait_for_complaint(daemon, number):
    found = wait_until(lambda: complaints(daemon)[number - 1 :], f"complaint {number}")
    assert len(found) == 1 and found[0]["reason"] in daemon.process.err, daemon.process
    return found[0]


def test_one_sandbox_too_many_is_reported_and_then_adopted(lab):
    listener, port = lab.tcp(), free_port()
    daemon = lab.daemon(flags=["--metrics", f"127.0.0.1:{port}"])

    def has_metric(value):
        return scrape(port).get("picket_sandboxes_unwatched") == value

    first, *_, last = fill(daemon, MOST)
    last.start(*burst(listener))
    daemon.assert_killed(last, BURST)
    assert first.run("dial", "tcp", *listener.endpoint).succeed().lines == ["EPERM"]
    assert complaints(daemon) == []
    wait_until(lambda: has_metric(0), "the metric")

    extra = daemon.sandbox("extra")
    gap = wait_for_complaint(daemon, 1)
    assert gap["lost"] == 1 and extra.cgroup.kernel_path in gap["reason"]
    assert f"at most {MOST}" in gap["reason"]
    wait_until(lambda: has_metric(1), "the metric to rise")
    sleeper = extra.start("sh", "-c", f"echo up; exec sleep {LINGER * 8}").wait_for_output("up")

    first.cgroup.destroy()
    daemon.wait_for("start", "extra")
    wait_until(lambda: has_metric(0), "the metric to fall")
    assert sleeper.alive
    extra.start(*burst(listener))
    daemon.assert_killed(extra, BURST)
    assert sleeper.finish().returncode == -signal.SIGKILL
    assert (listener.count, len(complaints(daemon))) == (0, 1)


def small_daemon(lab, policy=None):
    """One that takes 22 sandboxes, for want of descriptors."""
    wrapper = lab.directory("small") / "picket"
    drop = "setpriv --bounding-set -sys_resource"
    wrapper.write_text(f'#!/bin/sh\nulimit -n 300; exec {drop} /run/lab/bin/picket "$@"\n')
    wrapper.chmod(0o755)
    daemon = lab.daemon(policy, start=False)
    return daemon, lambda: daemon.start(env={"PATH": f"{wrapper.parent}:/usr/bin:/bin"})


def test_a_daemon_short_of_descriptors_takes_fewer_and_can_still_kill(lab):
    daemon, start = small_daemon(lab, limits(memory="50MiB"))
    sandboxes = [daemon.sandbox(f"job-{i}") for i in range(300)]
    start()
    assert "takes 22 sandboxes" in daemon.process.err
    assert wait_for_complaint(daemon, 1)["lost"] == 300 - 22

    names = daemon.ps()
    modest, greedy, *_ = (sandbox for sandbox in sandboxes if sandbox.name in names)
    honest = modest.start("hog", "memory", 20, LINGER * 4)
    greedy.start("hog", "memory", 60, LINGER)
    daemon.assert_killed(greedy, "memory-limit")
    assert honest.alive and len(names) == 22


def test_an_unwatched_sandbox_that_replaces_another_is_reported_too(lab):
    daemon, start = small_daemon(lab)
    fill(start(), 22)
    one = daemon.sandbox("one")
    wait_for_complaint(daemon, 1)

    daemon.process.send_signal(signal.SIGSTOP)
    one.cgroup.destroy()
    two = daemon.sandbox("two")
    daemon.process.send_signal(signal.SIGCONT)
    assert two.cgroup.kernel_path in wait_for_complaint(daemon, 2)["reason"]
    two.cgroup.destroy()
    wait_until(lambda: daemon.status()["sandboxes_unwatched"] == 0, "the count to fall")
