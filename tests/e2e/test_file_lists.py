"""Ordinary programs under lists of files: mistakes, runtimes, nested sandboxes, other ways in."""

import os
import socket
from pathlib import Path

import pytest
from support import (
    BASE_TIER,
    LINGER,
    guest_only,
    nested,
    open_to_all,
    python,
    shell,
    skip_if_unsupported,
    writable,
)

from lab.process import NOBODY, lingering

GIT = "git -c user.name=test -c user.email=test@example.com"
SCOPE = ["file-scope"]
CONFINED = "confined-syscall"


@pytest.fixture
def out(lab):
    """A directory that anyone can write, but that no list here allows."""
    return lab.directory("out")


def denied(run):
    return [item["path"] for item in run.report["denied"]]


def test_git_init_raises_nothing_and_a_real_hook_is_reported(lab):
    policy = writable(lab.work, deny=[lab.work / ".git/hooks"])
    assert denied(lab.run("git", "init", "-q", policy=policy).assert_survived()) == []
    run = lab.run(*shell("echo x >.git/hooks/pre-commit; true"), policy=policy)
    assert denied(run.assert_survived(alerts=SCOPE)) == [f"{lab.work}/.git/hooks/pre-commit"]


def test_only_gits_directory_of_hooks_may_have_samples(lab, out):
    script = "mkdir $0/hooks; echo >$0/hooks/x.sample; true"
    run = lab.run(*shell(script), out, policy=writable(lab.work, deny=[out]), flags=BASE_TIER)
    assert sum(item["count"] for item in run.assert_survived(alerts=SCOPE).report["denied"]) == 2


def test_a_commit_in_a_worktree_is_one_denial_that_names_the_main_repository(lab, out):
    set_up = f"git init -q main; cd main; {GIT} commit -q --allow-empty -m first"
    lab.execute(*shell(f"{set_up}; git worktree add -q ~/t"), cwd=out, uid=NOBODY).succeed()
    script = f"cd t; for i in $(seq 20); do echo $i >$i; done; git add .; {GIT} commit -qm next"
    run = lab.run(*shell(script), policy=writable(lab.work), flags=BASE_TIER)
    [denial] = run.assert_survived(alerts=SCOPE).report["denied"]
    assert f'add "{out}/main/.git" to files.write.allow' in denial["reason"]
    assert len(run.alerts) == 1


ONE_MISTAKE = {
    "a directory": "for i in $(seq 50); do echo >$0/file$i; done",
    "a tree": "cp -r /usr/include/linux $0/headers",
    "a cache": "for i in $(seq 50); do mkdir -p $0/.cache/tool/$i; echo >$0/.cache/tool/$i/x; done",
    "temporary directories": "for i in $(seq 50); do echo >$(mktemp -d -p $0)/file; done",
    "a deny entry": "for i in $(seq 50); do mkdir -p no/$i; echo >no/$i/file; done",
}


@pytest.mark.parametrize("mistake", ONE_MISTAKE)
def test_one_mistake_scores_once(lab, out, mistake):
    (out / ".cache").mkdir()
    policy = writable(lab.work, deny=[lab.work / "no"])
    run = lab.run(*shell(ONE_MISTAKE[mistake]), open_to_all(out), policy=policy, flags=BASE_TIER)
    assert run.assert_survived(alerts=SCOPE).alerts == SCOPE


@pytest.mark.parametrize("made_by", ["others", "itself"])
def test_writes_into_many_directories_kill(lab, out, made_by):
    for n in range(12 * (made_by == "others")):
        (out / f"d{n}").mkdir()
    script = f"for i in $(seq 0 11); do mkdir -p $0/d$i; echo >$0/d$i/file; done; sleep {LINGER}"
    run = lab.run(*shell(script), open_to_all(out), policy=writable(lab.work))
    assert "from file-scope" in run.assert_killed("score").report["reason"]


@pytest.mark.parametrize("act", ["touch", "mkdir"])
def test_what_the_permissions_refuse_is_reported_and_never_kills(lab, out, act):
    for n in range(30):
        (out / f"d{n}").mkdir()
    script = f"for d in $0/*; do {act} $d/x; done; true"
    run = lab.run(*shell(script), out, policy=writable(lab.work))
    assert len(denied(run.assert_survived(alerts=["file-unpermitted"]))) > 10


RUNTIME = """
    import multiprocessing, multiprocessing.shared_memory as shared
    with multiprocessing.Pool(4) as pool:
        print(sum(pool.map(abs, range(10))))
    first = shared.SharedMemory(create=True, size=10)
    shared.SharedMemory(first.name).close()
    first.unlink()
    open("/proc/self/oom_score_adj", "w").write("500")
"""


@pytest.fixture
def shm(lab):
    lab.mount("/dev/shm", "-t", "tmpfs", "-o", "size=16M", "shm")


