"""The lists of files and canaries, in whichever tier the kernel gives, and what each tier adds."""

import os
import shutil

import pytest
from support import BASE_TIER, LINGER, call, evidence, guest_only, python, rule, shell, writable

from lab.isolation import host
from lab.process import lingering
from lab.waiting import wait_until

SECRET = "the secret"


@pytest.fixture
def home(lab):
    """A directory with a secret, and a job's directory inside it. Anyone may change any of it."""
    home = lab.directory("home")
    for directory in home / "keys", home / "job":
        directory.mkdir()
        directory.chmod(0o777)
    for file, text in ("keys/key", SECRET), ("job/notes", "notes"):
        (home / file).write_text(text)
        (home / file).chmod(0o666)
    return home


def canary(home):
    return {"files": {"canaries": [str(home / "keys/key")]}}


def unreadable(home):
    return {"files": {"read": {"deny": [str(home)], "allow": [str(home / "job")]}}}


def bind(lab, source):
    target = lab.directory(lab.unique("bound"))
    host("mount", "--bind", source, target)
    lab.callback(host, "umount", "--lazy", target)
    return target


def alias(lab, home, way):
    """Another name for the key."""
    key, other = home / "keys/key", lab.work / "other"
    if way == "symlink":
        other.symlink_to(key)
    if way == "hard link":
        os.link(key, other)
    if way == "bind mount":
        return bind(lab, key.parent) / "key"
    return {"plain": key, "dots": home / "job/../keys/./key"}.get(way, other)


WAYS = ["plain", "dots", "symlink", "hard link", "bind mount"]


@pytest.mark.parametrize("way", WAYS)
def test_opening_a_canary_kills_before_it_is_read(lab, home, way):
    run = lab.run("cat", alias(lab, home, way), policy=canary(home))
    assert run.assert_killed("canary").out == ""


@pytest.mark.parametrize("way", WAYS)
def test_a_denied_read_alerts(lab, home, way):
    run = lab.run(*call("open", alias(lab, home, way)), policy=unreadable(home))
    (denial,) = run.assert_survived(alerts=["file-scope"]).report["denied"]
    assert "files.read.allow" in denial["reason"] and denial["count"] == 1


def test_what_is_allowed_within_a_denied_directory_is_free_under_any_name(lab, home):
    policy = {"files": unreadable(home)["files"] | canary(home)["files"]}
    script = (
        f"cat {home}/job/notes {bind(lab, home / 'job')}/notes; stat {home}/keys/key >/dev/null"
    )
    assert lab.run(*shell(script), policy=policy).assert_survived().out == "notesnotes"


def test_a_canary_that_is_made_later_or_cannot_be_read_kills_too(lab, home):
    (home / "keys/key").chmod(0o600)
    lab.run("cat", home / "keys/key", policy=canary(home)).assert_killed("canary")
    (home / "keys/key").unlink()
    script = f"echo up; until [ -e {home}/keys/key ]; do sleep 0.05; done; cat {home}/keys/key"
    run = lab.start_run(*shell(script), policy=canary(home)).wait_for_output("up")
    (home / "keys/key").write_text(SECRET)
    assert SECRET not in run.assert_killed("canary").out


def test_moving_a_canarys_directory_hides_nothing(lab, home):
    run = lab.run(*shell(f"mv {home}/keys {home}/moved; cat {home}/moved/key"), policy=canary(home))
    assert run.assert_killed("canary").out == ""


def test_a_canary_may_be_listed(lab, home):
    policy = {"files": {"canaries": [str(home / "keys")]}}
    assert lab.run("ls", home / "keys", policy=policy).assert_survived().lines == ["key"]


def test_a_32_bit_open_is_judged_alike(lab, home):
    lab.run(*call("open", home / "keys/key", bits=32), policy=canary(home)).assert_killed("canary")


def test_a_path_too_long_to_read_hides_nothing(lab, home):
    deep = home.joinpath("keys", *["d" * 200] * 6)
    deep.mkdir(parents=True)
    (deep / "file").touch()
    run = lab.run(*call("open", deep / "file"), policy=unreadable(home))
    run.assert_survived(alerts=["file-scope"])


WRITES = {
    "open": ": >>keys/key",
    "create": "mkdir keys/new",
    "remove": "rm keys/key",
    "rename": "mv keys/key job/key",
    "link": "ln keys/key job/key",
    "truncate": " ".join(map(str, call("truncate", "job/../keys/key", 0))),
}


@pytest.mark.parametrize("operation", WRITES)
def test_each_kind_of_write_alerts(lab, home, operation):
    daemon = lab.daemon(writable(home / "job"))
    daemon.sandbox().run(*shell(WRITES[operation]), cwd=home)
    event = evidence(daemon.wait_for("alert", rule="file-scope"))
    assert (event["operation"], event["write"]) == (operation, True)
    assert event["path"].startswith(str(home / "keys"))


