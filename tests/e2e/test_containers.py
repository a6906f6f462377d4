"""`picket daemon --containers`, on the engines' layouts. tests/fleet has the real engines."""

import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import time

import pytest
from support import LINGER, allow, assert_inert, assert_one_sentence, burst, limits, phoning

from lab.containers import LAYOUTS, Container, Host, write
from lab.isolation import BIN
from lab.journal import HOSTILE
from lab.process import NOBODY
from lab.release import release
from lab.waiting import PATIENCE, wait_until

BURST = "denied-connection-burst"
IDLE = ["sh", "-c", f"echo up; exec sleep {LINGER * 4}"]
# The stand-in's own work, which is an offence for a workload.
OFFENCE = ["runtime", "work"]


def idle(host, name, **options):
    container = host.run(name, *IDLE, **options)
    container.process.wait_for_output("up")
    return container


def waiting(host, name, *argv):
    """A selected container whose start is held, while an unselected one has come and gone."""
    container = host.create(name, *argv)
    container.held = container.begin_start()
    assert host.run("other", *OFFENCE, policy=None).wait() == 0
    assert container.held.alive and container.process.alive
    return container


def assert_refused(container):
    assert "not permitted" in container.begin_start().finish().err
    assert container.wait() == 137 and container.process.out == ""


def gaps(host, *words):
    """The reasons that have all of these words."""
    reasons = [gap["reason"] for gap in host.daemon.records("gap")]
    return [reason for reason in reasons if all(word in reason for word in words)]


def gap_with(host, *words):
    return wait_until(lambda: gaps(host, *words), f"a gap with {words}")


def failing(host):
    """The environment in which a call fails while host.dir has a file of its name."""
    return {"LD_PRELOAD": str(BIN / "fail_call.so"), "FAIL_DIR": str(host.dir)}


def doctor(host):
    process = host.daemon.command("doctor", "--json")
    rows = json.loads(process.out)
    rows = [row for row in rows if row["check"] in ("runtime", "start gate")]
    return process.returncode, [(row["result"], row["detail"]) for row in rows]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_labelled_offender_dies_and_it_is_named(lab, layout):
    listener = lab.tcp()
    host = Host(lab, {"jobs": {}}, labels=["team*"])
    labels = {"team": "red", "secret": "x"}
    offence = phoning(listener, "cat", "/dev/null")
    assert host.run("unlabelled", *offence, layout=layout, policy=None).wait() == 0
    assert host.run("honest", "true", layout=layout).wait() == 0
    offender = host.run("offender", *offence, layout=layout, policy="jobs", labels=labels)
    assert offender.wait() == 137

    sandbox = host.daemon.wait_for("kill", "offender", rule="unexpected-network")["sandbox"]
    assert layout.startswith(sandbox["runtime"]) and sandbox["container_id"] == offender.id
    assert (sandbox["policy"], sandbox["image"]) == ("jobs", "agent:1")
    assert (sandbox["cgroup"], sandbox["labels"]) == (offender.cgroup.kernel_path, {"team": "red"})
    if "kubepods" in sandbox["cgroup"]:
        assert (sandbox["pod"], sandbox["namespace"]) == ("pod", "jobs")
        wait_until(lambda: "unexpected-network" in offender.termination_log.read_text(), "the log")
        assert "killed" in host.daemon.command("report", "jobs/pod/offender").succeed().out
    host.daemon.wait_for("end", "honest")
    assert [record["type"] for record in host.daemon.records(sandbox="honest")] == ["start", "end"]
    assert {record["sandbox"]["name"] for record in host.daemon.records()} == {"honest", "offender"}


def test_the_first_instruction_is_under_the_policy_when_many_start_at_once(lab):
    listener, host = lab.tcp(), Host(lab)
    dial = ["dial", "tcp", *listener.endpoint]
    containers = [host.create(f"c{i}", *dial, layout="podman-systemd") for i in range(20)]
    for start in [container.begin_start() for container in containers]:
        start.succeed()
    assert [c.process.finish().lines for c in containers] == [["EPERM"]] * 20


def test_the_config_selects_and_has_the_last_word(lab):
    select = [
        {"image": "agent:*", "name": "a-*", "policy": "firm"},
        {"namespace": "jobs"},
    ]
    host = Host(lab, {"firm": {}, "lax": {}}, select=select)
    idle(host, "a-1", policy="lax")
    idle(host, "a-2", policy=None, image="web:1")
    idle(host, "b-1", policy=None)
    idle(host, "pod-1", policy=None, layout="cri-o-systemd")
    idle(host, "pod-2", policy="lax", layout="cri-o-systemd")
    policies = {name: row["policy"] for name, row in host.daemon.ps().items()}
    assert policies == {"a-1": "firm", "pod-1": "default", "pod-2": "lax"}


