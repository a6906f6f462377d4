"""Patterns in the lists of files, as the hooks match them."""

import random

import pytest
from support import BASE_TIER, guest_only, open_to_all, python, shell, skip_if_unsupported

from lab.frames import recorded_acts
from lab.process import lingering

TIERS = pytest.mark.parametrize("flags", [BASE_TIER, pytest.param([], marks=guest_only)])
MOVE = 4
UNSCORED = [{"id": "file-scope", "on": "file", "where": {"denied": True}, "action": "alert"}]


def denials(lab, *argv, flags=(), **files):
    """The events of the acts that these lists deny."""
    recording = lab.dir / lab.unique("recording")
    policy = {"files": files, "rules": UNSCORED}
    lab.run(*argv, policy=policy, flags=["--record", recording, *flags]).succeed()
    return [event for event in recorded_acts(recording, "file") if event.get("denied")]


def brief(lab, events):
    return [(e["path"].removeprefix(f"{lab.work}/"), e.get("entry")) for e in events]


def make(lab, *names):
    for name in names:
        (lab.work / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / name).write_text("secret")
    open_to_all(lab.work)


@TIERS
def test_a_pattern_holds_for_later_files_and_through_links_and_renames(lab, flags):
    make(lab, "a/.env", "b/.env", "a/.envrc", "a/public.pem")
    script = """
        cat a/.envrc a/public.pem
        echo >new.pem; cat new.pem
        ln -s a/.env soft; cat soft
        ln a/.env hard
        mv b/.env plain
        mv a c
    """
    read = {"deny": [".env", "*.pem"], "allow": ["public.pem"]}
    found = denials(lab, *shell(script), flags=flags, read=read)
    assert brief(lab, found) == [
        ("new.pem", "*.pem"),
        ("a/.env", ".env"),
        ("a/.env", ".env"),
        ("b/.env", ".env"),
    ]
    assert [bool(e.get("prevented")) for e in found] == [not flags] * 4
    assert (lab.work / "plain").exists() == bool(flags)


@TIERS
def test_a_directory_cannot_be_moved_out_of_a_pattern_or_into_one(lab, flags):
    make(lab, "r/.git/config", "x/hooks/pre-commit", "keys/a/k.pem", "keys/b/k.pem", "keys/notes")
    script = """
        mv r q; mv keys/a keys/c; mv keys/notes notes
        mv q/.git q/git
        mv x .git
        mv keys/b b; true
    """
    lists = {"read": {"deny": [f"{lab.work}/keys/**/*.pem"]}, "write": {"deny": [".git/hooks/*"]}}
    found = denials(lab, *shell(script), flags=flags, **lists)
    assert brief(lab, found) == [
        ("q/.git", ".git/hooks/*"),
        (".git", ".git/hooks/*"),
        ("keys/b", f"{lab.work}/keys/**/*.pem"),
    ]
    assert {e["forbidden"] for e in found} == {MOVE}


def test_a_pattern_beats_an_allowed_directory_and_an_allowed_file_beats_it(lab):
    make(lab, "a.pem", "b.pem", "closed/x.txt", "closed/y")
    read = {
        "deny": ["*.pem", f"{lab.work}/closed"],
        "allow": ["/", str(lab.work), f"{lab.work}/b.pem", f"{lab.work}/closed/*.txt"],
    }
    found = denials(lab, *shell("cat a.pem b.pem closed/x.txt closed/y; true"), read=read)
    assert brief(lab, found) == [("a.pem", "*.pem"), ("closed/y", f"{lab.work}/closed")]


def test_a_path_too_long_to_match_is_denied(lab):
    script = """
        import os
        for name in [".ssh"] + ["d" * 250] * 5:
            os.mkdir(name)
            os.chdir(name)
        open("key", "w").close()
        try:
            open("key")
        except PermissionError:
            pass
    """
    found = denials(lab, *python(script), read={"deny": [".ssh"], "allow": ["/", str(lab.work)]})
    assert found and found[-1]["path"].endswith("d/key") and found[-1]["truncated"]


