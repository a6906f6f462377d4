"""Every test takes `lab`: see tests/lab/lab.py for what it offers."""

from itertools import groupby
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab")

from support import guest_only  # noqa: E402

from lab.fixtures import lab, subtree  # noqa: E402, F401
from lab.picket import Daemon  # noqa: E402
from lab.waiting import GUEST  # noqa: E402

QUICK_PER_FILE = 7


@pytest.fixture(autouse=True)
def wide_hook_in_guests(request, monkeypatch):
    """An emulated guest takes most of a minute to attach and remove the narrow hooks."""
    if GUEST and not request.node.get_closest_marker("narrow"):
        monkeypatch.setattr(Daemon, "default_flags", ["--syscall-hooks", "wide"])


def pytest_addoption(parser):
    parser.addoption("--part", metavar="I/N", help="run every Nth chosen test, from the Ith")


def kernel_tests():
    """For each file and test in the list, whether all of its cases are wanted."""
    lines = Path(__file__).with_name("kernel_tests.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {(f"test_{file}.py", f"test_{name}"): bool(every) for file, name, *every in rows}


def mark_kernel_tests(items):
    listed = kernel_tests()
    for file, name in listed:
        if f"def {name}(" not in Path(__file__).with_name(file).read_text():
            raise pytest.UsageError(f"kernel_tests.txt lists {name}, which is not in {file}")
    for key, (*cases,) in groupby(items, lambda item: (item.path.name, item.originalname)):
        if guest_only.mark in cases[0].iter_markers() or listed.get(key):
            chosen = cases
        else:
            chosen = cases[:1] if key in listed or cases[0].get_closest_marker("smoke") else []
        for case in chosen:
            case.add_marker("kernel")


def mark_slow_tests(items):
    """Each case loads the hooks anew, so `make test` has time for one of each test, and for
    only so many of a file."""
    for _, (*cases,) in groupby(items, lambda item: (item.path, item.originalname)):
        for case in cases[1:]:
            case.add_marker("slow")
    quick = [item for item in items if not item.get_closest_marker("slow")]
    for _, (*tests,) in groupby(quick, lambda item: item.path):
        for test in tests[QUICK_PER_FILE:]:
            test.add_marker("slow")


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    mark_kernel_tests(items)
    mark_slow_tests(items)
    yield
    if part := config.getoption("part"):
        first, step = map(int, part.split("/"))
        items[:] = items[first - 1 :: step]
