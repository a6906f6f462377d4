"""Requests, and when one may be sent again."""

from __future__ import annotations

import json
import os
import random
import re
import time
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, urlencode

from ._errors import (
    BY_STATUS,
    BadRequest,
    ConnectionLost,
    LimitReached,
    PermissionDenied,
    PicketError,
    Unavailable,
)
from ._http import SOCKET, Exchange, NotSent
from ._steps import Steps, Wait
from ._types import Path, Record

STATE_DIR = "/var/lib/picket"
PATIENCE = 30.0
# Well past the 30 s for which a request that was accepted waits for the next daemon.
SILENCE = 120.0
FIRST_PAUSE = 0.02
LONGEST_PAUSE = 0.5

# In JSON: a NUL, which would end the text early, or a byte that was not UTF-8.
_UNSENDABLE = re.compile(r"(?<!\\)(?:\\\\)*\\u0000|[\ud800-\udfff]")
# The harness may have seeded the shared one.
_JITTER = random.SystemRandom()


def path_of(*parts: str) -> str:
    return "/".join(["/v1/sandboxes", *(quote(part, safe="") for part in parts)])


def _encode(members: Mapping[str, Any] | None) -> bytes:
    if members is None:
        return b""
    pieces = []
    for key, value in members.items():
        if value is None:
            continue
        try:
            text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_json)
        except (TypeError, ValueError) as error:
            raise BadRequest(f"{key} cannot be sent as JSON: {error}") from error
        if not (text.isascii() and "\\u0000" not in text) and _UNSENDABLE.search(text):
            raise BadRequest(f"{key} holds a NUL, or bytes that are not UTF-8")
        pieces.append(f'"{key}":{text}')
    return f"{{{','.join(pieces)}}}".encode()


def _as_json(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else os.fsdecode(value)


def _decode(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise ConnectionLost("the daemon's answer is not whole JSON") from error


def _refusal(exchange: Exchange) -> Steps[PicketError]:
    message = f"the daemon answered with status {exchange.status}"
    with suppress(ConnectionLost, LookupError, TypeError):
        message = _decode((yield from exchange.read()))["error"]
    error = BY_STATUS.get(exchange.status, PicketError)(message)
    error.status = exchange.status
    with suppress(KeyError, ValueError):
        error.retry_after = float(exchange.headers["retry-after"])
    return error


class _Backoff:
    """The time counts from the first failure."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE

    def after(self, error: PicketError) -> Wait:
        """Raises the error if the time is up."""
        if self._deadline is None:
            self._deadline = time.monotonic() + self._patience
        left, least = self._deadline - time.monotonic(), error.retry_after or 0
        if least >= left:
            raise error
        self._pause = min(self._pause * 2, LONGEST_PAUSE)
        return Wait(min(least + self._pause * _JITTER.uniform(0.5, 1), left))


class Api:
    def __init__(self, state_dir: Path, patience: float) -> None:
        self.state_dir = os.path.abspath(state_dir)
        self.patience = patience

    def _open(
        self, method: str, target: str, body: bytes, silence: float | None, backoff: _Backoff
    ) -> Steps[Exchange]:
        """An exchange whose answer is a success. The caller closes it."""
        address = os.path.join(self.state_dir, SOCKET)
        while True:
            exchange, opened = Exchange(silence), False
            try:
                yield from exchange.begin(self.state_dir, method, target, body)
                opened = 200 <= exchange.status < 300
                if opened:
                    return exchange
                error = yield from _refusal(exchange)
                if not isinstance(error, LimitReached) or error.retry_after is None:
                    raise error
            except NotSent as cause:
                error = Unavailable(f"no daemon answers at {address}: {cause}")
                # A restart leaves the directory.
                if not os.path.isdir(self.state_dir):
                    raise error from None
            except PermissionError as cause:
                raise PermissionDenied(
                    f"cannot connect to {address}: that takes root, or the daemon's --group"
                ) from cause
            except OSError as cause:
                raise Unavailable(f"cannot connect to {address}: {cause.strerror}") from cause
            finally:
                if not opened:
                    exchange.close()
            yield backoff.after(error)

    def fetch(
        self,
        method: str,
        target: str,
        members: Mapping[str, Any] | None = None,
        silence: float | None = SILENCE,
    ) -> Steps[bytes]:
        """Members that are None are left out."""
        body, backoff = _encode(members), _Backoff(self.patience)
        while True:
            try:
                exchange = yield from self._open(method, target, body, silence, backoff)
                with closing(exchange):
                    return (yield from exchange.read())
            except ConnectionLost as error:
                if method != "GET":
                    raise
                yield backoff.after(error)

    def ask(
        self,
        method: str,
        target: str,
        members: Mapping[str, Any] | None = None,
        silence: float | None = SILENCE,
    ) -> Steps[Any]:
        return _decode((yield from self.fetch(method, target, members, silence)))

    def records(
        self, after: int, follow: bool, sandbox: str | None
    ) -> Generator[Wait | Record, None, None]:
        query = {"follow": "true"} if follow else {}
        if sandbox is not None:
            query["sandbox"] = sandbox
        backoff = _Backoff(self.patience)
        while True:
            target = "/v1/records?" + urlencode({"after": after, **query}, quote_via=quote)
            silence, rest = None if follow else SILENCE, b""
            try:
                exchange = yield from self._open("GET", target, b"", silence, backoff)
                if follow:
                    backoff = _Backoff(self.patience)
                with closing(exchange):
                    while data := (yield from exchange.read_some()):
                        *lines, rest = (rest + data).split(b"\n")
                        for record in map(_decode, filter(bytes.strip, lines)):
                            after, backoff = record["seq"], _Backoff(self.patience)
                            yield record
                if not follow and not rest:
                    return
                raise ConnectionLost("the stream of records was cut off")
            except ConnectionLost as error:
                yield backoff.after(error)