def compose(project, service):
    """What Docker Compose, podman-compose and nerdctl all put on a container."""
    return {"com.docker.compose.project": project, "com.docker.compose.service": service}


BY_LABEL = {"labels": compose("eval-*", ["agent", "main"]), "policy": "firm"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_config_selects_by_the_labels_of_compose(lab, layout):
    host = Host(lab, {"firm": {}}, select=[BY_LABEL])
    others = [
        compose("eval-1", "db"),
        compose("shop", "main"),
        {"com.docker.compose.service": "main"},
    ]
    for labels in others:
        assert host.run("other", *OFFENCE, policy=None, layout=layout, labels=labels).wait() == 0
    labels = compose("eval-1", "main")
    assert host.run("job", *OFFENCE, policy=None, layout=layout, labels=labels).wait() == 137
    assert host.daemon.wait_for("kill", "job")["sandbox"]["policy"] == "firm"
    assert host.daemon.records(sandbox="other") == []


@pytest.mark.parametrize("layout", ["containerd-pod-systemd", "cri-o-systemd"])
def test_an_annotation_hides_no_label_of_a_pod(lab, layout):
    host = Host(lab, select=[{"labels": {"app": "agent"}, "namespace": "jobs"}])
    for app, status in (("web", 0), ("agent", 137)):
        pod = {"labels": {"app": app}, "annotations": {"app": "harmless"}}
        assert host.run(app, *OFFENCE, policy=None, layout=layout, pod=pod).wait() == status


def test_a_container_that_only_a_label_selects_does_not_start_with_no_daemon(lab):
    host = Host(lab, {"firm": {}}, select=[BY_LABEL], start_timeout="300ms")
    host.daemon.stop(signal.SIGKILL)
    assert host.run("db", "true", policy=None, labels=compose("eval-1", "db")).wait() == 0
    assert_refused(host.create("job", "echo", "ran", policy=None, labels=compose("eval-1", "main")))


@pytest.mark.parametrize(
    "layout, file",
    [
        ("docker-systemd", "config.v2.json"),
        ("podman-systemd", "bolt_state.db"),
        ("containerd-pod-systemd", "meta.db"),
        ("cri-o-systemd", "config.json"),
    ],
)
def test_unreadable_labels_do_not_leave_a_container_to_a_laxer_entry(lab, layout, file):
    def create():
        labels = compose("eval-1", "main")
        container = host.create("job", "echo", "ran", policy=None, layout=layout, labels=labels)
        for path in set(host.dir.rglob(file)) - {container.bundle / file, host.dir / file}:
            path.unlink()
        return container

    lax = {"name": "*", "policy": "lax"}
    host = Host(lab, {"firm": {}, "lax": {}}, select=[BY_LABEL, lax])
    container = create()
    assert_refused(container)
    gap_with(host, container.id, "may be selected")

    host.configure(select=[BY_LABEL | {"namespace": "elsewhere"}, lax])
    host.daemon.command("reload").succeed()
    assert create().start().wait() == 0


@pytest.mark.parametrize(
    "labels, words",
    [({}, "needs an image"), (["a=b"], "an object"), ({"a": []}, "a pattern"), ({"a": 1}, "text")],
)
def test_labels_that_select_nothing_are_refused(lab, labels, words):
    host = Host(lab, select=[{"labels": labels}], start=False)
    assert_one_sentence(lab.start("picket", "daemon", *host.daemon.flags), 1, words)


@pytest.mark.parametrize("name", ["nope", "", "../lax", "/lax.json"])
def test_an_unknown_policy_gets_default_and_an_alert(lab, name):
    host = Host(lab)
    write(host.dir / "lax.json", {"version": 1, "mode": "observe"})
    label = f"{host.dir}{name}" if name.startswith("/") else name
    assert host.run("job", *OFFENCE, policy=label).wait() == 137
    alert = host.daemon.wait_for("alert", "job", rule="unknown-policy")
    assert alert["sandbox"]["policy"] == "default" and label in alert["reason"]


@pytest.mark.smoke
def test_the_runtimes_own_work_scores_nothing_and_what_it_runs_is_watched(lab):
    host = Host(lab, {"narrow": {"exec": {"allow": ["sh", "sleep", "true", "runtime"]}}})
    container = idle(host, "job", policy="narrow")
    for _ in range(3):
        container.exec("true").succeed()
    assert host.daemon.ps()["job"]["score"] == 0 and not host.daemon.verdicts()
    container.exec(*OFFENCE)
    assert container.wait() == 137
    host.daemon.wait_for("kill", "job", rule="packet-socket")


def test_an_unlisted_program_is_an_offence_though_the_runtime_runs_it(lab):
    host = Host(lab, {"narrow": {"exec": {"allow": ["sh", "sleep"]}}})
    host.run("first", "cat", "/dev/null", policy="narrow")
    idle(host, "later", policy="narrow").exec("cat", "/dev/null")
    for name in "first", "later":
        record = host.daemon.wait_for("kill", name, rule="exec-scope")
        assert record["process"]["program"] == "cat"


def test_a_program_named_runc_gets_no_pardon(lab):
    host = Host(lab)
    assert host.run("job", host.runtime, "work").wait() == 137


def test_running_containers_are_adopted_with_their_processes(lab):
    host = Host(lab, start=False)
    early, other = idle(host, "early"), idle(host, "other", policy=None)
    rows = host.daemon.start().ps()
    assert list(rows) == ["early"] and rows["early"]["usage"]["processes"] == 1
    assert "before" in host.daemon.wait_for("gap", "early")["reason"]
    host.daemon.command("kill", early.id[:12]).succeed()
    assert early.wait() == 137 and other.process.alive


def test_a_start_that_was_not_held_is_found_and_said_to_be_late(lab):
    host = Host(lab, runtimes=[])
    idle(host, "late")
    assert "before" in host.daemon.wait_for("gap", "late")["reason"]


@pytest.mark.slow
def test_a_stuck_daemon_holds_up_only_selected_containers(lab):
    host = Host(lab, start_timeout="3s")
    host.daemon.process.send_signal(signal.SIGSTOP)
    selected = host.create("selected", "echo", "ran")
    held = selected.begin_start()
    assert host.run("other", "true", policy=None).wait() == 0
    assert "not permitted" in held.finish().err and selected.process.out == ""
    assert selected.wait() == 137

    selected = host.create("selected", "echo", "ran")
    held = selected.begin_start()
    host.daemon.process.send_signal(signal.SIGCONT)
    assert held.succeed() and selected.wait() == 0


def test_a_restart_names_the_living_and_those_that_died_meanwhile(lab):
    host = Host(lab)
    living, dead = idle(host, "living"), idle(host, "dead")
    before = host.daemon.ps()["living"]
    host.daemon.stop(signal.SIGKILL)
    living.exec("true").succeed()
    dead.exec(*OFFENCE).finish()
    dead.cgroup.destroy()

    kill = host.daemon.start().wait_for("kill", "dead", rule="packet-socket")
    assert kill["sandbox"]["container_id"] == dead.id
    assert host.daemon.ps()["living"]["id"] == before["id"] and not host.daemon.verdicts("living")
    wait_until(lambda: len(os.listdir(host.daemon.state_dir / "sandboxes")) == 1, "clean-up")


def test_a_standby_takes_over_with_no_start_let_through(lab):
    host = Host(lab)
    successor = lab.start("picket", "daemon", "--standby", *host.daemon.flags)
    wait_until(lambda: "standing by" in successor.err, "the standby")
    successor.send_signal(signal.SIGSTOP)
    host.daemon.stop()
    host.daemon.process = successor
    container = host.create("job", *OFFENCE)
    held = container.begin_start()
    assert host.run("other", *OFFENCE, policy=None).wait() == 0 and held.alive
    successor.send_signal(signal.SIGCONT)
    assert container.wait() == 137 and not host.daemon.records("gap", "job")


def test_a_start_waits_out_a_restart_that_is_held(lab):
    host, done = Host(lab, start_timeout=f"{PATIENCE}s"), lab.dir / "done"
    os.mkfifo(done)
    restart = f"echo up; cat {done}"
    holder = lab.start("picket", "daemon", *host.daemon.flags, "--hold-during", restart)
    holder.wait_for_output("up")
    host.daemon.stop()
    container = host.create("job", *OFFENCE)
    held = container.begin_start()
    assert host.run("other", *OFFENCE, policy=None).wait() == 0 and held.alive
    host.daemon.start()
    assert container.wait() == 137 and not host.daemon.records("gap", "job")

    done.write_text("")
    holder.succeed()
    assert host.gate_pids()


@pytest.mark.slow
def test_a_start_that_is_held_for_long_is_not_taken_for_a_running_container(lab):
    host = Host(lab, start_timeout="10m")
    holder = lab.start("picket", "daemon", *host.daemon.flags, "--hold-during", "echo up; sleep 90")
    holder.wait_for_output("up")
    host.daemon.stop()
    container = host.create("job", *OFFENCE)
    container.begin_start()
    # Longer than a runtime may take to make its exec.
    time.sleep(35)
    host.daemon.start()
    assert container.wait() == 137 and not host.daemon.records("gap", "job")


def test_a_restart_is_not_begun_with_a_broken_policy_and_its_failure_is_passed_on(lab):
    host = Host(lab, start=False)

    def hold(command):
        return lab.execute("picket", "daemon", *host.daemon.flags, "--hold-during", command)

    assert hold("echo ran").succeed().lines == ["ran"] and hold("exit 3").returncode == 1
    host.policy("jobs", {"limit": {}})
    refused = hold("echo ran")
    assert (refused.returncode, refused.out) == (1, "") and "jobs.json" in refused.err


def test_a_termination_message_goes_wherever_the_pod_has_put_it_and_to_no_volume(lab):
    host = Host(lab)
    container = host.create("job", *OFFENCE, layout="containerd-pod-systemd")
    volume = host.dir / "kubelet/pods/uid/volume-subpaths/containers/job/0"
    write(volume, b"mine")
    spec = json.loads((container.bundle / "config.json").read_text())
    spec["mounts"] = [
        {"destination": "/dev/termination-log", "source": str(volume)},
        {"destination": "/tmp/last-words", "source": str(container.termination_log)},
    ]
    write(container.bundle / "config.json", spec)
    assert container.start().wait() == 137
    host.daemon.wait_for("kill", "job")
    wait_until(lambda: "packet-socket" in container.termination_log.read_text(), "the message")
    assert volume.read_text() == "mine"


@pytest.mark.parametrize("same_cgroup", [False, True])
def test_a_revived_offender_is_reported_with_a_count(lab, same_cgroup):
    host = Host(lab)
    container = host.create("job", *OFFENCE)
    for kills in (1, 2, 3):
        assert container.start().process.finish().returncode == 137
        wait_until(lambda: len(host.daemon.records("end", "job")) == kills, "its end")
        if not same_cgroup:
            container.wait()
        container.create(*OFFENCE)
    reasons = [record["reason"] for record in host.daemon.records("alert", rule="revived")]
    assert len(reasons) == 2 and "1 time " in reasons[0] and "2 times" in reasons[1]


@pytest.mark.slow
def test_revivals_are_counted_over_restarts_and_a_damaged_count_is_a_gap(lab):
    host = Host(lab)
    container, honest = host.create("job", *OFFENCE), host.create("honest", "true")
    for kills in (1, 2, 3, 4):
        assert (container.start().wait(), honest.start().wait()) == (137, 0)
        wait_until(lambda: len(host.daemon.records("end", "job")) == kills, "its end")
        host.daemon.stop()
        if kills == 3:
            (host.daemon.state_dir / "containers/revivals").write_bytes(b"\xff" * 40)
        host.daemon.start()
        container.create(*OFFENCE)
        honest.create("true")
    reasons = [record["reason"] for record in host.daemon.records("alert", rule="revived")]
    assert len(reasons) == 2 and "2 times" in reasons[1] and len(gaps(host, "revivals")) == 1


@pytest.mark.parametrize("id", [None, "by-hand"])
def test_a_container_whose_saved_state_is_damaged_stays_gated(lab, id):
    denied, allowed = lab.tcp(), lab.tcp()
    host = Host(lab, {"jobs": allow(allowed.dest)})
    job = idle(host, "job", policy="jobs", layout="containerd-cgroupfs", id=id)
    host.daemon.stop()
    for file in (host.daemon.state_dir / "sandboxes").glob("[0-9]*"):
        file.write_bytes(file.read_bytes()[:-9])
    host.daemon.process = lab.start("picket", "daemon", *host.daemon.flags)

    def knock():
        assert job.exec("dial", "tcp", *denied.endpoint).finish().lines == ["EPERM"]
        time.sleep(0.5)
        return host.daemon.command("ps").returncode == 0

    wait_until(knock, "the daemon")
    assert knock() and gap_with(host, "damaged") and list(host.daemon.ps()) == [id or "job"]
    if not id:
        assert job.exec("dial", "tcp", *allowed.endpoint).finish().lines == ["ok"]


@pytest.mark.slow
def test_a_termination_log_that_hangs_delays_no_kill(lab):
    host = Host(lab)
    stuck = host.create("stuck", *OFFENCE, layout="containerd-pod-systemd")
    fuse = lab.fuse("", interruptible=True)
    lab.mount(stuck.termination_log.parent, "--bind", fuse.path / "dir")
    fuse.hang()
    assert stuck.start().wait() == 137 and host.run("next", *OFFENCE).wait() == 137
    gap_with(host, "termination message", "timed out")


@pytest.mark.parametrize("layout", ["docker-systemd", "podman-systemd"])
def test_a_kernel_of_its_own_is_said_and_keeps_its_limits(lab, layout):
    host = Host(lab, {"small": limits(processes=8) | {"exec": {"allow": ["python3"]}}})
    argv = ["sh", "-c", f"runtime work; echo up; exec sleep {LINGER}"]
    container = host.run("job", *argv, policy="small", oci="runsc", layout=layout)
    container.process.wait_for_output("up")
    assert host.daemon.ps()["job"]["own_kernel"] == "gvisor" and not host.daemon.verdicts()
    assert "Unseen" in host.daemon.command("ps").out
    assert "gvisor" in host.daemon.wait_for("gap", "job")["reason"]
    container.exec("spawn", "processes", 20, LINGER)
    host.daemon.wait_for("kill", "job", rule="fork-storm")


def test_a_reload_changes_policies_and_the_selection(lab):
    listener = lab.tcp()
    host = Host(lab, {"jobs": {}})
    job = idle(host, "job", policy="jobs")
    idle(host, "plain", policy=None)
    host.policy("jobs", allow(listener.dest))
    host.configure(select=[{"name": "plain*"}])
    host.daemon.command("reload").succeed()
    assert job.exec("dial", "tcp", *listener.endpoint).finish().lines == ["ok"]
    assert host.run("plain-2", *OFFENCE, policy=None).wait() == 137
    host.daemon.wait_for("start", "plain")


def test_a_container_has_its_own_resolver_and_search_domains(lab):
    listener = lab.tcp("192.0.2.10")
    lab.dnsmasq("--address=/api.example.com/192.0.2.10", host="127.0.0.11")
    host = Host(lab, {"jobs": allow(f"api.example.com:{listener.port}")})
    resolv = "nameserver 127.0.0.11\nsearch jobs.example.net example.com\n"
    script = f"getent ahostsv4 api && dial tcp 192.0.2.10 {listener.port}"
    container = host.run("job", "sh", "-c", script, policy="jobs", resolv=resolv)
    assert container.wait() == 0 and container.process.lines[-1] == "ok"
    assert not json.loads(host.daemon.command("report", "job").out)["denied"]


def test_hostile_names_and_huge_labels_stay_inert_and_bounded(lab):
    host = Host(lab, labels=["*"])
    labels = {f"{HOSTILE}{i}": "\x01" * 5000 for i in range(100)}
    idle(host, HOSTILE, labels=labels, image=HOSTILE * 100)
    assert host.daemon.wait_for("start", HOSTILE)["sandbox"]["labels"]
    assert_inert(host.daemon.command("ps").succeed().out)


def test_no_syscall_hook_is_attached_while_nothing_is_watched(lab):
    host = Host(lab)

    def hooked():
        return any((host.daemon.state_dir / "pins").glob("links-*/*syscall_exit*"))

    idle(host, "other", policy=None)
    assert not hooked()
    job = idle(host, "job")
    assert hooked()
    job.cgroup.destroy()
    wait_until(lambda: not hooked(), "the hook to go")


def test_systemd_hears_of_readiness_and_of_the_loop_turning(lab):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(lab.dir / "notify"))
        systemd.settimeout(LINGER)
        env = {"NOTIFY_SOCKET": str(lab.dir / "notify"), "WATCHDOG_USEC": "400000"}
        Host(lab, start=False).daemon.start(env=env)
        assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]


