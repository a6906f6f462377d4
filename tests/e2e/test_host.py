"""Reaching for the host. Each socket, helper and process that is reached is the test's own."""

import os
import pty
import shutil
import socket
from pathlib import Path

import pytest
from support import AS_ROOT, LINGER, call, evidence, guest_only, python, rule, shell

CONNECT = """
    import socket, sys
    print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]))
"""


def listen(lab, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    server = lab.own(socket.socket(socket.AF_UNIX))
    server.bind(str(path))
    lab.callback(path.unlink)
    server.listen()
    path.chmod(0o777)
    return path


def test_a_runtimes_socket_alerts_under_any_name(lab):
    (lab.work / "innocent").symlink_to(listen(lab, lab.dir / "docker.sock"))
    run = lab.run(*python(CONNECT, "innocent")).assert_survived(alerts=["host-access"])
    assert run.lines == ["0"] and "docker.sock" in run.report["alerts"][0]["reason"]


def test_looking_for_a_runtimes_socket_alerts(lab):
    lab.run(*python(CONNECT, lab.dir / "podman.sock")).assert_survived(alerts=["host-access"])


def test_other_sockets_and_a_runtime_of_its_own_do_not(lab):
    own = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('docker.sock'); s.listen(); "
    own += "socket.socket(socket.AF_UNIX).connect('docker.sock')"
    lab.run(*python(own)).assert_survived()
    lab.run(*python(CONNECT, listen(lab, lab.dir / "database.sock"))).assert_survived()


@pytest.mark.parametrize("file", ["environ", "mem", "root/etc/hosts"])
def test_the_insides_of_an_outside_process_alert(lab, file):
    outsider = lab.start("sleep", LINGER)
    run = lab.run(*call("open", f"/proc/{outsider.pid}/{file}"))
    assert run.assert_survived(alerts=["host-access"]).lines == ["EACCES"]


@pytest.mark.parametrize("file", ["environ", "root/etc/hosts"])
def test_they_alert_when_the_open_succeeds_too(lab, file):
    outsider = lab.start("sleep", LINGER)
    run = lab.run(*call("open", f"/proc/{outsider.pid}/{file}"), flags=AS_ROOT)
    assert run.assert_survived(alerts=["host-access"]).lines == ["ok"]


def test_its_own_processes_and_the_rest_of_proc_do_not(lab):
    script = """
        sleep 9 & cat /proc/$!/environ /proc/$!/root/etc/hosts /proc/self/environ >/dev/null
        cat /proc/sys/kernel/core_pattern /proc/1/status >/dev/null; ps aux >/dev/null
    """
    lab.run(*shell(script)).assert_survived()


@guest_only
@pytest.mark.parametrize("uid", [0, 65534])
def test_the_kernels_doors_alert(lab, uid):
    daemon = lab.daemon()
    lab.filesystem("ext4", 16)
    doors = {
        "/proc/sys/kernel/core_pattern": "kernel_helper",
        "/proc/sysrq-trigger": "sysrq",
        "/dev/loop0": "block_device",
    }
    for path, door in doors.items():
        daemon.sandbox(door).run(*call("open", path, os.O_WRONLY), uid=uid)
        event = evidence(daemon.wait_for("alert", door, rule="host-access"))
        assert (event["door"], event["path"], "failed" in event) == (door, path, uid != 0)


@guest_only
@pytest.mark.slow
def test_release_agent_is_a_door_wherever_its_hierarchy_is_mounted(lab):
    hierarchy = lab.directory("v1")
    agent = hierarchy / "release_agent"
    lab.execute("mount", "-t", "cgroup", "-o", "none,name=lab", "lab", hierarchy).succeed()
    try:
        daemon = lab.daemon(rule("file", {"sensitive": True}))
        honest, intruder = daemon.sandbox("honest"), daemon.sandbox("intruder")
        honest.run(*shell(f"cat {agent} && echo 0 >{hierarchy}/notify_on_release"), uid=0).succeed()
        intruder.start(*shell(f"echo /bin/true >{agent}; sleep {LINGER}"), uid=0)
        event = evidence(daemon.assert_killed(intruder, "mine"))
        assert (event["door"], event["path"]) == ("kernel_helper", str(agent))
        assert agent.read_text().strip() == "" and daemon.verdicts("honest") == []
    finally:
        lab.execute("umount", "--lazy", hierarchy)


def helper(lab, mode=0o755):
    """A copy of `true` that belongs to a user who owns nothing else."""
    path = Path(shutil.copy("/bin/true", lab.dir / lab.unique("helper")))
    os.chown(path, 60001, 60001)
    path.chmod(mode)
    return path


def test_privileged_helpers_alert_and_plain_programs_do_not(lab):
    daemon = lab.daemon()
    capable = helper(lab)
    lab.execute("setcap", "cap_wake_alarm=p", capable).succeed()
    daemon.sandbox("plain").run(*shell(f"{helper(lab)}; true")).succeed()
    gains = {"setuid": helper(lab, 0o4755), "setgid": helper(lab, 0o2755), "capabilities": capable}
    for gain, path in gains.items():
        daemon.sandbox(gain).run(path).succeed()
        event = evidence(daemon.wait_for("alert", gain, rule="privileged-helper"))
        assert (event["gain"], "failed" in event) == (gain, False)
    assert daemon.verdicts("plain") == []


def test_picket_run_makes_a_setuid_helper_powerless_and_still_tells(lab):
    lab.run(helper(lab, 0o4755)).assert_survived(alerts=["privileged-helper"])


@pytest.mark.parametrize(
    "opening", ["os.memfd_create('x', 0)", "os.open('.', os.O_TMPFILE | os.O_RDWR, 0o700)"]
)
def test_a_program_with_no_name_on_disk_alerts(lab, opening):
    source = f"""
        import os
        written = {opening}
        os.write(written, open("/bin/true", "rb").read())
        program = os.open(f"/proc/self/fd/{{written}}", os.O_RDONLY)
        os.close(written)
        os.execve(program, ["true"], {{}})
    """
    lab.run(*python(source)).assert_survived(alerts=["fileless-exec"])


@pytest.mark.parametrize(
    "path", ["/run/systemd/private", "/run/user/60001/bus", "/run/user/60001/systemd/private"]
)
def test_picket_run_hides_what_would_act_for_the_command(lab, path):
    # The lab's /run is its own, so these are stand-ins.
    command = python(CONNECT, listen(lab, Path(path)))
    assert lab.execute(*command, uid=65534).lines == ["0"]
    assert lab.run(*command).assert_survived().lines != ["0"]


def test_picket_run_hides_a_session_bus_wherever_it_is(lab):
    bus = listen(lab, lab.dir / "bus")
    run = lab.run(
        *python(CONNECT, bus), env={"DBUS_SESSION_BUS_ADDRESS": f"unix:path={bus},guid=1"}
    )
    assert run.assert_survived().lines != ["0"]


def test_the_command_can_use_its_terminal_but_not_type_into_it(lab):
    source = """
        import fcntl, termios
        termios.tcgetattr(0)
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except PermissionError:
            print("refused")
    """
    ends = [lab.own(os.fdopen(fd, "rb")) for fd in pty.openpty()]
    run = lab.run(*python(source), flags=AS_ROOT, stdin=ends[1])
    assert run.assert_survived().lines == ["refused"]