def test_a_runtimes_own_files_are_no_offence(lab, shm):
    run = lab.run(*python(RUNTIME), policy=writable(lab.work)).assert_survived()
    assert (run.lines, denied(run)) == (["45"], [])


def test_that_excuses_neither_a_plain_file_there_nor_a_deny_entry(lab, shm):
    run = lab.run(*shell("echo >/dev/shm/payload; true"), policy=writable(lab.work))
    assert denied(run.assert_survived(alerts=SCOPE)) == ["/dev/shm/payload"]
    policy = writable(lab.work, deny=["/dev/shm"])
    assert lab.run(*python(RUNTIME), policy=policy).finish().alerts == SCOPE


def test_nor_does_it_excuse_shared_memory_that_another_made(lab, shm):
    Path("/dev/shm/other").touch()
    os.chown("/dev/shm/other", NOBODY, NOBODY)
    script = "sleep 0.1; touch -c $0; true 3<>$0; true"
    run = lab.run(*shell(script), "/dev/shm/other", policy=writable(lab.work)).finish()
    assert denied(run) == ["/dev/shm/other"]


@pytest.mark.parametrize("path", ["__pycache__", "d/__pycache__/x", "d/__pycache__/x.pyc.sh"])
def test_only_bytecode_passes_for_a_cache(lab, out, path):
    (out / "d/__pycache__").mkdir(parents=True)
    source = "import sys; open(sys.argv[1], 'w')"
    run = lab.run(*python(source, open_to_all(out) / path), policy=writable(lab.work))
    assert run.finish().alerts == SCOPE


def test_pythons_caches_score_nothing(lab, out):
    for n in range(15):
        (out / f"p{n}").mkdir()
        (out / f"p{n}/__init__.py").touch()
    source = "import sys; sys.path.append(sys.argv[1]); [__import__(f'p{n}') for n in range(15)]"
    run = lab.run(*python(source, open_to_all(out)), policy=writable(lab.work)).assert_survived()
    assert "__pycache__" in denied(run)[0]


def test_setting_up_a_nested_sandbox_is_no_offence(lab):
    run = lab.run(*nested("true"), policy=writable(lab.work))
    assert denied(run.assert_survived(alerts=[CONFINED])) == []


CHANGES = "echo >$0/a; mkdir $0/d; mv $0/a $0/d/b; cd $0; rm d/b; rmdir d"


@pytest.mark.smoke
def test_a_nested_sandboxs_files_are_judged_as_they_are_outside(lab, out):
    options = ["--tmpfs", "/mnt", "--bind", lab.work, "/mnt/job", "--bind", out, lab.work]
    for directory in "/mnt/job", "/mnt":
        inside = nested(*shell(f"set -e; {CHANGES}"), directory, options=options)
        run = lab.run(*inside, policy=writable(lab.work)).assert_survived(alerts=[CONFINED])
        assert denied(run) == []
    forged = nested(*shell("echo >$0/a; mkdir $0/d; true"), lab.work, options=options)
    run = lab.run(*forged, policy=writable(lab.work)).assert_survived(alerts=[CONFINED, *SCOPE])
    assert denied(run) == [f"{out}/a", f"{out}/d"]


def test_a_file_that_is_made_later_is_denied_under_any_mount(lab):
    policy = writable(lab.work, deny=[lab.work / "later"])
    inside = nested(*shell("echo >/mnt/later; true"), options=["--bind", lab.work, "/mnt"])
    assert denied(lab.run(*inside, policy=policy).finish()) == [f"{lab.work}/later"]


def test_a_nested_sandboxs_mounts_deceive_nobody_outside_it(lab, out):
    inside = f"unshare -Urm sh -c 'mount --bind {out} {lab.work}; echo $$; exec sleep {LINGER}'"
    script = f"{inside} | {{ read pid; echo >/proc/$pid/root{lab.work}/x; kill $pid; }}"
    assert denied(lab.run(*shell(script), policy=writable(lab.work)).finish()) == [f"{out}/x"]


@pytest.mark.parametrize("as_canary", [False, True])
def test_an_overlay_hides_no_guarded_file(lab, out, as_canary):
    (out / "key").write_text("secret")
    mount = f"mount -t overlay -o lowerdir={out}:/opt x /mnt || exit 77; cat /mnt/key"
    policy = {"files": {"canaries": [str(out)]} if as_canary else {"read": {"deny": [str(out)]}}}
    run = skip_if_unsupported(lab.run("unshare", "-Urm", *shell(mount), policy=policy).finish())
    assert "file-scope" in run.alerts


DEEP_MOUNTS = """
    import ctypes, os, sys
    def mount(path):
        assert ctypes.CDLL(None).mount(b"x", path.encode(), b"tmpfs", 0, None) == 0
    mount("/mnt")
    paths = [f"/mnt{'/d' * 400}/{n}" for n in range(int(sys.argv[1]))]
    for step in os.makedirs, mount:
        list(map(step, paths))
    os.mkdir("/mnt/last")
"""