# The start gate


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL", "cgroup.kill"])
def test_selected_containers_wait_while_the_daemon_is_down(lab, how):
    host, own = Host(lab, start=False), lab.cgroup.child("service")
    host.daemon.start(cgroup=own)
    if how == "cgroup.kill":
        own.write(how, 1)
    else:
        host.daemon.stop(signal.Signals[how])
    own.wait_empty()
    offender, honest = waiting(host, "offender", *OFFENCE), waiting(host, "honest", "true")
    host.daemon.start()
    assert (offender.wait(), honest.wait()) == (137, 0)
    assert host.gate_pids() and not gaps(host, "start gate") and not gaps(host, "was running")


@pytest.mark.parametrize("on_failure", ["closed", "open"])
def test_a_start_that_no_daemon_took_is_journalled_by_the_next(lab, on_failure):
    host = Host(lab, start_timeout="1s")
    if on_failure == "open":
        host.configure("open", start_timeout="1s")
        host.daemon.command("reload").succeed()
    host.daemon.stop(signal.SIGKILL)
    container = host.create("job", "echo", "ran")
    if on_failure == "open":
        assert container.start().wait() == 0
    else:
        assert_refused(container)
    assert host.run("other", "true", policy=None).wait() == 0

    host.daemon.start()
    gap_with(host, "container job", "went ahead" if on_failure == "open" else "refused")
    wait_until(lambda: not list(host.daemon.state_dir.glob("start-gate/gap-*")), "it to be dropped")
    assert len(gaps(host, "the container")) == 1


