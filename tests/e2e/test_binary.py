"""build/picket and its helper programs are all that a host needs."""

import re

from lab.isolation import BIN, CHECKOUT


def test_it_runs_with_no_checkout_compiler_or_headers(lab):
    script = f"""
        for hidden in /usr/include /usr/lib/gcc "{CHECKOUT}"; do mount -t tmpfs none "$hidden"; done
        PATH=/nowhere {BIN}/picket run -- {BIN}/dial tcp 192.0.2.7 443
    """
    assert lab.execute("unshare", "--mount", "sh", "-ec", script).succeed().lines == ["EPERM"]


def test_it_loads_few_libraries(lab):
    libraries = set(re.findall(r"^\s*(lib[a-z_]+)", lab.execute("ldd", BIN / "picket").out, re.M))
    assert "libbpf" in libraries
    assert not libraries & {
        "libcurl",
        "libcrypto",
        "libsqlite",
        "libssl",
        "libgnutls",
        "libclang",
        "libstdc",
    }


def test_every_command_has_help(lab):
    commands = re.findall(r"^  ([a-z]+)  ", lab.execute("picket", "--help").succeed().out, re.M)
    assert {"run", "daemon", "ps", "events"} <= set(commands)
    for command in commands:
        assert f"picket {command}" in lab.execute("picket", command, "--help").succeed().out
