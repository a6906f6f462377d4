"""
The kernel and replay decide alike. One job is recorded under a policy that reports all that it
does. For each of some random policies, replay judges that recording, the kernel judges the job
itself, and every flag of every event must agree. PICKET_SEEDS=N tries more of them.
"""

import json
import os
import random
import shutil
from collections import Counter

import pytest
from support import python

from lab.waiting import GUEST

SEEDS = int(os.environ.get("PICKET_SEEDS", 2 if GUEST else 10))
WATCHED = 1 << 30
FLAGS = {
    "exec": {"denied": 0, "tool_scope": 3, "exec_scope": 4},
    "connect": {"denied": 0, "tool_scope": 3, "metadata": 8, "own": 10, "listed": 11},
    "lookup": {"denied": 0, "tool_scope": 3, "listed": 11},
    "file": {"denied": 0, "canary": 22},
}

# More names share the first address than a grant has places.
NAMES = {
    **{f"{name}.test": "192.0.2.10" for name in ("a", "x.a", "y.a", "z.x.a", "b", "x.b", "xa")},
    "c.test": "192.0.2.130",
    "x.c.test": "2001:db8::2",
    "y.c.test": "127.0.0.9",
}
ADDRESSES = [*dict.fromkeys(NAMES.values()), "192.0.2.11", "2001:db8::1", "::ffff:192.0.2.3", "::1"]
OUTSIDERS_PORT = 1024
PORTS = [53, 443, 1023, OUTSIDERS_PORT, 65535]

PREFIXES = [*ADDRESSES, "0.0.0.0/0", "192.0.2.0/24", "192.0.2.0/25", "192.0.2.10/31", "127.0.0.0/8"]
PREFIXES += ["::/0", "::/80", "2001:db8::/32", "2001:db8::2/127", "::ffff:192.0.2.0/124"]
PATTERNS = [*NAMES, "*", "*.test", "*.a.test", "*.x.a.test", "*.c.test", "*.B.test."]
RANGES = [
    "",
    "",
    ":*",
    ":53",
    ":443",
    ":1-65535",
    ":1-1023",
    ":443-1024",
    ":444-65534",
    ":1024-65535",
]

FILES = ["a/f", "a/b/f", "a/b/c/f", "a/bc/f", "ab/f", "d/f"]
PATHS = [*FILES, "a", "a/b", "a/b/c", "ab", "d", "a/new", ""]

# Each runs the rest of its command line.
LAUNCHERS = ["bin/one", "bin/once", "bin/two", "./launch", "sh launch", "busybox env", "env"]
PROGRAMS = ["one", "once", "on*", "two", "launch", "sh", "dash", "env", "busybox", "python3*"]
PROGRAMS += ["{}/bin/one", "{}/bin/o*", "{}/*", "/usr/bin/*", "/usr/bin/env"]

PROBE = """
    import json, os, socket, sys

    def attempt(act, *args):
        try:
            act(*args)
        except OSError:
            pass

    names, dests, files = json.loads(sys.argv[1])
    for name, six in names:
        attempt(socket.getaddrinfo, name + ".", 0, socket.AF_INET6 if six else socket.AF_INET)
    for host, port in dests:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as sock:
            attempt(sock.connect, (host, port))
    for path, flags in files:
        os.close(os.open(path, flags))
    os.mkdir("tree/a/new")
    os.rmdir("tree/a/new")
"""


def some(rng, items, most):
    return rng.sample(items, rng.randint(0, most))


def make_job(lab, rng):
    for path in (lab.work / "tree" / name for name in FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (lab.work / "bin").mkdir()
    for name in "one", "once", "two":
        shutil.copy("/usr/bin/nice", lab.work / "bin" / name)
    (lab.work / "launch").write_text('#!/bin/sh\n"$@"\n')
    lab.execute("chmod", "-R", "a+rwx", lab.work).succeed()

    lines = []
    for depth in 0, 1, 1, 2, 2, 3, 4:
        names = [(name, ":" in NAMES[name]) for name in rng.sample(list(NAMES), 7)]
        dests = [(address, port) for address in ADDRESSES for port in PORTS]
        files = [(f"tree/{name}", flags) for name in FILES for flags in (os.O_RDONLY, os.O_WRONLY)]
        plan = json.dumps([names, dests, files])
        lines.append(" ".join([*rng.sample(LAUNCHERS, depth), '"$@"', f"'{plan}'"]))
    return ["sh", "-ec", "\n".join(lines), "sh", *python(PROBE)]


def make_policy(lab, rng):
    def dests(most):
        pairs = [
            (rng.choice(rng.choice([PREFIXES, PATTERNS])), rng.choice(RANGES))
            for _ in range(rng.randint(0, most))
        ]
        return [f"[{host}]{ports}" if ":" in host else host + ports for host, ports in pairs]

    def programs(most):
        entries = some(rng, PROGRAMS, most)
        # A recording has only a script's name, so replay takes it for any that a path could allow.
        entries += ["launch"] * bool({"{}/bin/o*", "/usr/bin/*"} & set(entries))
        return [entry.format(lab.work) for entry in dict.fromkeys(entries)]

    def paths(most):
        return [str(lab.work / "tree" / path) for path in some(rng, PATHS, most)]

    def maybe(**keys):
        return {key: value for key, value in keys.items() if rng.random() < 0.7}

    return {
        "network": {
            "allow": dests(16),
            "deny": dests(4),
            "metadata": some(rng, ADDRESSES, 1),
            "loopback": rng.choice(["own", "any", "none"]),
        },
        **maybe(exec={"allow": programs(8)}),
        "tools": {
            f"t{i}": {
                "entry": programs(1) + [rng.choice(PROGRAMS[:5])],
                **maybe(exec=programs(8), network=dests(10)),
            }
            for i in range(rng.randint(0, 4))
        },
        "files": {
            "read": {"deny": paths(3), "allow": ["/", *paths(2)]},
            "write": maybe(deny=paths(3), allow=paths(3)),
            "canaries": paths(1),
        },
    }


@pytest.mark.slow
def test_replay_decides_as_the_kernel_does(lab):
    lab.dnsmasq(*(f"--host-record={name},{address}" for name, address in NAMES.items()), log=False)
    lab.tcp("127.0.0.9", OUTSIDERS_PORT)
    job, tree = make_job(lab, random.Random(0)), str(lab.work / "tree")

    def record(policy):
        path = lab.dir / lab.unique("recording")
        policy = lab.policy({"extends": None, "mode": "observe", **policy})
        lab.run(*job, policy=policy, flags=["--record", path]).succeed()
        return path, policy

    def decisions(*argv):
        events = [line.split() for line in lab.execute("rejudge", *argv).succeed().lines]
        # The lists have no say in the allowed writes that a recording holds too.
        events = [event for event in events if not int(event[2], 0) & WATCHED]
        return [event for event in events if event[0] != "file" or event[1].startswith(tree)]

    everything, _ = record({"files": {"read": {"deny": [tree]}, "write": {"deny": [tree]}}})
    seen = Counter()
    for seed in range(SEEDS):
        live, policy = record(make_policy(lab, random.Random(seed)))
        kernels = decisions(live)
        assert decisions(everything, policy) == kernels, (seed, json.loads(policy.read_text()))
        for kind, _, flags, _ in kernels:
            seen.update((kind, name, int(flags, 0) >> bit & 1) for name, bit in FLAGS[kind].items())

    # Each flag came out both ways.
    assert GUEST or len(seen) == 2 * sum(map(len, FLAGS.values())), seen