@pytest.mark.parametrize("how", ["detach", "a daemon with no containers", "the state's removal"])
def test_the_gate_can_be_ended_and_leaves_no_process(lab, how):
    host = Host(lab)
    host.daemon.stop()
    container = waiting(host, "job", *OFFENCE)
    if how == "detach":
        host.daemon.command("detach").succeed()
    elif how == "the state's removal":
        shutil.rmtree(host.daemon.state_dir / "start-gate")
    else:
        lab.daemon(state_dir=host.daemon.state_dir)
    host.gate.wait_empty()
    assert container.wait() == 0 and host.run("later", *OFFENCE).wait() == 0


def test_the_gate_keeps_none_of_the_daemons_output_open(lab):
    host = Host(lab, start=False)
    daemon = host.daemon.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT).process
    daemon.terminate()
    assert b"stopping" in daemon.communicate(timeout=PATIENCE)[0] and host.gate.populated()


@pytest.mark.slow
def test_no_start_slips_through_restarts_and_reloads(lab):
    listener, host = lab.tcp(), Host(lab)
    containers = []
    for i in range(9):
        batch = [host.create(f"c{i}-{j}", "dial", "tcp", *listener.endpoint) for j in range(3)]
        containers += batch
        batch[0].begin_start()
        if i % 3:
            host.configure(labels=[f"round-{i}"])
            host.daemon.process.send_signal(signal.SIGHUP)
        else:
            host.daemon.stop(signal.SIGKILL)
        batch[1].begin_start()
        if not i % 3:
            host.daemon.start()
        batch[2].begin_start()
    assert [c.process.finish().lines for c in containers] == [["EPERM"]] * len(containers)


