"""`make install` and `make deb`. tests/fleet has the package under systemd."""

import os
import re
import shutil
import subprocess

import pytest
from support import burst

from lab.isolation import CHECKOUT
from lab.waiting import GUEST

pytestmark = pytest.mark.skipif(bool(GUEST), reason="building is too slow in a guest")


def make(*argv, directory=CHECKOUT):
    env = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    subprocess.run(["make", "-s", "-C", directory, *argv], check=True, env=env)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def assert_kills(lab, picket):
    assert lab.execute(picket, "run", "--", *burst(lab.tcp())).returncode == 137
    lab.execute(picket, "run", "--", "true").succeed()
    assert [file.name for file in picket.parent.iterdir()] == ["picket"]
    lab.execute(picket, "export", "--check", "--stdout").succeed()


@pytest.fixture
def root(lab):
    make("install", f"DESTDIR={lab.dir}/a root", "PREFIX=/usr")
    return lab.dir / "a root"


@pytest.mark.slow
def test_a_clone_installs_a_picket_that_kills(lab):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is no git checkout")
    clone = lab.dir / "clone"
    subprocess.run(["git", "clone", "-q", f"file://{CHECKOUT}", clone], check=True)
    make("-j2", "install", "CFLAGS=-O1", f"PREFIX={lab.dir}/prefix", directory=clone)
    shutil.rmtree(clone)
    assert_kills(lab, lab.dir / "prefix/bin/picket")


@pytest.mark.slow
def test_the_package_holds_a_picket_that_kills(lab):
    make("deb")
    package = max((CHECKOUT / "build").glob("picket_*.deb"), key=os.path.getmtime)
    subprocess.run(["dpkg-deb", "-x", package, lab.dir / "root"], check=True)
    assert_kills(lab, lab.dir / "root/usr/bin/picket")
    depends = subprocess.check_output(["dpkg-deb", "-f", package, "Depends"], text=True).split()
    assert {"libcurl4", "libssl3", "libsqlite3-0", "libseccomp2"} <= {d.strip(",") for d in depends}


def test_a_config_is_valid_and_outlives_installing_and_uninstalling(lab, root):
    config = root / "etc/picket/config.json"
    lab.execute("picket", "daemon", "--check", "--config", config).succeed()
    unit = (root / "usr/lib/systemd/system/picket.service").read_text()
    assert "ExecStart=/usr/bin/picket daemon --config /etc/picket/config.json" in unit
    config.write_text("mine")
    for target in ("install", "uninstall"):
        make(target, f"DESTDIR={root}", "PREFIX=/usr")
    assert files(root) == {"etc/picket/config.json"} and config.read_text() == "mine"


def test_each_command_and_option_is_in_the_manual_and_is_completed(lab, root):
    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=(picket "$@") COMP_CWORD=$#; _picket; echo ${COMPREPLY[@]}'
        )
        file = root / "usr/share/bash-completion/completions/picket"
        return set(lab.execute("bash", "-c", script, file, *words).succeed().out.split())

    commands = re.findall(r"^  (\w+)", lab.execute("picket", "--help").out, re.M)
    assert "daemon" in commands and complete("") == {*commands, "--help", "--version"}
    for command in commands:
        usage = lab.execute("picket", command, "--help").out.split("\nOptions:")[1]
        options = set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", usage, re.M))
        page = (root / f"usr/share/man/man1/picket-{command}.1").read_text().replace("\\-", "-")
        assert complete(command, "-") == options
        assert set(re.findall(r"\\fB(--[\w-]+)", page)) == options


def test_the_daemon_sets_config_and_policies_are_valid(lab):
    manifest = (CHECKOUT / "deploy/kubernetes/picket.yaml").read_text()
    documents = dict(re.findall(r"^  (\S+\.json): \|\n((?:    .*\n)+)", manifest, re.M))
    (lab.dir / "config.json").write_text(documents.pop("config.json"))
    for name, text in documents.items():
        (lab.work / name).write_text(text)
    flags = ["--config", lab.dir / "config.json", "--policy-dir", lab.work]
    assert documents and lab.execute("picket", "daemon", "--check", *flags).succeed()
