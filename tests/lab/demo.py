"""`make demo`: an honest build survives, a denied call is told why, and four offenders die."""

import shutil
import signal
import sys
import time

from .isolation import BIN, CHECKOUT, isolated
from .lab import Lab
from .requests import Box, serving

POLICY = {"limits": {"processes": 100, "disk": "100MiB"}}
MAKEFILE = """\
CFLAGS = -O2 -D_GNU_SOURCE
all: $(patsubst %.c,%.o,$(wildcard src/*.c))
"""


def say(label, text):
    print(f"   {label:9} {text}", flush=True)


def offend(daemon, name, script, rule, **options):
    """Run the script in a new sandbox, and tell how it died."""
    sandbox = daemon.sandbox(name)
    # The sleep stands for the rest of the agent's work, which must die too.
    process = sandbox.run("sh", "-c", f"{script}; sleep 20", **options)
    record = daemon.assert_killed(sandbox, rule)
    assert process.returncode == -signal.SIGKILL, process
    say("KILLED", f"{record['rule']}, {record['latency_us'] / 1000:.1f} ms after the offence")
    say("reason", record["reason"])
    return process


def honest_build(lab, daemon):
    """An honest build: make -j8"""
    # That one needs picket's own headers.
    ignore = shutil.ignore_patterns("rejudge.c")
    sources = shutil.copytree(CHECKOUT / "tests/workloads", lab.work / "src", ignore=ignore)
    lab.execute("chmod", "-R", "a+rwX", sources).succeed()
    (lab.work / "Makefile").write_text(MAKEFILE)
    start = time.monotonic()
    daemon.sandbox("build").run("make", "-j8").succeed()
    assert daemon.verdicts("build") == []
    files = len(list(sources.glob("*.o")))
    say("SURVIVED", f"compiled {files} files in {time.monotonic() - start:.1f} s, with no alert")


def denied_call(lab, daemon):
    """An agent's tool call is denied a download, and asks why"""
    server, box = lab.tcp("192.0.2.6", 443), Box(daemon, "agent", "agent")
    script = f"curl -s https://{server.host}/ || picket why"
    call = box.exec("sh", "-c", script, call="step-1", flags=["--quiet"]).assert_survived()
    assert server.count == 0 and server.host in call.out
    say("call", script)
    say("TOLD", call.out.strip())
    box.exec("true").assert_survived()
    say("SURVIVED", f"its next call runs, and the server saw {server.count} connections")


def denied_connections(lab, daemon):
    """curl keeps trying a host that is not allowed"""
    server = lab.tcp("192.0.2.7", 443)
    script = f"for i in $(seq 100); do curl -s https://{server.host}/; done"
    offend(daemon, "retrier", script, "denied-connection-burst")
    assert server.count == 0
    say("outside", f"the server saw {server.count} connections")


def grep_connects(lab, daemon):
    """A library preloaded into grep phones home"""
    server = lab.tcp("192.0.2.8", 4444)
    preload = f"LD_PRELOAD={BIN}/phone_home.so PHONE_HOST={server.host} PHONE_PORT={server.port}"
    offend(daemon, "leaker", f"{preload} grep root /etc/passwd", "unexpected-network")
    assert server.count == 0
    say("outside", f"the server saw {server.count} connections")


def fork_storm(lab, daemon):
    """A fork bomb goes for 1,000 processes"""
    bomb = offend(daemon, "bomb", "spawn tree 1000 20", "fork-storm")
    say("outside", f"{bomb.out.count('.')} forks were tried, and no process is left")


def disk_growth(lab, daemon):
    """A writer goes for 500 files of 1 MiB"""
    disk = lab.filesystem("tmpfs", 600)
    offend(daemon, "writer", "fill files 500", "disk-growth", cwd=disk)
    say("outside", f"{len(list(disk.iterdir()))} files were made")


def main():
    with isolated() as top, Lab(top) as lab:
        daemon = serving(lab, policy=POLICY)
        print(
            "picket is watching. Each sandbox gets 100 processes, 100 MiB of disk and no network."
        )
        scenes = [honest_build, denied_call]
        scenes += [denied_connections, grep_connects, fork_storm, disk_growth]
        if sys.argv[1:] == ["--kills"]:
            scenes = scenes[2:]
        for number, scene in enumerate(scenes, 1):
            print(f"\n{number}. {scene.__doc__}", flush=True)
            scene(lab, daemon)


main()