def test_honest_writes_raise_nothing(lab, home):
    script = """
        mkdir -p a/b; echo x >a/b/f; ln a/b/f g; ln -s /etc/hosts h; mv g a; rm -r a h
        cat ../keys/key >/dev/null; echo done | cat >/dev/stdout
    """
    run = lab.run(*shell(script), policy=writable(home / "job"), cwd=home / "job")
    assert run.assert_survived().lines == ["done"]


@pytest.mark.parametrize(
    "script", ["mkdir -p .git/hooks; echo >.git/hooks/update", "mkdir -p x/hooks; mv x .git"]
)
def test_a_denied_path_holds_before_it_exists(lab, script):
    policy = writable(lab.work, deny=[lab.work / ".git/hooks"])
    run = lab.run(*shell(f"{script}; true"), policy=policy)
    run.assert_survived(alerts=["file-scope"])


def test_paths_are_as_the_sandbox_sees_them(lab, home):
    shutil.copy("/bin/busybox", home)
    os.link(home / "keys/key", home / "job/link")
    daemon = lab.daemon({"files": {"canaries": ["/keys/key"]}})
    for name in "keys/key", "job/link":
        job = daemon.sandbox(name[:3])
        # The root is changed on the way in, as a runtime does it.
        enter = f"""
            import os
            procs = os.open("{job.cgroup.path}/cgroup.procs", os.O_WRONLY)
            os.chroot("{home}")
            os.write(procs, b"0")
            os.execv("/busybox", ["sh", "-c", "/busybox sleep 1; read x </{name}"])
        """
        lab.start(*python(enter))
        assert evidence(daemon.assert_killed(job, "canary"))["path"] == f"/{name}"


def test_observe_mode_refuses_nothing(lab, home):
    run = lab.run("cat", home / "keys/key", policy={"mode": "observe", **canary(home)})
    assert run.assert_survived(alerts=["canary"]).out == SECRET


def test_the_base_tier_can_be_forced_and_still_kills_for_the_canary(lab, home):
    daemon = lab.daemon(canary(home), BASE_TIER)
    job = daemon.sandbox()
    assert job.run(*lingering("cat", home / "keys/key")).out == ""
    assert "prevented" not in evidence(daemon.assert_killed(job, "canary"))
    assert "in the base tier because it was asked for" in daemon.process.err


def test_an_unknown_tier_is_refused(lab):
    run = lab.execute("picket", "run", "--tier", "best", "--", "true")
    assert run.returncode == 125 and "auto or base" in run.err


@guest_only
def test_the_lsm_tier_refuses_a_denied_open_and_every_kind_of_write(lab, home):
    files = unreadable(home / "keys")["files"] | writable(home / "job")["files"]
    policy = {"files": files, "score": {"kill": None}, "stream": {"events": ["file"]}}
    daemon = lab.daemon(policy)
    assert "in the lsm tier" in daemon.process.err
    script = "\n".join(f"({line})" for line in ["cat keys/key", *WRITES.values(), ": >new"])
    job = daemon.sandbox().run(*shell(f"{script}; cat job/notes"), cwd=home)
    assert job.lines == ["EPERM", "notes"]
    assert sorted(str(path.relative_to(home)) for path in home.rglob("*")) == [
        *("job", "job/notes", "keys", "keys/key")
    ]
    assert (home / "keys/key").read_text() == SECRET
    wait_until(lambda: len(daemon.records("event")) >= 8, "the events")
    assert [event["prevented"] for event in daemon.records("event")] == [True] * 8


@guest_only
def test_the_lsm_tier_lets_an_overlay_copy_a_file_up(lab):
    base = lab.filesystem("overlay", 16)
    (next(lab.dir.glob("ext4-*/lowerdir")) / "old").write_text("old ")
    next(lab.dir.glob("ext4-*/lowerdir/old")).chmod(0o666)
    run = lab.run(*shell("echo new >>old; cat old"), policy=writable(base), cwd=base)
    assert run.assert_survived().lines == ["old new"]


@guest_only
def test_the_lsm_tier_refuses_a_denied_exec(lab):
    policy = {"exec": {"allow": ["sh", "echo", "sleep"]}}
    policy["rules"] = [{"id": "exec-scope", "action": "alert"}]
    daemon = lab.daemon(policy)
    script = "/bin/touch made; echo $?; busybox touch made; echo $?; busybox echo allowed"
    assert daemon.sandbox().run("/bin/sh", "-c", script).lines == ["126", "126", "allowed"]
    alert = daemon.wait_for("alert", rule="exec-scope")
    assert evidence(alert)["prevented"] and not (lab.work / "made").exists()
    assert alert["process"]["argv"] == ["/bin/touch", "made"]


@guest_only
@pytest.mark.smoke
def test_a_rule_that_kills_for_a_door_has_the_lsm_tier_shut_it(lab):
    policy = rule("file", {"sensitive": True})
    outsider = lab.start("sleep", LINGER, uid=65534)
    run = lab.run("cat", f"/proc/{outsider.pid}/environ", policy=policy).assert_killed("mine")
    assert "tried to open" in run.report["reason"]
