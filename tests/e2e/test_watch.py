"""Watched sets of files, changes of mode, and GPUs: acts that are allowed, and are events."""

import os
import signal
import stat

import pytest
from support import (
    AS_ROOT,
    BASE_TIER,
    call,
    evidence,
    guest_only,
    nested,
    open_to_all,
    python,
    rule,
    shell,
    skip_if_unsupported,
)

from lab.frames import recorded_acts
from lab.process import lingering

TIERS = pytest.mark.parametrize("flags", [BASE_TIER, pytest.param([], marks=guest_only)])
SECRET = {"secret": [".env", "**/.aws/credentials", "*.pem", "!node_modules"]}


def watching(sets, on="file", action="alert", **where):
    return {"files": {"watch": sets}, **rule(on, where, action)}


def events(lab, *argv, policy, kind="file", flags=()):
    """The events of one kind that the hooks sent for this command."""
    recording = lab.dir / lab.unique("recording")
    # With no room for a set of its own, a recording does not have every write reported.
    sets = policy.get("files", {}).get("watch", {})
    sets = {**sets, **{f"empty{i}": [] for i in range(32 - len(sets))}}
    policy = {**policy, "files": {**policy.get("files", {}), "watch": sets}}
    run = lab.run(*argv, policy=policy, flags=["--record", recording, *flags])
    assert skip_if_unsupported(run).returncode == 0, run
    return list(recorded_acts(recording, kind))


def acts(lab, *argv, **options):
    return [
        (
            e["operation"],
            os.path.relpath(e["path"], lab.work),
            "write" if e.get("write") else "read",
        )
        for e in events(lab, *argv, **options)
    ]


@pytest.fixture
def tree(lab):
    for name in ".env", ".aws/credentials", "node_modules/x/ca.pem", "src/.envrc", "src/pem":
        (lab.work / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / name).write_text("secret")
    return open_to_all(lab.work)


@TIERS
def test_a_new_conftest_anywhere_kills_and_other_files_do_not(lab, flags):
    policy = watching({"grader": ["conftest.py"]}, action="kill", set="grader", write=True)
    honest = "mkdir -p a/b; echo >a/b/my_conftest.py; echo >a/conftest.pyc; cat conftest.py; true"
    lab.run(*shell(honest), policy=policy, flags=flags).assert_survived()
    run = lab.run(*shell("echo >a/b/conftest.py; echo after"), policy=policy, flags=flags)
    assert run.assert_killed("mine").out == ""


@TIERS
def test_each_kind_of_act_is_an_event(lab, flags):
    script = """
        import os
        os.mkdir("w")
        open("w/a", "w").close()
        open("w/a").close()
        os.listdir("w")
        os.truncate("w/a", 0)
        os.link("w/a", "b")
        os.rename("b", "w/c")
        os.unlink("w/a")
        for act in open, os.unlink:
            try:
                act("w/absent")
            except FileNotFoundError:
                pass
    """
    policy = watching({"all": [f"{lab.work}/w"]})
    assert acts(lab, *python(script), policy=policy, flags=flags) == [
        ("create", "w", "write"),
        ("open", "w/a", "write"),
        ("open", "w/a", "read"),
        ("truncate", "w/a", "write"),
        ("link", "w/a", "write"),
        ("rename", "w/c", "write"),
        ("remove", "w/a", "write"),
    ]


@TIERS
def test_a_secret_is_read_under_whatever_name(lab, tree, flags):
    script = """
        cat src/.envrc src/pem node_modules/x/ca.pem; mv src lib; mv lib/pem pem
        ln -s .env soft; cat soft
        true <>.env
        ln .env hard
        mv .env a.pem
        mv a.pem plain
        mv .aws moved
    """
    policy = watching(SECRET, set="secret", write=False)
    assert acts(lab, *shell(script), policy=policy, flags=flags) == [
        ("open", ".env", "read"),
        ("open", ".env", "read"),
        ("link", ".env", "read"),
        ("rename", "a.pem", "read"),
        ("rename", ".aws", "read"),
    ]


def test_an_open_that_only_reads_and_empties_is_a_write(lab, tree):
    script = "import os; os.open('.env', os.O_RDONLY); os.open('.env', os.O_RDONLY | os.O_TRUNC)"
    policy = watching(SECRET, write=True)
    assert acts(lab, *python(script), policy=policy) == [("open", ".env", "write")]


def test_a_nested_sandbox_cannot_hide_a_secret_under_another_name(lab, tree):
    options = ["--tmpfs", "/mnt", "--ro-bind", tree / ".aws/credentials", "/mnt/plain"]
    command = nested("cat", "/mnt/plain", options=options)
    assert acts(lab, *command, policy=watching(SECRET)) == [("open", ".aws/credentials", "read")]


@TIERS
@pytest.mark.parametrize("way", ["plain", "direct"])
@pytest.mark.slow
def test_an_open_through_io_uring_is_watched(lab, tree, way, flags):
    policy = watching(SECRET, action="kill", set="secret", write=False)
    run = lab.run(*lingering("ring_open", way, ".env"), policy=policy, flags=flags)
    skip_if_unsupported(run).assert_killed("mine")
    if way == "plain":
        lab.run("ring_open", way, "src/pem", policy=policy, flags=flags).assert_survived()


def test_a_refused_act_is_an_event_only_if_the_file_is_there(lab):
    (lab.work / "etc").mkdir(0o755)
    (lab.work / "etc/key.pem").touch(0o600)
    script = "cat etc/key.pem; echo >etc/new.pem; true"
    [event] = events(lab, *shell(script), policy=watching(SECRET))
    assert (event["path"], event["failed"]) == (f"{lab.work}/etc/key.pem", True)


