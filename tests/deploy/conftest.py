"""These tests need helm, kubectl, etcd and kube-apiserver. `make test-chart` runs them."""

import shutil

import pytest

pytest.register_assert_rewrite("lab", "control_plane")

from control_plane import PROGRAMS, Cluster  # noqa: E402

from lab.isolation import isolated  # noqa: E402
from lab.lab import Lab  # noqa: E402


@pytest.fixture(scope="session")
def subtree():
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        pytest.exit(f"KUBERNETES=DIR must hold {missing}", 2)
    with isolated() as top:
        yield top


@pytest.fixture
def lab(subtree):
    with Lab(subtree) as lab:
        yield lab


@pytest.fixture(scope="session")
def control_plane(subtree):
    with Lab(subtree) as lab:
        yield Cluster(lab)


@pytest.fixture
def cluster(control_plane):
    """With an empty namespace `picket`."""
    yield control_plane
    control_plane.clear()
