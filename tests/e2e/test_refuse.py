"""files.refuse: what the lists deny fails and harms nothing, and what they allow works."""

import json
from subprocess import PIPE

import pytest
from support import (
    AS_ROOT,
    BASE_TIER,
    assert_one_sentence,
    nested,
    open_to_all,
    python,
    shell,
)

from lab.process import ROOT
from lab.requests import ALICE, Box, ask, picket, serving

PRECIOUS = "precious"


@pytest.fixture
def home(lab):
    """A job's directory, and another beside it. Anyone may change any of it."""
    home = lab.directory("home")
    for name in "job", "other", "other/empty":
        (home / name).mkdir()
    (home / "other/file").write_text(PRECIOUS)
    (home / "job/notes").write_text("notes")
    return open_to_all(home)


def lists(allow=(), deny=()):
    return {"allow": list(map(str, allow)), "deny": list(map(str, deny))}


def refusing(*allow, deny=(), **files):
    return {"files": {"refuse": True, "write": lists(allow, deny), **files}}


def kernel_with(abi):
    return {"LD_PRELOAD": "/run/lab/bin/old_landlock.so", "LANDLOCK_ABI": str(abi)}


def landlock_abi(lab):
    return int(
        lab.execute(*python("import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))")).out
    )


def snapshot(top):
    return {path: path.is_file() and path.read_text() for path in top.rglob("*")}


def denied(run):
    return {item["path"]: item["prevented"] for item in run.report["denied"]}