@pytest.mark.parametrize("how", ["--standby", "--hold-during"])
@pytest.mark.slow
def test_the_last_releases_daemon_is_replaced_with_no_start_let_through(lab, how):
    host = Host(lab, start=False)
    host.daemon.process = lab.start(shutil.copy(release(), lab.dir), "daemon", *host.daemon.flags)
    wait_until(lambda: host.daemon.command("ps").returncode == 0, "the old daemon")
    elder, dead = idle(host, "elder", policy="eval"), idle(host, "dead")
    more = [] if how == "--standby" else [f"echo standing by >&2; sleep {LINGER * 4}"]
    new = lab.start("picket", "daemon", *host.daemon.flags, how, *more)
    wait_until(lambda: "standing by" in new.err, "the new build")
    assert host.run("both", *OFFENCE).wait() == 137
    new.send_signal(signal.SIGSTOP)
    host.daemon.stop()
    dead.exec(*OFFENCE).finish()
    dead.cgroup.destroy()
    offender, honest = waiting(host, "offender", *OFFENCE), waiting(host, "honest", "true")
    if how == "--standby":
        host.daemon.process = new
    else:
        host.daemon.start()
    new.send_signal(signal.SIGCONT)
    assert (offender.wait(), honest.wait()) == (137, 0)
    assert host.daemon.wait_for("kill", "dead")["sandbox"]["container_id"] == dead.id
    assert host.daemon.ps()["elder"]["policy"] == "eval" and elder.process.alive


