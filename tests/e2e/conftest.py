"""Every test takes `lab`: see tests/lab/lab.py for what it offers."""

from itertools import groupby

import pytest

pytest.register_assert_rewrite("lab")

from lab.isolation import isolated  # noqa: E402
from lab.lab import Lab  # noqa: E402

QUICK_PER_FILE = 13


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each case loads the hooks anew, so `make test` has time for one of each test, and for
    only so many of a file."""
    for _, (*cases,) in groupby(items, lambda item: (item.path, item.originalname)):
        for case in cases[1:]:
            case.add_marker("slow")
    quick = [item for item in items if not item.get_closest_marker("slow")]
    for _, (*tests,) in groupby(quick, lambda item: item.path):
        for test in tests[QUICK_PER_FILE:]:
            test.add_marker("slow")


@pytest.fixture(scope="session")
def subtree():
    with isolated() as top:
        yield top


@pytest.fixture
def lab(subtree):
    with Lab(subtree) as lab:
        yield lab
        # pytest shows this only for a test that failed.
        for process in lab.processes[:50]:
            if process.err and "ps" not in process.args:
                print(f"{process.args[3:6]} said: {process.err[-2000:]!a}")
