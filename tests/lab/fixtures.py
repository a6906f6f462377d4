"""For the conftest.py of each suite that has a lab."""

import pytest

from .isolation import isolated
from .lab import Lab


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