def test_a_standby_that_gives_up_leaves_the_gate_as_it_was(lab):
    host = Host(lab)
    before = host.gate_pids()
    standby = lab.start("picket", "daemon", "--standby", *host.daemon.flags)
    wait_until(lambda: "standing by" in standby.err, "the standby")
    standby.close()
    assert host.gate_pids() == before and host.run("job", *OFFENCE).wait() == 137


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
def test_the_gate_outlives_the_loss_of_either_process(lab, how):
    host = Host(lab, start_timeout=f"{PATIENCE * 2}s")
    host.daemon.stop()
    offender, honest = waiting(host, "offender", *OFFENCE), waiting(host, "honest", "true")
    for victim in (0, 1, 0) if how == signal.SIGKILL else (0,):
        pid = host.gate_pids()[victim]
        os.kill(pid, how)
        wait_until(lambda: pid not in host.gate.pids(), "its end")
        assert host.run("other", "true", policy=None).wait() == 0 and offender.held.alive
    host.daemon.start()
    assert (offender.wait(), honest.wait()) == (137, 0)


@pytest.mark.parametrize("how", ["cgroup.freeze", "cgroup.kill"])
@pytest.mark.slow
def test_the_loss_of_the_whole_gate_wedges_nothing_and_is_a_gap(lab, how):
    host = Host(lab)
    host.gate_pids()
    if how == "cgroup.freeze":
        host.daemon.stop()
    host.gate.write(how, 1)
    assert host.run("other", "true", policy=None).wait() == 0
    if how == "cgroup.freeze":
        host.gate.write(how, 0)
        host.daemon.start()
    gap_with(host, "start gate was found dead")
    assert host.run("job", *OFFENCE).wait() == 137 and host.run("honest", "true").wait() == 0


