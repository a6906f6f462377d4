"""Every test takes `lab`: see tests/lab/lab.py for what it offers."""

from itertools import groupby

import pytest

pytest.register_assert_rewrite("lab")

from lab.isolation import isolated  # noqa: E402
from lab.lab import Lab  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each case loads the hooks anew, so `make test` has time for one of each test."""
    for _, (*cases,) in groupby(items, lambda item: (item.path, item.originalname)):
        for case in cases[1:]:
            case.add_marker("slow")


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