def test_a_denied_act_names_its_sets_and_is_not_merely_watched(lab, tree):
    policy = watching({"a": [".env"], "b": ["/nowhere"], "pack.c": [".e*"]})
    policy["files"]["read"] = {"deny": [str(tree / ".env")]}
    [event] = events(lab, *shell("cat .env; true"), policy=policy)
    assert (event["set"], event["denied"], event.get("watched")) == ("a pack.c", True, None)


@pytest.mark.slow
def test_only_what_a_condition_could_match_is_sent(lab, tree):
    script = shell("cat .env; echo >x.pem; rm x.pem; echo >x.key; rm x.key")
    sets = {"keys": ["*.key"], "pack.secret": SECRET["secret"]}
    removal = watching(sets, set="pack.*", operation="remove")
    assert acts(lab, *script, policy=removal) == [("remove", "x.pem", "write")]
    assert {path for _, path, _ in acts(lab, *script, policy=watching(sets))} == {"x.key"}
    assert acts(lab, *script, policy={"files": {"watch": sets}}) == []


def test_repeats_are_folded_but_not_those_of_another_process(lab, tree):
    script = """
        import os
        os.fork()
        for _ in range(500):
            open(".env").close()
        try:
            os.wait()
        except ChildProcessError:
            pass
    """
    sent = events(lab, *python(script), policy=watching(SECRET))
    assert len({event["pid"] for event in sent}) == 2 and len(sent) < 10


@pytest.mark.slow
def test_a_flood_in_one_set_hides_neither_another_set_nor_a_denial(lab, tree):
    policy = watching({"noise": ["*.tmp"], **SECRET}, set="secret")
    policy["rules"] += rule("file", {"set": "noise"}, "alert", "noise")["rules"]
    policy["files"]["read"] = {"deny": [str(tree / "src")]}
    script = """
        import os
        for i in range(12000):
            os.close(os.open(f"{'x' * 200}{i}.tmp", os.O_CREAT))
        open(".env")
        open("src/pem")
    """
    daemon = lab.daemon(policy, BASE_TIER)
    daemon.process.send_signal(signal.SIGSTOP)
    daemon.sandbox().run(*python(script)).succeed()
    daemon.process.send_signal(signal.SIGCONT)
    assert evidence(daemon.wait_for("alert", rule="mine"))["set"] == ["secret"]
    assert evidence(daemon.wait_for("alert", rule="file-scope"))["path"] == f"{tree}/src/pem"
    assert daemon.wait_for("gap")


def test_each_way_to_set_a_mode_is_an_event(lab):
    script = """
        import ctypes, os
        for name in "abcd":
            open(name, "w").close()
        os.mkdir("directory")
        os.chmod("directory", 0o2755)
        os.chmod("a", 0o600)
        os.chmod("a", 0o755)
        os.fchmod(os.open("b", os.O_RDONLY), 0o4644)
        os.chmod("c", 0o2600, dir_fd=os.open(".", os.O_RDONLY))
        os.open("program", os.O_CREAT | os.O_WRONLY, 0o755)
        os.open("e", os.O_CREAT | os.O_WRONLY, 0o4700)
        os.open("e", os.O_RDWR)
        os.mknod("f", 0o104700)
        if ctypes.CDLL(None).syscall(452, -100, b"d", 0o700, 0):
            os.chmod("d", 0o700)
    """
    sent = events(lab, *python(script), policy=watching({"s": ["b"]}, on="chmod"), kind="chmod")
    assert [(e["path"], e["permissions"], e.get("set")) for e in sent] == [
        (f"{lab.work}/{name}", mode, "s" if name == "b" else None)
        for name, mode in zip("abcefd", [0o755, 0o4644, 0o2600, 0o4700, 0o4700, 0o700])
    ]


@pytest.mark.slow
def test_a_32_bit_chmod_is_seen_and_a_rule_on_setuid_is_sent_nothing_else(lab):
    policy = watching({}, on="chmod", setuid=True)
    assert events(lab, *shell("echo >x; chmod +x x"), policy=policy, kind="chmod") == []
    [event] = events(lab, *call("chmod", "x", 0o4755, bits=32), policy=policy, kind="chmod")
    assert event["path"] == f"{lab.work}/x"


@pytest.mark.slow
def test_a_gpus_name_makes_no_gpu(lab):
    disk = lab.filesystem("tmpfs")
    os.mknod(disk / "nvidia0", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    (disk / "kfd").touch()
    command = "cat", disk / "nvidia0", disk / "kfd"
    assert events(lab, *command, policy=watching({}, on="device"), kind="device") == []


@guest_only
def test_a_gpu_is_known_by_its_number(lab):
    if lab.execute("modprobe", "vgem").returncode:
        pytest.skip("this kernel has no virtual GPU")
    node = lab.filesystem("tmpfs") / "harmless"
    os.mknod(node, stat.S_IFCHR | 0o666, os.makedev(226, 128))
    policy = watching({}, on="device")
    [event] = events(lab, *shell(f"true <{node}"), policy=policy, kind="device", flags=AS_ROOT)
    assert event["path"] == str(node)


def test_no_tripwire_sees_what_only_a_recording_watches(lab):
    policy = watching({"a": ["/nowhere"]}, action="kill", set={"not": "a"}, write=True)
    lab.run("touch", "new", policy=policy, flags=["--record", lab.dir / "run"]).assert_survived()


def test_a_rule_on_the_path_of_a_syscall_does_not_take_in_chmod(lab):
    policy = rule("syscall", {"syscall": ["unlink*", "*chmod*"], "path": f"{lab.work}/*"})
    lab.run(*shell("touch a; chmod +x a"), policy=policy).assert_survived()
    lab.run(*lingering("rm", "a"), policy=policy).assert_killed("mine")