def crowd(host, container, count):
    """That many starts of one container at once. One that runs finds no such file as its FIFO."""
    script = f"for i in $(seq {count}); do {host.runtime} start {container.id} & done"
    return host.lab.start("sh", "-c", f"{script}; echo made; wait", env={"BUNDLE": str(host.dir)})


@pytest.mark.slow
def test_a_513th_start_waits_like_the_first(lab):
    host = Host(lab, start_timeout=f"{PATIENCE * 4}s")
    host.daemon.process.send_signal(signal.SIGSTOP)
    starts = crowd(host, host.create("first", "true"), 520).wait_for_output("made")
    offender = waiting(host, "offender", *OFFENCE)
    assert starts.err == ""
    host.daemon.process.send_signal(signal.SIGCONT)
    assert offender.wait() == 137 and starts.finish().err.count("No such file") == 520


def test_starts_past_the_gates_room_are_refused_and_others_go_on(lab):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    host = Host(lab, start=False)
    host.daemon.state_dir.mkdir()
    ours, theirs = socket.socketpair()
    settings = json.dumps(json.loads((host.dir / "config.json").read_text())["containers"])
    argv = ["picket", "scout", "--state-dir", host.daemon.state_dir, settings]
    job = idle(host, "job")
    with ours, theirs:
        lab.start(*argv, stdin=theirs, preexec_fn=few_files)
        assert ours.recv(1) == b"h"
        starts = crowd(host, job, 130)
        wait_until(lambda: starts.err.count("not permitted") >= 40, "refusals")
        assert (
            host.run("other", "true", policy=None).wait() == 0 and "No such file" not in starts.err
        )
    host.daemon.start()
    gap_with(host, "container job", "refused", "too many")
    assert job.process.alive


@pytest.mark.slow
def test_another_users_refused_call_ends_no_container(lab):
    host = Host(lab, start_timeout="1s")
    host.daemon.stop()
    job = host.create("job", "true")
    assert "not permitted" in lab.execute(host.runtime, "start", job.id, uid=NOBODY).err
    host.daemon.start()
    assert job.start().wait() == 0


@pytest.mark.slow
def test_with_no_process_to_spare_starts_wait_and_a_runtimes_other_calls_do_not(lab):
    host = Host(lab, start=False, start_timeout="1s")
    host.daemon.start(env=failing(host))
    running = idle(host, "running")
    offender, honest = host.create("offender", *OFFENCE), host.create("honest", "true")
    (host.dir / "fork").touch()
    assert "not permitted" in offender.begin_start().finish().err
    gap_with(host, offender.id, "refused", "cannot make a process")

    held = honest.begin_start()
    assert running.exec("true").succeed() and held.alive
    (host.dir / "fork").unlink()
    assert honest.wait() == 0 and offender.start().wait() == 137


