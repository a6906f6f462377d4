"""The tests that a defect names pass on a copy of the tree, and fail once it is planted there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from planted import DEFECTS, SAMPLE
from support import sampled

from lab.isolation import CHECKOUT

SOURCE = ["bpf/**/*.[ch]", "userspace/**/*.[ch]", "exporters/**/*.[ch]"]
TESTS = ["tests/unit/**/*_test.c", "tests/e2e/**/test_*.py"]
LEFT_OUT = {CHECKOUT: {".git"}, CHECKOUT / "build": {"fuzz", "lint", "otlp", "pytest-cache"}}

pytestmark = pytest.mark.timeout(1800)


def catchers(names):
    return sorted({test for name in names for test in DEFECTS[name].caught_by})


def find_once(tree, globs, pattern):
    """The one file that has the pattern, and the match."""
    paths = [path for glob in globs for path in tree.glob(glob)]
    found = [(path, match) for path in paths for match in re.finditer(pattern, path.read_text())]
    assert len(found) == 1, f"planted.py is out of date: {pattern} is in {[p for p, _ in found]}"
    return found[0]


def find_text(tree, defect):
    return find_once(tree, SOURCE, r"\s+".join(map(re.escape, defect.text.split())))


def find_test(tree, test):
    return find_once(tree, TESTS, rf"(def|void) {test.split('[')[0]}\(")[0].relative_to(tree)


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """It has the checkout's objects and their times, so only what a defect touches is built."""
    copy = tmp_path_factory.mktemp("defects") / "tree"
    shutil.copytree(CHECKOUT, copy, ignore=lambda parent, _: LEFT_OUT.get(Path(parent), ()))
    yield copy
    shutil.rmtree(copy)


def call(tree, *argv):
    env = {name: text for name, text in os.environ.items() if not re.match("MAKE|PYTEST", name)}
    env.pop("PICKET", None)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    return subprocess.run(argv, cwd=tree, env=env, text=True, errors="replace", **streams)


def outcome(tree, test):
    """Whether it passed or failed. Anything else, such as a skip or a broken build, is an error."""
    file = find_test(tree, test)
    if file.suffix == ".c":
        target = f"build/sanitized/{file.with_suffix('')}"
        argv = [tree / target]
        patterns = {"passed": rf"^\[ +OK \] {test}$", "failed": rf"^\[ +FAILED +\] {test}$"}
    else:
        target = "all"
        argv = [sys.executable, "-m", "pytest", "-q", f"{file}::{test}"]
        patterns = {"passed": r"^\d+ passed in ", "failed": r"^\d+ failed(, \d+ passed)? in "}

    build = call(tree, "make", f"-j{os.cpu_count()}", target)
    assert build.returncode == 0, build.stdout
    output = call(tree, *argv).stdout
    print(output)
    found = [word for word, pattern in patterns.items() if re.search(pattern, output, re.M)]
    assert len(found) == 1, f"{test} neither passed nor failed"
    return found[0]


@pytest.mark.sample
@pytest.mark.parametrize("name", DEFECTS)
def test_it_still_fits_the_tree(name):
    find_text(CHECKOUT, DEFECTS[name])
    for test in DEFECTS[name].caught_by:
        find_test(CHECKOUT, test)


@pytest.mark.parametrize("test", sampled(catchers(DEFECTS), catchers(SAMPLE)))
def test_with_no_defect_it_passes(tree, test):
    assert outcome(tree, test) == "passed"


@pytest.mark.parametrize("name", sampled(DEFECTS, SAMPLE))
def test_the_defect_is_caught(tree, name):
    defect = DEFECTS[name]
    path, match = find_text(tree, defect)
    sound = match.string
    path.write_text(sound[: match.start()] + defect.replacement + sound[match.end() :])
    try:
        for test in defect.caught_by:
            assert outcome(tree, test) == "failed", f"{test} does not catch it"
    finally:
        path.write_text(sound)