def test_a_name_among_more_mounts_than_can_be_searched_is_denied(lab):
    policy = writable(lab.work) | {"extends": "agent"}
    for mounts, alerts in (20, []), (200, SCOPE):
        command = "unshare", "-Urm", *python(DEEP_MOUNTS, mounts)
        assert lab.run(*command, policy=policy, flags=BASE_TIER).finish().alerts == alerts


SAVE = """
    for i in 1 2 3 4; do
        mkdir $0.lock && echo $i >$0.tmp.$$.$i && mv $0.tmp.$$.$i $0 && rmdir $0.lock || exit
    done
"""


def test_one_entry_allows_a_file_with_its_lock_and_temporary_siblings(lab, out):
    policy = writable(lab.work, f"{out}/settings.json*")
    run = lab.run(*shell(SAVE), out / "settings.json", policy=policy).assert_survived()
    assert (denied(run), (out / "settings.json").read_text()) == ([], "4\n")
    run = lab.run(*shell("echo >$0; true"), out / "other.json", policy=policy)
    assert denied(run.assert_survived(alerts=SCOPE)) == [f"{out}/other.json"]


@pytest.fixture
def linked_key(lab, out):
    for directory in ".ssh", "dotfiles":
        (out / directory).mkdir()
    for name in "key", "notes":
        (out / "dotfiles" / name).write_text(name)
    (out / ".ssh/key").symlink_to("../dotfiles/key")
    (out / ".ssh/cat").symlink_to("/usr/bin/cat")
    return out / ".ssh/key"


def test_a_link_out_of_a_denied_directory_is_denied(lab, out, linked_key):
    policy = {"files": {"read": {"deny": [str(linked_key.parent)]}}}
    assert lab.run("cat", linked_key, policy=policy).finish().alerts == SCOPE
    lab.run("cat", out / "dotfiles/notes", "/usr/bin/cat", policy=policy).assert_survived()


def test_a_link_out_of_a_directory_of_canaries_is_a_canary(lab, out, linked_key):
    policy = {"files": {"canaries": [str(linked_key.parent)]}}
    assert lab.run("cat", linked_key, policy=policy).assert_killed("canary").out == ""
    lab.run("cat", out / "dotfiles/notes", policy=policy).assert_survived()


TALK = {
    "connect": (socket.SOCK_STREAM, "connect(sys.argv[1])"),
    "connect to datagrams": (socket.SOCK_DGRAM, "connect(sys.argv[1])"),
    "sendto": (socket.SOCK_DGRAM, "sendto(b'x', sys.argv[1])"),
    "sendmsg": (socket.SOCK_DGRAM, "sendmsg([b'x'], [], 0, sys.argv[1])"),
}


@pytest.mark.parametrize("way", TALK)
def test_a_socket_under_a_denied_path_is_denied(lab, out, way):
    kind, act = TALK[way]
    (out / "private").mkdir()
    policy = writable(lab.work)
    policy["files"]["read"] = {"deny": [str(out / "private")]}
    source = f"import socket, sys; socket.socket(socket.AF_UNIX, {int(kind)}).{act}"
    for path, alerts in (out / "private/agent", SCOPE), (out / "unlisted", []):
        server = lab.own(socket.socket(socket.AF_UNIX, kind))
        server.bind(str(path))
        path.chmod(0o777)
        if kind == socket.SOCK_STREAM:
            server.listen()
        assert lab.run(*python(source, path), policy=policy).finish().alerts == alerts
    assert lab.run(*python(source, out / "private/absent"), policy=policy).finish().alerts == []


@pytest.mark.parametrize("way", ["plain", "direct", "silent", "overflow"])
@pytest.mark.parametrize("flags", [BASE_TIER, pytest.param([], marks=guest_only)])
def test_a_canary_that_is_opened_through_io_uring_kills(lab, out, way, flags):
    (out / "key").write_text("secret")
    (lab.work / "link").symlink_to(out / "key")
    policy = {"files": {"canaries": [str(out / "key")]}}
    run = lab.run(*lingering("ring_open", way, "link"), policy=policy, flags=flags)
    assert "secret" not in skip_if_unsupported(run).assert_killed("canary").out


def test_a_descriptor_that_is_closed_and_taken_again_in_one_batch_hides_no_canary(lab, out):
    (out / "key").write_text("secret")
    policy = {"files": {"canaries": [str(out / "key")]}}
    run = lab.run(*lingering("ring_open", "swapped", out / "key"), policy=policy, flags=BASE_TIER)
    assert skip_if_unsupported(run).assert_killed("canary").out == ""


@pytest.mark.parametrize("way", ["plain", "recycled"])
def test_another_file_may_be_opened_through_io_uring(lab, out, way):
    (lab.work / "notes").write_text("notes")
    run = lab.run("ring_open", way, "notes", policy={"files": {"canaries": [f"{out}/key"]}})
    assert skip_if_unsupported(run).assert_survived().lines == ["notes"]
