"""
The daemon opens no file for a caller, so a policy's files are read here and sent as text. The
daemon parses and merges them, and says what is wrong. This only finds "extends" and "baseline".
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from ._errors import BadRequest
from ._types import Policy

# In "extends", each of these names wins over a file NAME.json.
SHIPPED = frozenset({"agent", "build", "default", "eval", "strict"})
SIZE_MAX = 1 << 20
EXTENDS_MAX = 16

_TOKEN = re.compile(
    r'(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))|"(?:[^"\\\r\n]|\\.)*"?|[^ \t\r\n]', re.DOTALL
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def _names_a_file(source: str) -> bool:
    return "/" in source or source.endswith(".json")


def _decode(data: bytes) -> str:
    """A document starts with an ASCII character, so its zero byte tells the order with no mark."""
    if data[:2] == b"\xff\xfe" or data[1:2] == b"\0":
        return data.decode("utf-16-le")
    if data[:2] == b"\xfe\xff" or data[:1] == b"\0":
        return data.decode("utf-16-be")
    return data.decode(errors="surrogateescape")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(SIZE_MAX + 1)
        if len(data) > SIZE_MAX:
            raise BadRequest(f"{path} is larger than the limit of {SIZE_MAX >> 20} MiB")
        text = _decode(data).removeprefix("\ufeff")
    except OSError as error:
        raise BadRequest(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise BadRequest(f"{path} looks like UTF-16 but is not; save it as UTF-8") from error

    # A comment may hold any bytes, and a request may not.
    text = _TOKEN.sub(lambda t: re.sub("[\0\udc80-\udcff]", "?", t[0]) if t[1] else t[0], text)
    if _NOT_UTF8.search(text):
        raise BadRequest(f"{path} has text that is not UTF-8; save it as UTF-8")
    return text


def _string(token: str) -> str | None:
    try:
        return str(json.loads(token)) if token.startswith('"') else None
    except ValueError:
        return None


def _extends(text: str) -> str | None:
    tokens = [token[0] for token in _TOKEN.finditer(text) if not token["comment"]]
    depth = 0
    for key, colon, value in zip(tokens, tokens[1:], tokens[2:]):
        depth += (key in ("{", "[")) - (key in ("}", "]"))
        if depth == 1 and colon == ":" and _string(key) == "extends":
            return _string(value)
    return None


def _with_baselines(text: str, path: str, files: list[str]) -> str:
    """Each baseline takes the place of its file's name, on one line. The file goes to `files`."""
    tokens = [token for token in _TOKEN.finditer(text) if not token["comment"]]
    keys: list[str | None] = []
    parts, copied = [], 0
    for key, colon, value in zip(tokens, tokens[1:], tokens[2:]):
        if key[0] in ("{", "["):
            keys.append(None)
        elif key[0] in ("}", "]"):
            del keys[-1:]
        if not keys or colon[0] != ":":
            continue
        keys[-1], name = _string(key[0]), _string(value[0])
        in_place = len(keys) == 1 or len(keys) == 3 and keys[0] == "phases"
        if keys[-1] != "baseline" or not in_place or name is None:
            continue
        file = os.path.join(os.path.dirname(path), name)
        inner = _TOKEN.sub(lambda token: " " if token["comment"] else token[0], _read(file))
        parts += [text[copied : value.start()], re.sub(r"[\r\n]", " ", inner)]
        copied = value.end()
        files.append(os.path.realpath(file))
    return "".join(parts) + text[copied:]


def _read_chain(path: str, baselines: list[str]) -> dict[str, str]:
    """The texts by their files' real paths: this file, then what it extends, and so on."""
    texts: dict[str, str] = {}
    while True:
        real = os.path.realpath(path)
        if real in texts:
            raise BadRequest(f'"extends" makes a cycle through {path}')
        if len(texts) > EXTENDS_MAX:
            raise BadRequest(f'"extends" goes deeper than {EXTENDS_MAX} files at {path}')
        texts[real] = _with_baselines(_read(path), path, baselines)
        base = _extends(texts[real])
        if base is None or base in SHIPPED:
            return texts
        path = os.path.join(os.path.dirname(path), base if _names_a_file(base) else f"{base}.json")
        # It may be one that a later picket ships.
        if not _names_a_file(base) and not os.path.exists(path):
            return texts


def policy_members(policy: Policy | None) -> dict[str, Any]:
    """`policy` for a request, and for a file also `policy_name` and `hide`."""
    if isinstance(policy, Mapping):
        return {"policy": dict(policy)}
    if policy is None or isinstance(policy, str) and not _names_a_file(policy):
        return {"policy": policy}
    baselines: list[str] = []
    texts = _read_chain(os.fspath(policy), baselines)
    return {
        "policy": list(texts.values()),
        "policy_name": os.path.basename(policy).removesuffix(".json"),
        "hide": [path for path in [*texts, *baselines] if os.path.isfile(path)],
    }
