"""These tests need helm, kubectl, etcd and kube-apiserver. `make test-chart` runs them."""

import shutil

import pytest

pytest.register_assert_rewrite("lab", "control_plane")

from control_plane import PROGRAMS, Cluster  # noqa: E402

from lab.fixtures import lab, subtree  # noqa: E402, F401
from lab.lab import Lab  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def programs():
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        pytest.exit(f"KUBERNETES=DIR must hold {missing}", 2)


@pytest.fixture(scope="session")
def control_plane(subtree):  # noqa: F811
    with Lab(subtree) as shared:
        yield Cluster(shared)


@pytest.fixture
def cluster(control_plane):
    """With an empty namespace `picket`."""
    yield control_plane
    control_plane.clear()
