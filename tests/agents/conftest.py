"""These tests have a lab too, as those of tests/e2e do."""

import pytest

pytest.register_assert_rewrite("lab")

from lab.fixtures import lab, subtree  # noqa: E402, F401
