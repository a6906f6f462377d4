"""The feeds of sandboxes on request."""

import json
import os
import signal

import pytest
from support import shell

from lab.waiting import wait_until


def call(daemon, box, script, id="c"):
    return daemon.command("exec", box, "--call", id, "--", *shell(script)).succeed()


def why(daemon, box):
    """The call and the port of each denial."""
    denials = json.loads(call(daemon, box, "/run/picket/picket why --json").out)
    return [(denial["call"]["id"], denial["port"], denial["count"]) for denial in denials]


def test_each_sandbox_sees_its_own_denials_with_their_calls(lab):
    daemon = lab.daemon()
    for box in ("one", "two"):
        daemon.command("create", box).succeed()
    first = call(daemon, "one", "dial tcp 192.0.2.7 1; picket why", "c1")
    assert first.lines[1].startswith("denied: connect 192.0.2.7:1 by dial")
    call(daemon, "two", "dial tcp 192.0.2.7 2", "c2")
    assert (why(daemon, "one"), why(daemon, "two")) == ([("c1", 1, 1)], [("c2", 2, 1)])
    probes = f'ls {daemon.state_dir}/feeds/*/; echo >>"$PICKET_FEED" || wc -l <"$PICKET_FEED"'
    assert call(daemon, "one", probes).lines == ["1"]
    daemon.command("rm", "one").succeed()
    wait_until(lambda: len(os.listdir(daemon.state_dir / "feeds")) == 1, "its feed's removal")


@pytest.mark.slow
def test_a_hook_goes_on_where_it_was_after_a_crash_of_the_daemon(lab):
    daemon = lab.daemon()
    daemon.command("create", "box").succeed()
    script = "dial tcp 192.0.2.7 {} >/dev/null; picket hook codex"
    assert "192.0.2.7:1" in call(daemon, "box", script.format(1), "c1").out
    daemon.stop(signal.SIGKILL)
    daemon.start()
    told = call(daemon, "box", script.format(2), "c2").out
    assert "192.0.2.7:2" in told and "192.0.2.7:1" not in told
    assert why(daemon, "box") == [("c1", 1, 1), ("c2", 2, 1)]
    daemon.command("rm", "box").succeed()
