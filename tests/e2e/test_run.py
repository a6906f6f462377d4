"""`picket run`: as plain as `env`, and nothing outlives it."""

import os
import pty
import select
import signal
import subprocess
import termios
import textwrap

import pytest
from support import LINGER, assert_inert, assert_one_sentence, burst, python

from lab.cgroup import Cgroup
from lab.process import NOBODY
from lab.waiting import PATIENCE, wait_until

USAGE = """cpu_seconds memory_bytes processes tasks disk_bytes files egress_bytes ingress_bytes
    wall_seconds""".split()


def test_stdio_environment_directory_and_status_pass_through(lab):
    script = 'cat; echo "$WORD $PWD $1"; id -u; id -G; echo oops >&2; exit 7'
    run = lab.start_run(
        "sh", "-c", script, "sh", "--policy two", env={"WORD": "kept"}, stdin=subprocess.PIPE
    )
    run.tell("typed\n")
    run.stdin.close()
    run.assert_survived(status=7)
    assert run.lines == ["typed", f"kept {lab.work} --policy two", str(NOBODY), str(NOBODY)]
    assert run.err == "oops\n"
    assert (run.report["denied"], run.report["alerts"]) == ([], [])
    assert set(USAGE) <= set(run.report["usage"])


@pytest.mark.parametrize(
    "flags, env, uid",
    [
        (["--user", "daemon"], {}, 1),
        (["--user", "1"], {}, 1),
        (["--user", "root"], {}, 0),
        ([], {"SUDO_USER": "bin", "SUDO_UID": "2", "SUDO_GID": "2"}, 2),
        (["--user", "daemon"], {"SUDO_USER": "bin", "SUDO_UID": "2", "SUDO_GID": "2"}, 1),
    ],
)
def test_the_user_is_the_one_asked_for_or_the_caller_of_sudo(lab, flags, env, uid):
    run = lab.run("sh", "-c", "id -u; id -ru; id -G", flags=flags, env=env)
    assert run.assert_survived().lines == [str(uid)] * 3


def test_an_unknown_user_runs_nothing(lab):
    assert_one_sentence(
        lab.run("touch", "ran", flags=["--user", "no-such-user"]), 125, "no-such-user"
    )
    assert not (lab.work / "ran").exists()


def test_a_command_that_cannot_run_exits_as_under_env(lab):
    (lab.work / "data").touch()
    assert_one_sentence(lab.run("no-such-command"), 127, "no-such-command")
    assert_one_sentence(lab.run("./data"), 126, "data")


def test_a_command_that_exits_137_by_itself_was_not_killed(lab):
    lab.run("sh", "-c", "exit 137").assert_survived(status=137)


def test_a_kill_is_explained_on_stderr(lab):
    run = lab.run(*burst(lab.tcp())).assert_killed("denied-connection-burst")
    assert "denied-connection-burst" in run.err and run.report["reason"] in run.err
    assert run.report["exit_code"] == 137


def test_the_command_gets_no_descriptor_or_signal_state_of_pickets(lab):
    command = ["sh", "-c", "ls /proc/$$/fd; ulimit -n; umask; exec grep ^Sig[BI] /proc/self/status"]
    assert lab.run(*command).assert_survived().out == lab.execute(*command, uid=NOBODY).out


def test_an_ignored_signal_stays_ignored(lab):
    command = ["grep", "^SigIgn", "/proc/self/status"]
    ignoring = ["env", "--ignore-signal=HUP,CHLD"]
    run = lab.execute(*ignoring, "picket", "run", "--", *command).succeed()
    assert run.out == lab.execute(*ignoring, *command).out


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1"])
def test_a_signal_reaches_the_command(lab, name):
    script = f"trap 'echo got it; exit 5' {name}; echo up; sleep {LINGER} & wait"
    run = lab.start_run("sh", "-c", script).wait_for_output("up")
    run.send_signal(signal.Signals[f"SIG{name}"])
    assert run.assert_survived(status=5).lines == ["up", "got it"]


def test_death_by_a_signal_shows_in_the_status(lab):
    run = lab.run("sh", "-c", "kill -TERM $$")
    assert run.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert (run.report["outcome"], run.report["exit_code"]) == ("exited", 128 + signal.SIGTERM)


def test_a_closed_pipe_ends_the_command_quietly(lab):
    pipeline = lab.execute("sh", "-c", "picket run -- yes | head -n 1").succeed()
    assert (pipeline.out, pipeline.err) == ("y\n", "")


def start_with_orphans(lab):
    script = f"(setsid sleep {LINGER * 4} &); sleep {LINGER * 4} & echo $$; read line"
    run = lab.start_run("sh", "-c", script, stdin=subprocess.PIPE)
    cgroup = Cgroup.of(int(run.wait_for_output("\n").out))
    assert len(cgroup.pids()) >= 3 and run.pid not in cgroup.pids()
    return run, cgroup


