"""Sandboxes on request: create, set, rm, leases, adoption and `run --daemon`."""

import json
import signal
import subprocess
import time

import pytest
from support import LINGER, allow, assert_one_sentence, burst, limits, python, rule, shell

from lab.cgroup import Cgroup, mount_point
from lab.containers import Host
from lab.picket import Run
from lab.process import NOBODY, ROOT, lingering
from lab.requests import ALICE, Box, connect, framed, picket, serving
from lab.waiting import wait_until

slow = pytest.mark.slow
NO_ID = rule("exec", {"program": "id"})
HOLDER = """
import socket, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
link.sendall(b"a")
print("open")
sys.stdin.readline()
try:
    link.sendall(b"b")
    link.sendall(b"c")
    print("sent")
except OSError:
    print("cut")
"""


def dest(listener):
    return f"{listener.host}:{listener.port}"


def dial(listener):
    return ["dial", "tcp", *listener.endpoint]


def phased(**phases):
    return {"phases": phases, "phase": next(iter(phases))}


def cgroup_of(box):
    return Cgroup(f"{mount_point()}{box.row['cgroup']}")


def test_each_has_its_own_policy_and_a_killed_one_stays_dead(lab):
    daemon, listener = serving(lab), lab.tcp()
    closed = Box(daemon, "closed", flags=["--label", "task=7"])
    twin = Box(daemon, "twin", flags=["--allow", dest(listener)])
    home = cgroup_of(closed).path.parent

    killed = closed.exec(*burst(listener)).assert_killed("denied-connection-burst")
    assert (listener.count, killed.report["scope"]) == (0, "sandbox")
    assert "picket: killed: denied-connection-burst" in killed.err
    twin.exec(*dial(listener), 20).assert_survived()
    assert listener.count == 20

    closed.exec("touch", "ran").assert_killed("denied-connection-burst")
    assert not (lab.work / "ran").exists() and closed.row["state"] == "killed"
    closed.command("rm").succeed()
    assert not home.exists() and list(daemon.ps()) == ["twin"]
    assert closed.report["killed_for"] == "denied-connection-burst"
    (kill,), (end,) = daemon.records("kill"), daemon.records("end")
    assert (kill["sandbox"]["labels"], kill["sandbox"]["owner"]) == ({"task": "7"}, ALICE)
    assert end["sandbox"]["id"] == kill["sandbox"]["id"]

    Box(daemon, "closed").exec("true").assert_survived()


def test_a_phase_is_in_force_when_set_returns(lab):
    daemon, mirror, api = serving(lab), lab.tcp(), lab.tcp("127.0.0.10")
    policy = phased(setup=allow(dest(mirror)), agent={})
    box = Box(daemon, policy=policy, flags=["--allow", dest(api)])
    holders = [
        box.start(*python(HOLDER, *to.endpoint), stdin=subprocess.PIPE).wait_for_output("open")
        for to in (mirror, api)
    ]

    box.command("set", "--phase", "agent").succeed()
    for holder in holders:
        holder.tell()
    assert [holder.finish().lines[-1] for holder in holders] == ["cut", "sent"]
    assert (mirror.bytes, api.bytes) == (1, 3)
    assert box.exec(*dial(mirror)).lines == ["EPERM"] and box.row["phase"] == "agent"
    record = daemon.wait_for("phase", "box")
    assert (record["previous"], record["phase"]) == ("setup", "agent")

    assert_one_sentence(box.command("set", "--phase", "grading"), 1, "grading", "setup")
    assert box.row["phase"] == "agent"
    box.command("set", "--phase", "setup").succeed()
    assert box.exec(*dial(mirror)).lines == ["ok"]


@slow
def test_a_new_policy_keeps_the_phase_the_allowance_and_the_use(lab):
    daemon, api = serving(lab), lab.tcp()
    box = Box(daemon, policy=phased(setup={}, agent={}), flags=["--allow", dest(api)])
    box.exec(*shell("head -c 3000000 /dev/zero >first")).assert_survived()
    box.command("set", "--phase", "agent").succeed()
    box.command("set", "--policy", lab.policy(phased(setup={}, agent=limits(disk="5MB")))).succeed()
    assert box.row["phase"] == "agent" and box.exec(*dial(api)).lines == ["ok"]
    box.exec(*lingering(*shell("head -c 3000000 /dev/zero >second"))).assert_killed("disk-growth")


