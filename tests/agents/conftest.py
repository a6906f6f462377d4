"""These tests have a lab too, as those of tests/e2e do."""

import pytest

pytest.register_assert_rewrite("lab")

from lab.isolation import isolated  # noqa: E402
from lab.lab import Lab  # noqa: E402


@pytest.fixture(scope="session")
def subtree():
    with isolated() as top:
        yield top


@pytest.fixture
def lab(subtree):
    with Lab(subtree) as lab:
        yield lab
