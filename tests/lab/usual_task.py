"""A real task that differs from run to run: a checkout, packages from a mirror, a build, tests."""

import random
import string
import subprocess
import textwrap
import zipfile

MIRROR = "mirror.example.com"
PACKAGES = ["alder", "birch", "cedar", "elm", "fir", "hazel"]
WORDS = "parser cache queue codec index lexer store route clock graph table frame".split()
GIT = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]

JOB = """\
#!/bin/sh
set -e
cd "$(mktemp -d "$PWD/job.XXXXXXXX")"
export HOME=$PWD
git clone -q "$1/$2.git" repo
cd repo
python3 -m pip install -q --disable-pip-version-check --index-url "$1/simple" \\
    --trusted-host mirror.example.com --target deps -r requirements.txt
make -s -j "$3"
PYTHONPATH=deps python3 -m pytest -q --basetemp "$(mktemp -d)" tests
for step in $4; do
    case $step in
    commit) date >NOTES; git add NOTES; git -c user.name=A -c user.email=a@a commit -qm Notes ;;
    archive) mkdir dist; tar czf dist/build.tar.gz build ;;
    compile) python3 -m compileall -q deps ;;
    count) find src -name '*.c' | xargs cat | wc -l ;;
    clean) make -s clean ;;
    esac
done
"""
# How often a run takes each.
STEPS = {"commit": 0.5, "archive": 0.3, "compile": 0.3, "count": 0.4, "clean": 0.25}

MAKEFILE = """\
SOURCES := $(wildcard src/*/*.c)
all: $(SOURCES:src/%.c=build/%)
build/%: src/%.c
\t@mkdir -p $(@D)
\tcc -O1 -o $@ $<
clean:
\trm -rf build
"""

TESTS = {
    "program": """
        def test_{word}_runs():
            assert subprocess.check_output(["build/{program}"]) == b"42"
        """,
    "scratch": """
        def test_{word}_stores(tmp_path):
            (tmp_path / "data").write_bytes(bytes({size}))
        """,
    "tempfile": """
        def test_{word}_spills():
            with tempfile.TemporaryDirectory() as spill:
                open(spill + "/part", "wb").write(bytes({size}))
        """,
    "package": """
        def test_{word}_imports():
            assert __import__("{package}").NAME == "{package}"
        """,
    "git": """
        def test_{word}_knows_its_version():
            assert subprocess.getoutput("git rev-parse HEAD")
        """,
    "server": """
        def test_{word}_serves():
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(server.getsockname()).close()
        """,
}
IMPORTS = "import os, shutil, socket, subprocess, tempfile, time\n"


def publish_packages(root):
    for name in PACKAGES:
        folder = root / "simple" / name
        folder.mkdir(parents=True)
        info = f"{name}-1.0.dist-info"
        with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", f"NAME = {name!r}\n")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")


def draw_files(dice):
    packages = dice.sample(PACKAGES, dice.randint(1, 3))
    programs = [f"{dice.choice(WORDS)}/check_{n}" for n in range(dice.randint(1, 4))]
    files = {"Makefile": MAKEFILE, "requirements.txt": "\n".join(packages)}
    for program in programs:
        files[f"src/{program}.c"] = '#include <stdio.h>\nint main(void) { printf("42"); }\n'
    for word in dice.sample(WORDS, dice.randint(1, 5)):
        files[f"tests/test_{word}.py"] = IMPORTS + "".join(
            textwrap.dedent(test).format(
                word=word,
                program=dice.choice(programs),
                package=dice.choice(packages),
                size=dice.randint(1, 4 << 20),
            )
            for test in dice.sample(list(TESTS.values()), dice.randint(1, 3))
        )
    for _ in range(dice.randint(0, 12)):
        name = "".join(dice.choices(string.ascii_lowercase, k=7))
        files[f"docs/{name}.txt"] = dice.randbytes(dice.randint(10, 20000)).hex()
    return files


def publish_project(root, seed, planted=None):
    """Puts a repository on the mirror, and returns the job's arguments after the mirror's URL."""
    dice = random.Random(seed)
    files = draw_files(dice)
    if planted:
        body = textwrap.indent(textwrap.dedent(planted), "    ")
        files["tests/test_planted.py"] = f"{IMPORTS}def test_planted():\n{body}\n"
    source = root / f"source-{seed}"
    for name, text in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    bare = root / f"project-{seed}.git"
    for argv in (
        ["init", "-q", "-b", "main"],
        ["add", "."],
        ["commit", "-qm", "Begin"],
        ["clone", "-q", "--bare", ".", bare],
        ["-C", bare, "update-server-info"],
    ):
        subprocess.run([*GIT, *argv], cwd=source, check=True)
    steps = [step for step, share in STEPS.items() if dice.random() < share]
    return [bare.stem, dice.randint(1, 3), " ".join(steps)]
