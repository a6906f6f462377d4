"""The lab of the end-to-end tests, and their helpers."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from e2e.conftest import lab, subtree  # noqa: E402, F401
