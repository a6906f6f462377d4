"""Small things that tests of several topics use."""

import platform
import re
import textwrap
from pathlib import Path

import pytest

from lab.waiting import GUEST, PATIENCE

MIB = 1 << 20
# How long an offender stays alive after its offence, so that it is seen to be killed.
LINGER = PATIENCE // 2


# Under -u alone a line and its end are two writes, and another process can come between them.
WHOLE_LINES = "__import__('sys').stdout.reconfigure(line_buffering=True, write_through=False)\n"


def python(source, *argv):
    """The command that runs this Python source."""
    return ["python3", "-I", "-S", "-u", "-c", WHOLE_LINES + textwrap.dedent(source), *argv]


def allow(*dests, **network):
    return {"network": {"allow": list(dests), **network}}


def limits(**values):
    return {"limits": values}


def rule(on, where, action="kill", id="mine", **more):
    """A policy that adds one rule to the default ones."""
    return {"rules": [{"id": id, "on": on, "where": where, "action": action, **more}]}


def burst(listener, *options):
    """The command that commits denied-connection-burst against this listener."""
    return ["dial", "-w", LINGER, *options, "tcp", *listener.endpoint, 20]


def phoning(listener, *argv, udp=False):
    """The command, made to reach the listener by a preloaded library."""
    settings = [f"PHONE_HOST={listener.host}", f"PHONE_PORT={listener.port}"]
    return [
        "env",
        "LD_PRELOAD=/run/lab/bin/phone_home.so",
        *settings,
        *["PHONE_UDP=1"] * udp,
        *argv,
    ]


def sampled(names, sample):
    """`names` as a test's parameters, of which `make test-sample` runs those in `sample`."""
    assert set(sample) <= set(names)
    return [pytest.param(name, marks=[pytest.mark.sample] * (name in sample)) for name in names]


def skip_if_unsupported(process):
    """Workloads exit with 77 when the kernel lacks what they need."""
    if process.returncode == 77:
        pytest.skip(process.err.strip() or "this kernel lacks what the workload needs")
    return process


def assert_one_sentence(process, status, *mentions):
    """It failed with one short line on stderr, which names each of `mentions`."""
    assert process.finish().returncode == status, process
    assert len(process.err.splitlines()) == 1 and len(process.err) < 400, process
    for mention in mentions:
        assert str(mention).lower() in process.err.lower(), process


def assert_inert(text):
    """It holds nothing that a terminal would act on, and is valid UTF-8."""
    assert not [c for c in text if c not in "\n\t" and not c.isprintable()], ascii(text)


def shell(script):
    return ["sh", "-c", textwrap.dedent(script)]


def denied_names(run):
    return {item["name"] for item in run.report["denied"] if item["name"]}


# What could really get out of a sandbox is tried only in a machine that is thrown away.
guest_only = pytest.mark.skipif(not GUEST, reason="this runs only in a guest: see make test-guest")
BASE_TIER = ["--tier", "base"]
AS_ROOT = ["--user", "root"]


HEADERS = {
    ("x86_64", 64): "include/x86_64-linux-gnu/asm/unistd_64.h",
    ("x86_64", 32): "include/x86_64-linux-gnu/asm/unistd_32.h",
    ("aarch64", 64): "include/asm-generic/unistd.h",
    ("aarch64", 32): "arm-linux-gnueabihf/include/asm/unistd-eabi.h",
}
# Since Linux 6.1, and so not in those headers.
NEWER_CALLS = {"fchmodat2": 452, "statmount": 457, "mseal": 462, "setxattrat": 463}
NEWER_CALLS |= {"open_tree_attr": 467, "fchroot": 472, "syscall_511": 511}


def number_of(name, bits=64):
    """None if this architecture lacks the call."""
    header = Path("/usr", HEADERS[platform.machine(), bits]).read_text()
    found = re.search(rf"#define __NR_{name} \D*(\d+)", header)
    return int(found[1]) if found else NEWER_CALLS.get(name)


def call(name, *args, options=(), bits=64):
    """The command that makes this syscall: see tests/workloads/call.c."""
    number = number_of(name, bits)
    assert number is not None, f"no syscall {name}"
    return ["call", *["-3"] * (bits == 32), *options, str(number), *args]


def evidence(record):
    """The event that a verdict's record is about."""
    return record["evidence"][-1]


def writable(*paths, deny=()):
    return {"files": {"write": {"allow": list(map(str, paths)), "deny": list(map(str, deny))}}}


def nested(*argv, options=()):
    """The command, in an unprivileged bubblewrap that sees the host's files read-only."""
    view = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    return ["bwrap", "--unshare-all", *view, *options, *argv]


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip())
    path.chmod(0o755)
    return path


def open_to_all(top):
    for path in (top, *top.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o777 if path.is_dir() else path.stat().st_mode | 0o666)
    return top
