"""
Each NAME.patch here is a defect. Its "Caught-by:" lines name tests that pass on a copy of the tree,
and must fail once the patch is in it. A defect may only make picket see, deny or kill less.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
PATCHES = sorted(Path(__file__).parent.glob("*.patch"))
LEFT_OUT = {CHECKOUT: {".git"}, CHECKOUT / "build": {"fuzz", "lint", "otlp", "pytest-cache"}}

pytestmark = pytest.mark.timeout(1800)


def catchers(patch):
    found = re.findall(r"^Caught-by: (.+)$", patch.read_text(), re.M)
    assert found, f"{patch} names no test"
    return found


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """It has the checkout's objects and their times, so only what a patch touches is built."""
    copy = tmp_path_factory.mktemp("defects") / "tree"
    shutil.copytree(CHECKOUT, copy, ignore=lambda parent, _: LEFT_OUT.get(Path(parent), ()))
    yield copy
    shutil.rmtree(copy)


def call(tree, *argv):
    env = {key: value for key, value in os.environ.items() if not re.match("MAKE|PYTEST", key)}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    return subprocess.run(argv, cwd=tree, env=env, text=True, errors="replace", **streams)


def must(tree, *argv):
    result = call(tree, *argv)
    assert result.returncode == 0, result.stdout


def apply(tree, patch, *flags):
    result = call(tree, "patch", "-fp1", "-F0", "--no-backup-if-mismatch", "-i", patch, *flags)
    assert result.returncode == 0, f"{patch.name} no longer applies, so redo it:\n{result.stdout}"


def outcome(tree, test):
    """Whether it passed or failed. Anything else, such as a skip or a broken build, is an error."""
    file, name = test.split("::")
    if file.endswith(".c"):
        target = f"build/sanitized/{file.removesuffix('.c')}"
        argv = [tree / target]
        patterns = {"passed": rf"^\[ +OK \] {name}$", "failed": rf"^\[ +FAILED +\] {name}$"}
    else:
        target = "all"
        argv = [sys.executable, "-m", "pytest", "-q", test]
        patterns = {"passed": r"^\d+ passed in ", "failed": r"^\d+ failed(, \d+ passed)? in "}

    must(tree, "make", f"-j{os.cpu_count()}", target)
    output = call(tree, *argv).stdout
    print(output)
    found = [word for word, pattern in patterns.items() if re.search(pattern, output, re.M)]
    assert len(found) == 1, f"{test} neither passed nor failed"
    return found[0]


@pytest.mark.parametrize("test", sorted({test for patch in PATCHES for test in catchers(patch)}))
def test_with_no_defect_it_passes(tree, test):
    assert outcome(tree, test) == "passed"


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.stem)
def test_the_defect_is_caught(tree, patch):
    apply(tree, patch, "--dry-run")
    apply(tree, patch)
    try:
        for test in catchers(patch):
            assert outcome(tree, test) == "failed", f"{test} does not catch it"
    finally:
        apply(tree, patch, "--reverse")