def test_nothing_outlives_the_command(lab):
    run, cgroup = start_with_orphans(lab)
    run.tell()
    run.assert_survived()
    assert not cgroup.path.exists()


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_picket(lab, kill):
    run, cgroup = start_with_orphans(lab)
    kill(run.pid, signal.SIGKILL)
    cgroup.wait_empty()
    wait_until(lambda: not cgroup.path.exists(), "the sandbox's cgroup to be removed")


def test_the_report_is_never_written_through_a_symlink(lab):
    precious = lab.dir / "precious"
    precious.write_text("kept")
    (lab.work / "file").symlink_to(precious)
    (lab.work / "folder").symlink_to(lab.dir)
    for link in ("file", "folder"):
        os.lchown(lab.work / link, NOBODY, NOBODY)
    for path in ("file", "folder/precious"):
        run = lab.execute("picket", "run", "--report", path, "--", "touch", "ran")
        assert_one_sentence(run, 125, path)
    assert not (lab.work / "ran").exists()

    swap = f"rm -f report; ln -s {precious} report"
    lab.execute("picket", "run", "--report", "report", "--", "sh", "-c", swap)
    assert precious.read_text() == "kept"


def test_a_report_that_cannot_be_opened_runs_nothing(lab):
    run = lab.execute("picket", "run", "--report", "missing/report", "--", "touch", "ran")
    assert_one_sentence(run, 125, "missing/report")
    assert not (lab.work / "ran").exists()


def test_the_report_stays_short_and_valid_whatever_happens(lab):
    name = b'\xff\x1b[2J\n"' + b"\x01" * 200
    script = 'cp "$(command -v dial)" "$1"; for i in $(seq 250); do "./$1" tcp 192.0.2.$i 443; done'
    rules = [
        {"id": f"rule-{i}", "on": "connect", "where": {"denied": True}, "action": "alert"}
        for i in range(30)
    ]
    run = lab.run(
        "sh", "-c", script, "sh", name, policy={"extends": None, "rules": rules}
    ).succeed()
    assert len(run.report_path.read_text()) <= 10000
    assert run.report["denied"] and run.report["alerts"]
    assert_inert(run.err)


class Terminal:
    """An interactive shell on a terminal of its own."""

    def __init__(self, lab):
        self.master, slave = pty.openpty()
        lab.callback(os.close, self.master)
        termios.tcsetwinsize(slave, (31, 97))
        shell = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        lab.start(*shell, env={"PS1": "ready> "}, start_new_session=False, **streams)
        os.close(slave)
        self.unread = ""
        self.expect("ready> ")

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.master], [], [], PATIENCE)[0], (text, self.unread)
            self.unread += os.read(self.master, 4096).decode()
        before, self.unread = self.unread.split(text, 1)
        return before


@pytest.mark.parametrize("wrapper", ["env", "picket run --"])
def test_a_terminal_behaves_as_under_env(lab, wrapper):
    source = textwrap.dedent(
        """
        import os, select, signal, sys
        signal.signal(signal.SIGINT, lambda *_: os.write(1, b"[interrupt]"))
        def width(*_):
            os.write(1, b"[%d wide]" % os.get_terminal_size().columns)
        signal.signal(signal.SIGWINCH, width)
        width()
        # Python runs no handler for a signal that comes just before it blocks, until it wakes.
        while True:
            if select.select([0], [], [], 0.05)[0]:
                print("[%s]" % (os.read(0, 99) or sys.exit(3)).decode().strip().upper())
        """
    )
    (lab.work / "echo.py").write_text(source)
    terminal = Terminal(lab)
    terminal.type(f"{wrapper} python3 -u echo.py\n")
    terminal.expect("[97 wide]")

    terminal.type("\x03")
    terminal.expect("[interrupt]")
    terminal.type("once\n")
    assert "[interrupt]" not in terminal.expect("[ONCE]")

    termios.tcsetwinsize(terminal.master, (31, 120))
    terminal.expect("[120 wide]")

    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect("ready> ")
    terminal.type("fg\n")
    terminal.expect("echo.py")
    terminal.type("again\n")
    terminal.expect("[AGAIN]")

    terminal.type("\x04")
    terminal.expect("ready> ")
    terminal.type("echo status $?\n")
    terminal.expect("status 3")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_for_picket_or_for_its_group(lab, send):
    script = """
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
        print("up")
        signal.sigwait([signal.SIGRTMIN])
        print("twice" if signal.sigtimedwait([signal.SIGRTMIN], 1) else "once")
    """
    run = lab.start_run(*python(script)).wait_for_output("up")
    send(run.pid, signal.SIGRTMIN)
    assert run.assert_survived().lines == ["up", "once"]


def test_with_no_terminal_a_command_that_stops_itself_is_still_watched(lab):
    policy = lab.policy({"limits": {"wall": "1s"}})
    # In a group of its own, since the kernel discards such a stop in an orphaned one.
    launch = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], process_group=0))"
    argv = ["picket", "run", "--policy", policy, "--", "sh", "-c", "kill -TSTP $$"]
    assert lab.execute(*python(launch), *argv).returncode == 137