@slow
def test_bad_input_changes_nothing(lab):
    daemon = serving(lab)
    box = Box(daemon, policy=NO_ID)
    daemon.sandbox("watched")
    broken = lab.dir / "broken.json"
    broken.write_text('{"version": 1,\n "limits": {"disc": 1}}')
    refusals = [
        (["create", "box"], 1, "in use"),
        (["create", "watched"], 1, "in use"),
        (["create", "../up"], 1, "letters"),
        (["create", "new", "--policy", broken], 1, "broken.json:2"),
        (["create", "new", "--policy", "agnet"], 1, "agent"),
        (["create", "new", "--phase", "setup"], 1, "setup"),
        (["create", "new", "--allow", "a b"], 1, "a b"),
        (["create", "new", "--label", "task"], 1, "KEY=VALUE"),
        (["create", "new", "--lease", "soon"], 2, "soon"),
        (["set", "box", "--policy", broken], 1, "broken.json:2"),
        (["set", "box"], 2, "nothing to change"),
        (["set", "new", "--phase", "x"], 1, "new"),
        (["rm", "new"], 1, "new"),
        (["exec", "new", "--", "true"], 125, "new"),
        (["exec", "box", "--tool", "pytset", "--", "true"], 125, "pytset"),
        (["exec", "box", "--call", "a b", "--", "true"], 125, "id"),
        (["exec", "box", "--timeout", "5", "--", "true"], 125, "duration"),
        (["exec", "box"], 125, "CMD"),
    ]
    for words, status, mention in refusals:
        assert_one_sentence(picket(daemon, ALICE, *words), status, mention)
    assert set(daemon.ps()) == {"box", "watched"}
    parent = cgroup_of(box).path.parent.parent
    wait_until(lambda: len(list(parent.glob("*.picket"))) == 1, "no other cgroup")
    assert daemon.records("call") == daemon.records("phase") == []
    box.exec("id").assert_killed("mine")


@slow
def test_a_lease_ends_only_what_is_left_alone(lab):
    daemon = serving(lab)
    lease = ["--lease", "2s"]
    call = Box(daemon, "b", flags=lease).start("sleep", 6)
    left = Box(daemon, "a", flags=lease)
    left.exec(*shell(f"sleep {LINGER} &")).assert_survived()
    cgroup, asked = cgroup_of(left), Box(daemon, "c", flags=lease)
    while call.alive:
        asked.command("report").succeed()
        time.sleep(0.1)
    call.assert_survived()
    assert set(daemon.ps()) == {"b", "c"} and not cgroup.path.exists()
    assert daemon.wait_for("end", "a")["outcome"] == "expired"
    wait_until(lambda: not daemon.ps(), "the others to expire")


@slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_all_of_it_outlives_a_daemon(lab, how):
    daemon, listener = serving(lab), lab.tcp()
    box = Box(daemon, policy=phased(setup=allow(dest(listener)), agent=NO_ID))
    dead = Box(daemon, "dead", NO_ID)
    dead.exec("id").assert_killed("mine")
    box.command("set", "--phase", "agent").succeed()
    script = f"echo up; read x; dial tcp {listener.host} {listener.port}; exit 3"
    call = box.start(*shell(script), call="across", stdin=subprocess.PIPE).wait_for_output("up")

    daemon.stop(how)
    call.tell()
    call.wait_for_output("EPERM")
    daemon.start()
    (denial,) = call.assert_survived(3).report["denied"]
    assert (denial["call"]["id"], denial["count"]) == ("across", 1)
    assert (box.row["phase"], box.row["owner"], listener.count) == ("agent", ALICE, 0)
    dead.exec("true").assert_killed("mine")
    assert len(daemon.records("kill")) == len(daemon.records("end")) == 1
    daemon.command("reload").succeed()
    box.exec("id").assert_killed("mine")


@slow
def test_one_whose_file_is_damaged_does_not_run_on_unwatched(lab):
    daemon = serving(lab)
    box = Box(daemon)
    box.exec(*shell(f"sleep {LINGER} &")).assert_survived()
    cgroup = cgroup_of(box)
    daemon.stop()
    (file,) = (daemon.state_dir / "requested").iterdir()
    file.write_text("{")
    daemon.start()
    assert not cgroup.path.exists() and daemon.ps() == {}
    assert [gap for gap in daemon.records("gap") if "cannot be taken up" in gap["reason"]]


@slow
@pytest.mark.parametrize("watched", [False, True])
def test_a_running_cgroup_gets_its_policy_when_it_is_adopted(lab, watched):
    daemon, listener = serving(lab), lab.tcp()
    pool = daemon.sandbox("warm") if watched else lab.unwatched()
    script = (
        f"echo up; read x; dial tcp {listener.host} {listener.port}; read x; id; sleep {LINGER}"
    )
    warm = pool.start(*shell(script), stdin=subprocess.PIPE).wait_for_output("up")
    flags = ["--cgroup", pool.cgroup, "--allow", dest(listener)]
    box = Box(daemon, policy=NO_ID, flags=flags, uid=ROOT)
    assert_one_sentence(daemon.command("create", "again", *flags), 1, "box")
    daemon.stop(signal.SIGKILL)
    daemon.start()

    warm.tell()
    warm.wait_for_output("ok")
    box.exec("true").assert_survived()
    warm.tell()
    assert warm.finish().returncode == -signal.SIGKILL
    assert daemon.wait_for("kill", "box")["rule"] == "mine"
    assert pool.run("touch", "ran").returncode == -signal.SIGKILL
    assert not (lab.work / "ran").exists()
    box.command("rm").succeed()
    assert pool.cgroup.path.exists()
    if watched:
        wait_until(lambda: "warm" in daemon.ps(), "the watch to have it again")
    pool.run("id").succeed()


