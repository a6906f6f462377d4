"""What picket refuses: it says why, and nothing starts."""

import json
from pathlib import Path

import pytest
from support import allow, assert_one_sentence

from lab.cgroup import mount_point
from lab.isolation import BIN
from lab.process import NOBODY
from lab.waiting import GUEST

# Each has its fault on line 3. The second item is a word that the message must hold.
BROKEN = {
    "syntax": ('"mode" "enforce"\n}', ""),
    "unknown-key": ('"limit": {}\n}', "limit"),
    "wrong-case": ('"Mode": "observe"\n}', "Mode"),
    "duplicate-key": ('"version": 1\n}', "version"),
    "wrong-type": ('"limits": {"processes": "many"}\n}', "processes"),
    "bad-size": ('"limits": {"disk": "10 parsecs"}\n}', "10 parsecs"),
    "bad-cidr": ('"network": {"allow": ["192.0.2.0/33"]}\n}', "192.0.2.0/33"),
    "bad-field": (
        '"rules": [{"id": "x", "on": "exec", "where": {"hue": 1}, "score": 1}]\n}',
        "hue",
    ),
    "no-such-parent": ('"extends": "no-such-policy"\n}', "no-such-policy"),
    "text-after": ('"mode": "enforce"} {}', "after"),
    "nul": ('"mode": "observe\\u0000x"\n}', "0000"),
    "above-2-to-the-53": ('"limits": {"files": 9007199254740993}\n}', ""),
}


def refused(lab, *mentions, wrapper=(), flags=(), **options):
    """Neither `run` nor `daemon` starts, and each says why in one line."""
    run = lab.start(*wrapper, "picket", "run", *flags, "--", "touch", "ran", **options)
    assert_one_sentence(run, 125, *mentions)
    assert not (lab.work / "ran").exists()
    daemon = lab.daemon(start=False)
    process = lab.start(*wrapper, "picket", "daemon", *daemon.flags, *flags, **options)
    assert_one_sentence(process, 1, *mentions)


def hiding(*directories):
    """A wrapper under which these directories are empty."""
    mounts = "".join(f"mount -t tmpfs none {directory}; " for directory in directories)
    return ["unshare", "--mount", "sh", "-ec", f'{mounts} exec "$@"', "sh"]


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_policy_gets_its_file_line_and_cause(lab, fault):
    tail, cause = BROKEN[fault]
    path = lab.dir / "broken.json"
    path.write_text('{\n"version": 1,\n' + tail)
    refused(lab, f"{path}:3", cause, flags=["--policy", path])


@pytest.mark.parametrize(
    "name", ["no-such-policy", "./missing.json", "/dev/null", "/dev/zero", "/usr"]
)
def test_what_is_no_policy_is_named(lab, name):
    refused(lab, name.removeprefix("./"), flags=["--policy", name])


def test_a_byte_order_mark_and_crlf_are_accepted(lab):
    listener = lab.tcp()
    path = lab.dir / "windows.json"
    text = json.dumps({"version": 1, **allow(listener.dest)}, indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert lab.run("dial", "tcp", *listener.endpoint, policy=path).assert_survived().lines == ["ok"]


@pytest.mark.parametrize("dest", ["192.0.2.7:70000", "192.0.2.0/40", "a b", "[::1"])
def test_a_bad_destination_is_named(lab, dest):
    assert_one_sentence(lab.run("touch", "ran", flags=["--allow", dest]), 125, dest)
    assert not (lab.work / "ran").exists()


def test_without_root(lab):
    refused(lab, "root", uid=NOBODY)


def test_as_root_without_capabilities(lab):
    refused(lab, "cap", wrapper=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])


def test_without_btf(lab):
    refused(lab, "BTF", wrapper=hiding("/sys/kernel/btf"))


def test_without_cgroup_v2(lab):
    unmount = ["unshare", "--mount", "sh", "-ec", f'umount -l {mount_point()}; exec "$@"', "sh"]
    refused(lab, "cgroup v2", wrapper=unmount)


def test_on_a_kernel_that_lacks_a_helper(lab):
    refused(lab, "bpf_loop", "6.1", wrapper=["env", f"LD_PRELOAD={BIN}/no_helper.so"])


@pytest.mark.slow
def test_a_kernel_is_not_refused_for_its_version(lab):
    old = ["setarch", "--uname-2.6"]
    assert lab.execute(*old, "picket", "run", "--", "uname", "-r").succeed().out.startswith("2.6.")


@pytest.mark.parametrize("directory", ["/usr", "/no/such/directory"])
def test_only_a_cgroup_can_be_watched(lab, directory):
    daemon = lab.daemon(flags=["--watch", directory], start=False)
    assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, directory)


def test_the_root_cgroup_and_that_of_pid_1_are_refused(lab):
    if not GUEST:
        pytest.skip("picket is pointed at the root cgroup only in a guest")
    daemon = lab.daemon(flags=["--watch", "/sys/fs/cgroup"], start=False)
    assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, "root cgroup")

    daemon = lab.daemon(start=False)
    daemon.sandbox("init").cgroup.write("cgroup.procs", 1)
    try:
        assert_one_sentence(lab.start("picket", "daemon", *daemon.flags), 1, "PID 1")
    finally:
        Path("/sys/fs/cgroup/cgroup.procs").write_text("1")


def test_picket_does_not_adopt_the_cgroup_that_it_runs_in(lab):
    daemon = lab.daemon(start=False)
    if not GUEST:
        pytest.skip("picket is pointed at its own cgroup only in a guest")
    process = daemon.sandbox("home").start("picket", "daemon", *daemon.flags, uid=0)
    assert_one_sentence(process, 1, "picket")


@pytest.mark.parametrize(
    "argv, status",
    [
        ([], 2),
        (["no-such-command"], 2),
        (["ps", "--no-such-flag"], 2),
        (["daemon", "--journal-size", "lots"], 2),
        (["run"], 125),
        (["run", "--no-such-flag", "--", "true"], 125),
    ],
)
def test_a_usage_error_has_its_own_status(lab, argv, status):
    process = lab.execute("picket", *argv)
    assert process.returncode == status and process.err and not process.out, process
