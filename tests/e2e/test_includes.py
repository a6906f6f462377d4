"""scripts/check-includes, on small trees that each break one rule."""

import subprocess

import pytest
from lab.isolation import CHECKOUT

# Each file, and what it includes.
SOUND = {
    "userspace/daemon/daemon.c": ["daemon/daemon.h", "monitor/monitor.h"],
    "userspace/daemon/daemon.h": [],
    "userspace/run/run.h": ["monitor/monitor.h", "recording/recorder.h"],
    "userspace/monitor/monitor.h": ["base/loop.h", "sensor/sensor.h"],
    "userspace/sensor/sensor.c": ["sensor/sensor.h", "sensor/maps.h"],
    "userspace/sensor/sensor.h": ["bpf/wire.h"],
    "userspace/sensor/maps.h": ["<bpf/libbpf.h>"],
    "userspace/recording/recorder.h": ["engine/engine.h"],
    "userspace/engine/engine.c": ["engine/engine.h", "engine/window.h"],
    "userspace/engine/engine.h": ["policy/policy.h"],
    "userspace/engine/window.c": ["engine/window.h"],
    "userspace/engine/window.h": [],
    "userspace/policy/policy.h": ["<stdio.h>"],
    "userspace/journal/record.h": [],
    "userspace/base/loop.h": ["<event2/event.h>"],
    "userspace/tools/top/top.h": ["tools/explain/text.h"],
    "userspace/tools/top/keys.h": [],
    "userspace/tools/explain/text.h": [],
    "exporters/sinks/syslog.c": ["base/loop.h", "journal/record.h"],
    "bpf/wire.h": [],
    "bpf/prog/exec.bpf.c": ["<bpf/bpf_helpers.h>", "bpf/wire.h"],
}
# One more include in one file, and what must be said of it.
FAULTS = [
    ("userspace/policy/load.c", "engine/window.h", "load.c:1: points up"),
    ("userspace/policy/load.c", "../engine/window.h", "load.c:1: points up"),
    ("userspace/engine/window.c", "recording/recorder.h", "window.c:2: points up"),
    ("bpf/prog/exec.bpf.c", "base/loop.h", "exec.bpf.c:3: points up"),
    ("userspace/run/run.h", "daemon/daemon.h", "run.h:3: points sideways"),
    ("userspace/daemon/daemon.c", "run/run.h", "daemon.c:3: points sideways"),
    ("exporters/sinks/syslog.c", "policy/policy.h", "may know only base and journal"),
    ("userspace/run/run.h", "<bpf/bpf.h>", "run.h: reaches libbpf"),
    ("userspace/run/run.h", "sensor/maps.h", "libbpf: userspace/sensor/maps.h -> <bpf/libbpf.h>"),
    ("userspace/policy/load.c", "base/loop.h", "load.c: reaches the event loop"),
    ("userspace/extra/extra.c", "base/loop.h", "extra has no row"),
    (
        "userspace/engine/window.c",
        "engine.h",
        "modules: userspace/engine/engine -> userspace/engine/window -> userspace/engine/engine",
    ),
    (
        "userspace/tools/explain/text.h",
        "tools/top/keys.h",
        "folders: userspace/tools/explain -> userspace/tools/top -> userspace/tools/explain",
    ),
]


def check(tree, files):
    for name, targets in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        spelt = [target if target[0] == "<" else f'"{target}"' for target in targets]
        (tree / name).write_text("".join(f"#include {target}\n" for target in spelt))
    argv = [CHECKOUT / "scripts/check-includes", tree]
    result = subprocess.run(argv, stdout=subprocess.PIPE, text=True)
    return result.returncode, result.stdout


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, "")


def test_an_empty_tree_does_not(tmp_path):
    assert check(tmp_path, {})[0] == 1


@pytest.mark.parametrize("file, target, complaint", FAULTS)
def test_a_wrong_include_is_named(tmp_path, file, target, complaint):
    status, out = check(tmp_path, SOUND | {file: [*SOUND.get(file, []), target]})
    assert status == 1 and complaint in out, out