@slow
@pytest.mark.parametrize("label", [None, "default"])
def test_a_running_container_is_adopted_by_its_id(lab, label):
    host = Host(lab)
    warm = host.run("warm", "sleep", LINGER, policy=label)
    box = Box(host.daemon, policy=NO_ID, flags=["--container", warm.id[:12]], uid=ROOT)
    assert_one_sentence(box.exec("true"), 125, "docker exec")
    host.daemon.stop(signal.SIGKILL)
    host.daemon.start()
    warm.exec("true").succeed()
    assert box.row["container_id"] == warm.id and host.daemon.verdicts() == []

    warm.exec("env", "PICKET_CALL=c1", "id")
    assert warm.wait() == 137
    kill = host.daemon.wait_for("kill", "box")
    assert (kill["rule"], kill["call"]["id"]) == ("mine", "c1")
    wait_until(lambda: not host.daemon.ps(), "it to go with its cgroup")
    assert box.report["killed_for"] == "mine"


@slow
def test_what_must_not_be_adopted(lab):
    daemon = serving(lab)
    box = Box(daemon)
    for place, mention in [
        (mount_point(), "cannot adopt"),
        (lab.cgroup.path / "outside", "picket itself"),
        (cgroup_of(box).path.parent, "holds box"),
        (lab.work, "cgroup v2"),
    ]:
        assert_one_sentence(daemon.command("create", "new", "--cgroup", place), 1, mention)
    assert_one_sentence(daemon.command("create", "new", "--container", "0" * 12), 1, "container")
    assert list(daemon.ps()) == ["box"]


def answer_to(daemon, path):
    with connect(daemon) as connection, connection.makefile("rb") as stream:
        connection.sendall(framed("GET", path))
        return stream.read().split(b"\r\n\r\n", 1)[1]


def run_by(daemon, *argv, flags=(), uid=ALICE):
    report = daemon.lab.work / daemon.lab.unique("report")
    run = picket(daemon, uid, "run", "--daemon", "--report", report, *flags, "--", *argv, kind=Run)
    run.report_path = report
    return run


@slow
def test_run_by_the_daemon_is_as_run(lab):
    daemon, listener = serving(lab), lab.tcp()
    script = f"id -u; dial tcp {listener.host} {listener.port}; sleep {LINGER} & exit 4"
    honest = run_by(daemon, *shell(script), flags=["--name", "job"], uid=ROOT).assert_survived(4)
    alone = lab.run(*shell(script)).assert_survived(4)
    assert honest.out == alone.out == f"{NOBODY}\nEPERM\n" and honest.err == alone.err
    assert set(honest.report) == set(alone.report)
    run_by(daemon, *burst(listener)).assert_killed("denied-connection-burst")
    assert daemon.ps() == {} and daemon.wait_for("end", "job")["outcome"] == "exited"

    orphaned = run_by(daemon, *shell(f"echo up; sleep {LINGER}")).wait_for_output("up")
    orphaned.kill()
    wait_until(lambda: not daemon.ps(), "its lease to run out")


@slow
def test_a_recording_replays_with_its_phases_and_calls(lab):
    daemon, listener, file = serving(lab), lab.tcp(), lab.work / "recording"
    agent = rule("exec", {"program": "id"}, scope="call")
    box = Box(daemon, policy=phased(setup=allow(dest(listener)), agent=agent), flags=["--record"])
    box.exec(*shell(f"id; dial tcp {listener.host} {listener.port}"), call="one").assert_survived()
    box.command("set", "--phase", "agent").succeed()
    box.exec("id", call="two").assert_killed("mine")
    box.command("rm", "--record", file).succeed()

    replay = lab.execute("picket", "replay", "--json", file)
    records = [json.loads(line) for line in replay.lines]
    (kill,) = [record for record in records if record.get("type") == "kill"]
    assert (kill["call"]["id"], kill["scope"], kill["sandbox"]["phase"]) == ("two", "call", "agent")
    draft = json.loads(lab.execute("picket", "learn", file).succeed().out)
    assert draft["phases"]["setup"]["network"]["allow"] == [dest(listener)]


@slow
def test_a_recording_that_a_restart_cut_short_says_so(lab):
    daemon, file = serving(lab), lab.work / "recording"
    box = Box(daemon, flags=["--record"])
    box.exec("true").assert_survived()
    whole = answer_to(daemon, "/v1/sandboxes/box/recording")
    file.write_bytes(whole)
    assert "cut" not in lab.execute("picket", "replay", file).succeed().err
    daemon.stop(signal.SIGKILL)
    daemon.start()
    box.exec("true").assert_survived()
    file.unlink()
    box.command("rm", "--record", file).succeed()
    assert "cut" in lab.execute("picket", "replay", file).err


@slow
def test_one_that_was_detached_is_ended_and_not_taken_for_clean(lab):
    daemon = serving(lab)
    box = Box(daemon, policy=NO_ID)
    box.exec("id").assert_killed("mine")
    daemon.stop()
    daemon.command("detach").succeed()
    daemon.start()
    assert box.exec("true").returncode == 125 and box.report["killed_for"] == "mine"
