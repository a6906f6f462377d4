"""Honest jobs that trace their own processes, or make a sandbox of their own."""

import json

from job import COMPILE, HELLO_C, IDENTITY, PAGE, SERVE, Job

MAIN = {"main.c": HELLO_C}
SRT = {
    "srt.json": json.dumps(
        {
            "network": {"allowedDomains": ["example.com"], "deniedDomains": []},
            "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []},
        }
    )
}
COMMIT = "echo hello >file; git add file; git commit -qm Add; git show HEAD:file"
BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind $PWD $PWD"


def job(script, last_line="hello", policies=(), files=MAIN):
    return Job(script, last_line, policies, files, confined=True)


JOBS = {
    "address_sanitizer": job(
        "cc -fsanitize=address,undefined main.c; for i in $(seq 10); do ./a.out; done",
        policies=COMPILE,
    ),
    "leak_sanitizer": job("cc -fsanitize=leak main.c; ./a.out; ./a.out", policies=COMPILE),
    "strace": job("strace -f -o trace cc main.c; strace -f ls >&2; ./a.out", policies=COMPILE),
    "ltrace": job("cc main.c; ltrace -f -o trace ./a.out"),
    "gdb": job(
        """
        cc -g main.c
        gdb -nx -batch -ex 'break main' -ex run -ex bt -ex next -ex continue ./a.out | grep -x hello
        """,
        policies=COMPILE,
    ),
    "gdb_attached_to_a_server": job(
        "sleep 60 & gdb -nx -batch -ex bt -ex 'print 6 * 7' -p $! | grep -o '= 42'", "= 42"
    ),
    "bubblewrap": job(
        f"for i in $(seq 10); do {BWRAP} sh -c 'cc main.c; ./a.out'; done", policies=COMPILE
    ),
    "chromium_in_its_own_sandbox": job(
        f"""
        {SERVE}
        chromium --headless --disable-gpu --user-data-dir=profile \\
            --dump-dom http://localhost:8000/ | grep -o 'answer=[0-9][0-9]*'
        """,
        "answer=42",
        files=PAGE,
    ),
    "firefox": job(
        f"""
        {SERVE}
        mkdir profile
        firefox-esr --headless --profile profile --screenshot $PWD/page.png http://localhost:8000/
        head -c 4 page.png | tail -c 3
        """,
        "PNG",
        files=PAGE,
    ),
    "sandbox_runtime": job(
        f"""
        {IDENTITY}; git init -q .
        for i in 1 2 3 4 5; do srt --settings srt.json -c ls; done
        srt --settings srt.json -c '{COMMIT}'
        """,
        files=SRT,
    ),
    "codex_sandbox": job(
        """
        for i in 1 2 3 4 5; do codex sandbox ls; done
        codex sandbox -c sandbox_mode=workspace-write sh -c 'cc main.c; ./a.out'
        """
    ),
}
