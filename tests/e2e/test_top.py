"""`picket top`, in a terminal of 80 by 24."""

import re
import shlex
import shutil

import pytest
from lab.collector import free_port, scrape
from lab.isolation import BIN
from lab.process import lingering
from lab.waiting import wait_until
from support import LINGER, assert_inert, assert_one_sentence, burst, limits, rule
from test_room import fill, small_daemon, wait_for_state

SCORED = {"id": "snooping", "on": "exec", "where": {"program": "id"}, "score": 40}
POLICY = limits(processes=4) | {"rules": [SCORED], "score": {"half_life": None}}
COLOUR = re.compile(r"\x1b\[(\d+;)*3[0-8][;m]")


class Top:
    def __init__(self, lab, daemon, *env):
        self.lab = lab
        self.socket = lab.dir / lab.unique("tmux")
        argv = ["env", *env, "picket", "top", "--interval=100ms", f"--state-dir={daemon.state_dir}"]
        script = f"{shlex.join(argv)}; echo status $?; sleep {LINGER}"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, script)

    def tmux(self, *argv):
        return self.lab.execute("tmux", "-f", "/dev/null", "-S", self.socket, *argv).succeed().out

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def shows(self, pattern, *keys):
        if keys:
            self.tmux("send-keys", *keys)
        try:
            return wait_until(lambda: re.search(pattern, self.screen(), re.M), pattern).string
        except AssertionError as error:
            raise AssertionError(self.screen()) from error


@pytest.fixture
def daemon(lab):
    daemon = lab.daemon(POLICY)
    sandboxes = [daemon.sandbox(name) for name in ("alpha", "beta", "gamma")]
    for sandbox in sandboxes:
        sandbox.start("sleep", 4 * LINGER)
    sandboxes[1].run("id")
    return daemon


def test_it_sorts_filters_opens_and_quits(lab, daemon):
    top = Top(lab, daemon)
    top.shows(r"^beta +running +40 .* 25% procs +score\nalpha .*\ngamma ")
    top.shows(r"by name\n.*\nalpha .*\nbeta .*\ngamma ", "Left", "Left")
    top.shows(r"^gamma .*\nbeta .*\nalpha ", "r")
    top.shows(r"1 with BE\n.*\nbeta .*\n\n", "/", "BE", "Enter")
    top.shows(r"^processes +1 +\[#{6}\.{18}\] +25% of 4$(.|\n)* alert +score: ", "Enter")
    top.shows(r"^SANDBOX", "Escape")
    top.shows(r"^status 0", "q")


def test_a_kill_stays_in_view_and_a_long_list_scrolls(lab, daemon):
    for i in range(40):
        daemon.sandbox(f"job-{i}")
    top = Top(lab, daemon)
    offender = daemon.sandbox("offender")
    offender.run(*burst(lab.tcp()))
    offender.cgroup.destroy()
    assert "job-39" not in top.shows(r" kill +offender +denied-connection-burst")
    top.shows(r"^job-39 ", "End")


@pytest.mark.slow
def test_the_kill_of_a_call_leaves_its_sandbox_in_the_list(lab, daemon):
    policy = rule("exec", {"program": "find"}, id="search", scope="call") | {"phases": {"work": {}}}
    daemon.command("create", "task", "--policy", lab.policy(policy), "--phase", "work").succeed()
    daemon.command("exec", "task", "--call", "c1", "--", *lingering("find", "/dev/null"))
    top = Top(lab, daemon)
    top.shows(r"^task +(empty|running) .* call: search\n(.|\n)* kill +task +only call c1: search")
    top.shows(r", phase work\n(.|\n)* call +c1: killed for search", "/", "work", "Enter", "Enter")


def test_it_outlasts_a_restart_of_the_daemon(lab, daemon):
    top = Top(lab, daemon)
    top.shows("3 sandboxes")
    daemon.stop()
    top.shows("no daemon is running")
    daemon.start()
    top.shows("3 sandboxes")


def test_it_outlasts_the_removal_of_the_journal(lab, daemon):
    top = Top(lab, daemon)
    top.shows(" alert +beta")
    shutil.rmtree(daemon.journal_dir)
    daemon.sandbox("offender").run(*burst(lab.tcp()))
    top.shows(r" kill +offender +denied-connection-burst")


@pytest.mark.parametrize("state, failure", [("blocked", "closed"), ("unwatched", "open")])
def test_a_sandbox_with_no_room_is_shown_with_no_figures(lab, state, failure):
    port = free_port()
    flags = ["--on-failure", failure, "--metrics", f"127.0.0.1:{port}"]
    daemon, start = small_daemon(lab, flags=flags)
    fill(start(), 22)
    daemon.sandbox("extra")
    wait_for_state(daemon, "extra", state)

    top = Top(lab, daemon)
    top.shows(rf"23 sandboxes, no room for 1, (.|\n)*^extra +{state}( +-){{5}} *\njob-0 +empty +0 ")
    table = daemon.command("ps").succeed().out
    assert re.search(rf"^extra +default +{state}( +-){{5}} *$", table, re.M), table
    assert ("denies it all egress" in table) == (state == "blocked")

    series = scrape(port)
    counts = [series[f"picket_sandboxes{kind}"] for kind in ("", "_unwatched", "_blocked")]
    assert counts == [22, 1, state == "blocked"] and series["picket_failures_total"] == 0
    assert 'sandbox="job-0"' in str(series) and 'sandbox="extra"' not in str(series)


def test_it_honours_no_color(lab, daemon):
    for env, coloured in (([], True), (["NO_COLOR=1"], False)):
        top = Top(lab, daemon, *env)
        top.shows("^LATEST")
        assert bool(COLOUR.search(top.screen("-e"))) == coloured


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_a_hostile_name_is_inert_and_keeps_to_its_column(lab, daemon, locale):
    sandbox = daemon.sandbox("\x1b]2;owned\x07\udcff<b>\u202e" + "漢" * 40)
    program = lab.work / "\x1b[2J\n\udcff"
    shutil.copy(BIN / "dial", program)
    sandbox.run(program, *burst(lab.tcp())[1:])

    top = Top(lab, daemon, f"LC_ALL={locale}")
    assert_inert(top.shows(r"^\\x1b\]2;owne\S*~ killed (.|\n)* kill ", "/", "owned", "Enter"))
    assert_inert(top.shows(r"^RECORDS", "Enter"))
    assert "owned" not in top.tmux("display-message", "-p", "#{pane_title}")


def test_it_needs_a_terminal(daemon):
    assert_one_sentence(daemon.command("top"), 1, "terminal", "picket ps")
