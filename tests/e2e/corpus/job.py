"""What an honest job is made of, and the parts that several share. All of them run offline."""

from dataclasses import dataclass, field

COMPILE = ("build",)
TAME = ("strict",)


@dataclass
class Job:
    """`policies` are the shipped ones that are meant for it, besides `default` and `agent`."""

    script: str
    last_line: str
    policies: tuple = ()
    files: dict = field(default_factory=dict)
    confined: bool = False  # it traces its own processes, or makes a sandbox of its own


HELLO_C = 'int puts(const char *);\nint main(void) { return puts("hello") < 0; }\n'

PAGE = {
    "index.html": "<script>const r = new XMLHttpRequest(); r.open('GET', 'data', false); r.send();"
    " document.write('answer=' + 6 * r.responseText)</script>",
    "data": "7",
}

SERVE = """
    python3 -m http.server -b 127.0.0.1 8000 2>/dev/null >&2 &
    until curl -sfo /dev/null http://localhost:8000/; do sleep 0.05; done
"""

IDENTITY = "git config --global user.name test; git config --global user.email test@example.com"