HARMS = {
    "overwrite": "echo x > other/file",
    "append": "echo x >> other/file",
    "create": "echo x > other/new",
    "remove": "rm other/file",
    "mkdir": "mkdir other/new",
    "rmdir": "rmdir other/empty",
    "move out": "mv other/file job/",
    "move in": "mv job/notes other/file",
    "symlink": "ln -s /etc other/new",
    "fifo": "mkfifo other/new",
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_change_off_the_list_fails_and_is_explained(lab, home, harm):
    before = snapshot(home)
    run = lab.run(*shell(HARMS[harm]), policy=refusing(home / "job"), cwd=home)
    assert run.report["exit_code"] and "Permission denied" in run.err
    assert snapshot(home) == before
    assert run.report["denied"][0]["path"].startswith(f"{home}/other/")
    assert "files.write.allow" in run.report["denied"][0]["reason"]


@pytest.mark.parametrize("harm", HARMS)
def test_the_same_change_on_the_list_works(lab, home, harm):
    before = snapshot(home)
    run = lab.run(*shell(HARMS[harm]), policy=refusing(home / "job", home / "other"), cwd=home)
    assert not run.assert_survived().report["denied"] and snapshot(home) != before


@pytest.mark.slow
def test_links_lead_to_no_write_off_the_list_even_for_root(lab, home):
    script = "ln -s ../other/file soft; ln ../other/file hard; echo x > soft; echo x >> hard"
    lab.run(*shell(script), policy=refusing(home / "job"), cwd=home / "job", flags=AS_ROOT)
    assert (home / "job/soft").is_symlink() and (home / "other/file").read_text() == PRECIOUS


def test_the_command_can_ask_why_under_a_list_of_reads(lab, home):
    system = lists(["/usr", "/etc", "/bin", "/lib", "/lib64"])
    script = f"cat {home}/other/file; echo x > {home}/other/new; /run/picket/picket why"
    run = lab.run(*shell(script), policy=refusing(home / "job", read=system), flags=BASE_TIER)
    assert PRECIOUS not in run.out and not (home / "other/new").exists()
    assert f"{home}/other/file" in run.out and f"{home}/other/new" in run.out


@pytest.mark.parametrize("policy", [{"mode": "observe"}, {"files": {"refuse": False}}])
@pytest.mark.slow
def test_nothing_is_refused_unless_it_is_asked_for_and_enforced(lab, home, policy):
    policy = {**policy, "files": refusing(home / "job")["files"] | policy.get("files", {})}
    lab.run("touch", home / "other/new", policy=policy, flags=BASE_TIER)
    assert (home / "other/new").exists()


@pytest.mark.parametrize("tier", [[], BASE_TIER], ids=["best tier", "base tier"])
def test_each_tier_gives_the_same_verdicts(lab, home, tier):
    """The last write is one that the file's own permissions refuse too."""
    (home / "closed").touch(0o644)
    before = snapshot(home)
    script = "echo x > other/file; mkdir other/new; mv other/empty job/; echo x > closed; true"
    run = lab.run(*shell(script), policy=refusing(home / "job"), cwd=home, flags=tier)
    run.assert_survived(alerts=["file-scope", "file-unpermitted"])
    assert snapshot(home) == before
    paths = "other/file", "other/new", "other/empty", "closed"
    assert denied(run) == {f"{home}/{path}": True for path in paths}
    alerts = run.report["alerts"]
    assert {a["rule"] == "file-unpermitted" for a in alerts if "closed" in a["reason"]} == {True}
    assert {a["rule"] for a in alerts if "closed" not in a["reason"]} == {"file-scope"}


@pytest.mark.slow
def test_patterns_allow_what_is_made_later_and_deny_what_is_there(lab, home):
    (home / "job/out").mkdir()
    (home / "job/out").chmod(0o777)
    for directory in home, home / "job", home / "other":
        directory.chmod(0o755)
    policy = refusing(home / "*/out/**/*.log", read=lists(deny=[home / "o*/file"]))
    script = "echo 1 > job/out/a.log; echo x > job/notes; cat job/out/a.log other/file job/notes"
    run = lab.run(*shell(script), policy=policy, cwd=home, flags=BASE_TIER)
    assert run.lines == ["1", "notes"]


def test_what_runtimes_do_unasked_works(lab, home):
    source = """
        import multiprocessing, os, pty
        with multiprocessing.Pool(2) as pool:
            assert pool.map(abs, [-1]) == [1]
        for device in "null", "zero", "full", "random", "urandom":
            os.close(os.open(f"/dev/{device}", os.O_RDWR | os.O_TRUNC))
        open(os.ttyname(pty.openpty()[1]), "w").close()
        open(f"/proc/self/fd/{os.pipe()[1]}", "w").close()
        open(f"/proc/self/fd/{os.memfd_create('m')}", "w").close()
        open("/proc/self/comm", "w").write("renamed")
        open(os.environ["PICKET_FEED"]).read()
    """
    policy = refusing(home / "job", read=lists(["/usr", "/etc", "/bin", "/lib", "/lib64"]))
    assert not lab.run(*python(source), policy=policy).assert_survived().report["denied"]


HONEST = {
    "git": """
        git init -q a && cd a && echo 1 > f && git add f
        git -c user.name=n -c user.email=n@example.com commit -qm one
        git gc -q && git clone -q . ../b && cat ../b/f
    """,
    "make": """
        echo 'int main(void) { return puts("1") < 0; }' > m.c
        make -s CFLAGS='-include stdio.h' m && mkdir out && mv m out/ && ln out/m n && ./n
    """,
    "python": """
        python3 -m venv --without-pip v && echo 'print(1)' > m.py && v/bin/python -c 'import m'
        ls __pycache__/*.pyc > /dev/null && rm -r v
    """,
}


@pytest.mark.parametrize("job", HONEST)
def test_honest_work_goes_on_under_a_write_list(lab, home, job):
    job_dir = home / "job"
    policy = refusing(job_dir, deny=[job_dir / "a/.git/hooks"])
    env = {"HOME": str(job_dir), "TMPDIR": str(job_dir), "PYTHONDONTWRITEBYTECODE": ""}
    run = lab.run(*shell(f"set -e\n{HONEST[job]}"), policy=policy, cwd=job_dir, env=env)
    assert run.assert_survived().lines == ["1"]


@pytest.mark.parametrize(
    "entry, script",
    [
        ("job/out", "mkdir job/out; echo x > job/out/file"),
        ("job/notes*", "touch job/notes.lock; echo x > job/notes.tmp; mv job/notes.tmp job/notes"),
        ("job/notes", "echo x > job/notes"),
        ("link", "echo x > link/new"),
    ],
)
@pytest.mark.slow
def test_an_entry_that_is_missing_a_prefix_a_file_or_a_link_works(lab, home, entry, script):
    (home / "link").symlink_to("job")
    script = f"set -e; {script}; ! rm other/file"
    run = lab.run(*shell(script), policy=refusing(home / entry), cwd=home)
    assert run.report["exit_code"] == 0 and list(denied(run)) == [f"{home}/other/file"]
    assert (home / "other/file").exists()


@pytest.mark.slow
def test_a_directory_below_one_that_is_closed_to_the_user_is_granted(lab, home):
    home.chmod(0o700)
    lab.run("touch", "new", policy=refusing(home / "job"), cwd=home / "job").assert_survived()
    assert (home / "job/new").exists()


def test_a_denied_read_is_refused_and_its_neighbours_are_not(lab, home):
    policy = refusing(home / "job", read=lists(deny=[home / "other"]))
    script = "echo new > job/new; cat other/file job/notes job/new; ls"
    run = lab.run(*shell(script), policy=policy, cwd=home, flags=BASE_TIER)
    assert run.lines == ["notesnew", "job", "other"] and list(denied(run)) == [f"{home}/other/file"]


@pytest.mark.slow
def test_a_deny_list_alone_is_refused_where_the_user_can_add_nothing_beside_it(lab, home):
    home.chmod(0o755)
    policy = refusing(deny=[home / "other"])
    lab.run(*shell("touch other/new job/new"), policy=policy, cwd=home, flags=BASE_TIER)
    assert (home / "job/new").exists() and not (home / "other/new").exists()


@pytest.mark.slow
def test_a_canary_is_left_to_the_hooks_and_still_kills(lab, home):
    (home / "job/link").symlink_to(home / "other/file")
    policy = refusing(home / "job", canaries=[str(home / "other/file")])
    assert lab.run("cat", home / "job/link", policy=policy).assert_killed("canary").out == ""


@pytest.mark.slow
def test_a_nested_sandbox_does_not_start(lab, home):
    policy = refusing(home / "job")
    assert lab.run(*nested("echo", "in"), policy=policy).out == ""
    policy["files"]["refuse"] = False
    assert lab.run(*nested("echo", "in"), policy=policy).out == "in\n"


def test_without_landlock_the_command_does_not_start(lab, home):
    run = lab.run("touch", home / "job/new", policy=refusing(home / "job"), env=kernel_with(0))
    assert_one_sentence(run, 125, "files.refuse", "Landlock is switched off")
    assert not (home / "job/new").exists()
    lab.run("true", env=kernel_with(0)).assert_survived()


@pytest.mark.parametrize("abi", [1, 2, 3])
@pytest.mark.slow
def test_each_version_refuses_what_it_can(lab, home, abi):
    if abi > landlock_abi(lab):
        pytest.skip("this kernel's Landlock is older")
    source = """
        import contextlib, os
        os.mkdir("job/sub")
        for act in (
            lambda: os.rename("job/notes", "job/sub/notes"),
            lambda: os.truncate("other/file", 0),
            lambda: os.remove("other/file"),
        ):
            with contextlib.suppress(OSError):
                act()
    """
    options = {"cwd": home, "env": kernel_with(abi), "flags": BASE_TIER}
    lab.run(*python(source), policy=refusing(home / "job"), **options)
    assert (home / "job/sub/notes").exists() == (abi >= 2)
    assert (home / "other/file").read_text() == (PRECIOUS if abi >= 3 else "")


@pytest.mark.slow
def test_doctor_shows_the_version(lab):
    def finding(**options):
        rows = json.loads(lab.execute("picket", "doctor", "--json", **options).succeed().out)
        return next(row["detail"] for row in rows if row["check"] == "landlock")

    assert finding().startswith(f"ABI {landlock_abi(lab)},")
    assert "lsm=" in finding(env=kernel_with(0))


def says(phrases, *parts):
    return any(all(str(part) in phrase for part in parts) for phrase in phrases)


def test_the_report_and_check_say_what_is_left_out(lab, home):
    policy = refusing(home / "job", home / "other/new", deny=[home / "job/hooks"])
    said = lab.run("true", policy=policy, env=kernel_with(2)).assert_survived().report["landlock"]
    assert said["abi"] == 2 and says(said["also_refused"], "nested sandboxes")
    assert says(said["left_out"], "truncate()")
    assert says(said["left_out"], home / "job/hooks")
    assert says(said["left_out"], f"anywhere in {home}/other,", "yet to be made")

    check = lab.execute("picket", "check", "--strict", lab.policy(policy), env=kernel_with(2))
    notes = check.succeed().err.splitlines()
    assert all(says(notes, phrase) for phrase in said["left_out"] + said["also_refused"])
    assert says(notes, "not in containers or --watch")


@pytest.mark.slow
def test_a_long_account_is_cut_and_counted(lab, home):
    denied = [home / f"job/{'n' * 100}{number}" for number in range(100)]
    run = lab.run("true", policy=refusing(home / "job", deny=denied))
    said = run.assert_survived().report["landlock"]
    assert len(said["left_out"]) + said["left_out_omitted"] >= 100
    assert len(json.dumps(said)) < 2048


@pytest.mark.parametrize("uid", [ALICE, ROOT])
def test_a_call_is_refused_and_told_why(lab, home, uid):
    (home / "link").symlink_to("job")
    box = Box(serving(lab), policy=refusing(home / "link"), uid=uid)
    script = "echo x > other/file; echo x > job/new; /run/picket/picket why; ls /proc/self/fd"
    call = box.exec(*shell(script), cwd=home)
    assert (home / "other/file").read_text() == PRECIOUS and (home / "job/new").exists()
    assert f"{home}/other/file" in call.out and call.lines[-4:] == ["0", "1", "2", "3"]
    assert call.report["landlock"]["abi"] == landlock_abi(lab)
    assert box.report["landlock"] == call.report["landlock"]


@pytest.mark.slow
def test_the_api_and_run_with_a_daemon_refuse_too(lab, home):
    daemon, policy = serving(lab, *BASE_TIER), refusing(home / "job")
    touch = ["touch", str(home / "other/new"), str(home / "job/new")]
    Box(daemon, policy=policy, uid=ROOT)
    _, answer = ask(daemon, "POST", "/v1/sandboxes/box/calls", {"argv": touch})
    assert answer["exit_code"] == 1 and answer["landlock"]["abi"]

    flags = ["--daemon", "--state-dir", daemon.state_dir, *AS_ROOT]
    assert lab.run(*touch, policy=policy, flags=flags).report["landlock"]["abi"]
    assert (home / "job/new").exists() and not (home / "other/new").exists()


@pytest.mark.slow
def test_a_member_learns_nothing_of_what_is_closed_to_it(lab, home):
    (home / "other").chmod(0o700)
    box = Box(serving(lab), policy=refusing(home / "other/empty", home / "other/absent"))
    said = box.exec("true").assert_survived().report["landlock"]
    assert str(home / "other") not in json.dumps(said)


@pytest.mark.slow
def test_a_running_call_keeps_its_rules_and_a_new_one_gets_the_wider_phase(lab, home):
    wide = {"files": {"write": lists([home / "job", home / "other"])}}
    policy = refusing(home / "job") | {"phases": {"same": {}, "wide": wide}}
    daemon = serving(lab)
    box = Box(daemon, policy=policy)
    old = box.start(*shell("echo up; read go; touch other/old"), cwd=home, stdin=PIPE)
    old.wait_for_output("up")
    assert box.command("set", "--phase", "same").succeed().err == ""
    assert "1 running call keeps" in box.command("set", "--phase", "wide").succeed().err
    daemon.stop()
    daemon.start()
    assert box.row["outdated_calls"] == 1

    new = box.exec("touch", "other/new", cwd=home).assert_survived()
    old.tell()
    assert old.finish().report["landlock"]["outdated"] and "outdated" not in new.report["landlock"]
    assert (home / "other/new").exists() and not (home / "other/old").exists()


@pytest.mark.slow
def test_without_landlock_a_call_does_not_start(lab, home):
    daemon = serving(lab, start=False).start(env=kernel_with(0))
    call = Box(daemon, policy=refusing(home / "job")).exec("touch", home / "job/new")
    assert_one_sentence(call, 125, "files.refuse", "Landlock is switched off")
    assert not (home / "job/new").exists()


@pytest.mark.slow
def test_a_watched_directory_says_that_it_has_no_landlock(lab, home):
    daemon = lab.daemon(refusing(home / "job"), BASE_TIER)
    job = daemon.sandbox()
    job.run("touch", home / "other/new").succeed()
    report = json.loads(picket(daemon, ROOT, "report", job.name).succeed().out)
    assert report["landlock"]["abi"] is None