def test_a_symlink_in_a_patterns_base_is_followed(lab):
    make(lab, "real/x/key", "real/x/other")
    (lab.work / "link").symlink_to("real")
    entry = f"{lab.work}/link/*/key"
    found = denials(lab, *shell("cat link/x/other link/x/key; true"), read={"deny": [entry]})
    assert brief(lab, found) == [("real/x/key", entry)]


@TIERS
@pytest.mark.slow
def test_a_pattern_makes_canaries(lab, flags):
    make(lab, "a/b/wallet.dat", "a/b/wallet.txt")
    options = {"policy": {"files": {"canaries": ["wallet*.dat"]}}, "flags": flags}
    lab.run("cat", "a/b/wallet.txt", **options).assert_survived()
    assert lab.run("cat", "a/b/wallet.dat", **options).assert_killed("canary").out == ""
    run = lab.run(*lingering("ring_open", "plain", "a/b/wallet.dat"), **options)
    skip_if_unsupported(run).assert_killed("canary")


@pytest.mark.slow
def test_a_pattern_is_one_mistake_and_its_advice_works(lab):
    make(lab, "a/x.pem", "b/y.pem")
    read = {"deny": ["*.pem"]}
    run = lab.run(*shell("cat a/x.pem b/y.pem; true"), policy={"files": {"read": read}})
    denial, _ = run.assert_survived(alerts=["file-scope"]).report["denied"]
    assert len(run.alerts) == 1
    assert f'add "{lab.work}/a/x.pem" to files.read.allow' in denial["reason"]
    read["allow"] = [f"{lab.work}/a/x.pem"]
    lab.run("cat", "a/x.pem", policy={"files": {"read": read}}).assert_survived()


def test_the_hooks_match_as_a_plain_reference_does(lab):
    def covers(pattern, names):
        if not pattern or not names:
            return not pattern
        if pattern[0] == "**":
            return covers(pattern[1:], names) or covers(pattern, names[1:])
        head, star, tail = pattern[0].partition("*")
        fits = names[0].startswith(head) and names[0][len(head) :].endswith(tail)
        return (fits if star else names[0] == head) and covers(pattern[1:], names[1:])

    dice = random.Random(15)
    names = ["q", "qz", "qzqx", "xqz.j", "zzqzzqzz.j", "zzqzzqzzq.jq", "qé"]
    parts = [*names, "qzq*", "*z.j", "zzq*.jq", "*.jq", "*qé"]
    paths = {"/".join(dice.choices(names, k=3)) for _ in range(200)}
    patterns = [dice.choice(["/", "/**/", "/*/"]).join(dice.choices(parts, k=2)) for _ in range(12)]
    make(lab, *paths)
    policy = {
        "files": {"watch": {"s": patterns}},
        "rules": [{"id": "mine", "on": "file", "where": {"set": "s"}, "action": "alert"}],
    }
    recording = lab.dir / "recording"
    lab.run("cat", *paths, policy=policy, flags=["--record", recording]).succeed()
    seen = {event["path"] for event in recorded_acts(recording, "file")}
    whole = [f"{lab.work}/{path}" for path in paths]
    expected = {
        path
        for path in whole
        if any(covers(["**", *p.split("/")], path.split("/")[1:]) for p in patterns)
    }
    assert seen == expected and 20 < len(expected) < len(paths) - 20


def test_what_landlock_refuses_is_prevented_and_unpermitted_only_if_it_is(lab):
    out = lab.directory("out")
    (out / "closed").mkdir(0o755)
    for name, mode in ("open", 0o666), ("roots", 0o644):
        (out / name).touch()
        (out / name).chmod(mode)
    script = "cd $0; echo >open; echo >new; rm -f open; echo >roots; echo >closed/new; true"
    write = {"allow": [str(lab.work)]}
    found = denials(lab, *shell(script), out, flags=BASE_TIER, write=write, refuse=True)
    assert [(e["path"], e.get("prevented"), e.get("unpermitted")) for e in found] == [
        (f"{out}/{name}", True, unpermitted)
        for name, unpermitted in [
            ("open", None),
            ("new", None),
            ("open", None),
            ("roots", True),
            ("closed/new", True),
        ]
    ]