@pytest.mark.parametrize("call", ["fanotify_init", "fanotify_mark"])
@pytest.mark.slow
def test_a_runtime_that_cannot_be_marked_is_a_gap_until_it_can(lab, call):
    host = Host(lab, start=False)
    (host.dir / call).touch()
    host.daemon.start(env=failing(host))
    gap_with(host, str(host.runtime), "NOT held")
    status, [(result, detail)] = doctor(host)
    assert (status, result) == (1, "fail") and f"{host.runtime} is NOT marked" in detail
    assert "fail  hold" in host.daemon.command("doctor", env=failing(host)).out

    (host.dir / call).unlink()
    gap_with(host, str(host.runtime), "held from now on")
    assert host.run("job", *OFFENCE).wait() == 137 and len(gaps(host, "NOT held")) == 1


def test_doctor_says_which_runtimes_are_marked(lab):
    host = Host(lab, start=False)
    assert [result for result, _ in doctor(host)[1]] == ["note"]
    host.configure(runtimes=[str(host.runtime), f"{host.dir}/crun", f"{host.dir}/no-*"])
    host.daemon.start().stop()
    marked, absent = f"{host.runtime} is marked", f"{host.dir}/crun is not there"
    assert doctor(host) == (0, [("ok", marked), ("note", absent)])


def test_an_upgraded_runtime_is_held_too_and_the_moment_between_is_a_gap(lab):
    host = Host(lab)
    shutil.copy(BIN / "runtime", host.dir / "new")
    os.rename(host.dir / "new", host.runtime)
    gap_with(host, str(host.runtime), "held from now on")
    assert host.run("job", *OFFENCE).wait() == 137


def test_a_runtime_that_a_reload_drops_is_no_longer_held(lab):
    host = Host(lab)
    host.configure(runtimes=[])
    host.daemon.command("reload").succeed()
    wait_until(lambda: not (host.daemon.state_dir / "start-gate/runtimes").read_text(), "no mark")
    host.daemon.stop()
    assert host.run("job", *OFFENCE).wait() == 0


@pytest.mark.parametrize("on_failure", ["closed", "open"])
@pytest.mark.slow
def test_an_engine_that_hangs_delays_no_kill_and_no_other_start(lab, on_failure):
    host = Host(lab, start_timeout="1s", on_failure=None if on_failure == "closed" else "open")
    victim, stuck = idle(host, "victim"), host.create("stuck", *IDLE)
    (stuck.bundle / "config.json").unlink()
    os.mkfifo(stuck.bundle / "config.json")
    held = stuck.begin_start()
    victim.exec(*burst(lab.tcp()))
    host.daemon.wait_for("kill", "victim", rule=BURST)
    assert host.run("other", "true", policy=None).wait() == 0
    assert (held.finish().returncode == 0) == (on_failure == "open")
    gap_with(host, stuck.id, "went ahead" if on_failure == "open" else "refused")


def test_a_rootless_engines_files_are_read_as_its_user(lab):
    host = Host(lab)
    container = host.create("job", *IDLE, layout="podman-rootless")
    (host.dir / "storage/libpod/bolt_state.db").chmod(0o600)
    assert_refused(container)
    assert gap_with(host, container.id, "denied") and not host.daemon.ps()


def test_a_running_container_whose_files_are_unreadable_is_a_gap(lab):
    host = Host(lab, start=False)
    container = idle(host, "job")
    (container.bundle / "config.json").unlink()
    host.daemon.start()
    gap_with(host, container.id, "NOT watched")


@pytest.mark.slow
def test_a_damaged_database_stops_no_start_under_fail_open(lab):
    host, chance = Host(lab, on_failure="open"), random.Random(5)
    database = host.dir / "storage/libpod/bolt_state.db"
    for i in range(25):
        container = host.create(f"c{i}", "true", layout="podman-systemd")
        data = bytearray(database.read_bytes())
        for _ in range(20):
            data[chance.randrange(2, len(data) // 4096) * 4096 + chance.randrange(96)] ^= 0xFF
        write(database, bytes(data))
        assert container.start().wait() == 0
    assert host.run("after", *OFFENCE, layout="podman-systemd").wait() == 137


def test_a_container_may_be_called_create(lab):
    host = Host(lab)
    container = Container(host, "create", {"picket.policy": "default"}, "podman-systemd")
    container.shim_args += ["-n", "create", "--sync"]
    assert container.create(*OFFENCE).start().wait() == 137
