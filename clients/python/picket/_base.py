"""A sandbox's operations as steps, which the plain and the asyncio classes drive."""

from __future__ import annotations

import base64
import logging
import os
import re
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from . import _lease
from ._api import PATIENCE, STATE_DIR, Api, path_of
from ._errors import BadRequest, Conflict, NotFound, PicketError
from ._policy import policy_members
from ._steps import Steps
from ._types import Argv, CallReport, Duration, Path, Policy, Report, Result, Row, result_of

LEASE = 60.0

_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_TRACEPARENT = re.compile("00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def _duration(value: Duration | None) -> float | str | None:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _several(value: Any) -> list[Any]:
    """A lone text would otherwise be taken letter by letter."""
    return [value] if isinstance(value, (str, os.PathLike)) else list(value)


def _with_policy(policy: Policy | None, hide: Iterable[Path] | Path) -> dict[str, Any]:
    members = policy_members(policy)
    hidden = [*members.get("hide", ()), *map(os.path.abspath, _several(hide))]
    return {**members, "hide": hidden or None}


def _own_environment() -> dict[str, str]:
    """JSON cannot carry a variable that is not UTF-8, and one such must not fail every call."""
    return {key: value for key, value in os.environ.items() if not _NOT_UTF8.search(key + value)}


def _own_umask() -> int | None:
    """os.umask() would change it for a moment, under the other threads."""
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        if found := re.search(rb"^Umask:\s*([0-7]+)$", status.read(), re.MULTILINE):
            return int(found[1], 8)
    return None


class SandboxBase:
    def __init__(
        self,
        policy: Policy | None = None,
        *,
        allow: Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        phase: str | None = None,
        lease: Duration | None = LEASE,
        name: str | None = None,
        hide: Iterable[Path] | Path = (),
        record: bool = False,
        state_dir: Path = STATE_DIR,
        patience: float = PATIENCE,
    ) -> None:
        """
        policy    a name that the daemon knows, a dict, or a file, which is read here
        allow     destinations to add to network.allow, in every phase
        lease     how long the sandbox outlasts this process; None for ever
        hide      paths to cover up inside, besides the policy's files
        record    whether to keep a recording
        patience  for how many seconds to try again while the daemon is away or busy
        """
        self._api = Api(state_dir, patience)
        self._row: Row | None = None
        self._last_report: Report | None = None
        self._closed = threading.Event()
        self._wanted: dict[str, Any] = {
            **_with_policy(policy, hide),
            "name": name,
            "allow": _several(allow) or None,
            "labels": labels or None,
            "phase": phase,
            "lease": _duration(lease),
            "record": record or None,
        }
        # A sandbox that nothing refers to can never be closed, and is left to its lease.
        weakref.finalize(self, self._closed.set)
        self._begin()

    def _begin(self) -> None:
        """The last step of the constructor."""

    def __repr__(self) -> str:
        return f"<picket sandbox {self.name if self._row else '(not yet made)'}>"

    @property
    def row(self) -> Row:
        """As of the latest request that changed it."""
        if self._row is None:
            raise Conflict("the sandbox has not been made yet: use 'async with' or 'await'")
        return self._row

    @property
    def name(self) -> str:
        return self.row["name"]

    def _path(self, *parts: str) -> str:
        # By now its name may be another's.
        if self._last_report is not None:
            raise NotFound(f"the sandbox {self.name} has been removed")
        return path_of(self.name, *parts)

    def _create(self) -> Steps[None]:
        if self._row is not None:
            return
        self._row = yield from self._api.ask("POST", path_of(), self._wanted)
        if self._wanted["lease"]:
            _lease.keep(self._api.state_dir, self.name, self._wanted["lease"], self._closed)

    def _exec(
        self,
        argv: Argv,
        call: str | None,
        tool: str | None,
        timeout: Duration | None,
        cwd: Path | None,
        env: Mapping[str, str] | None,
        input: str | bytes | None,
        user: str | int | None,
        traceparent: str | None,
        max_output: int | None,
        hide: Iterable[Path] | Path,
    ) -> Steps[Result]:
        if isinstance(argv, (str, bytes, os.PathLike)):
            raise BadRequest("argv is a list of words; for a shell, use ['sh', '-c', ...]")
        env = _own_environment() if env is None else env
        if traceparent is None and _TRACEPARENT.fullmatch(env.get("TRACEPARENT", "")):
            traceparent = env["TRACEPARENT"]
        if isinstance(input, str):
            input = input.encode(errors="surrogateescape")
        members = {
            "argv": list(argv),
            "id": call,
            "tool": tool,
            "timeout": _duration(timeout),
            "user": None if user is None else str(user),
            "cwd": os.getcwd() if cwd is None else os.path.abspath(cwd),
            "env": [f"{key}={value}" for key, value in env.items()],
            "umask": _own_umask(),
            "encoding": "base64",
            "stdin": base64.b64encode(input).decode() if input else None,
            "traceparent": traceparent,
            "max_output": max_output,
            "hide": _with_policy(None, hide)["hide"],
        }
        return result_of((yield from self._api.ask("POST", self._path("calls"), members, None)))

    def _set(
        self, phase: str | None, policy: Policy | None, hide: Iterable[Path] | Path
    ) -> Steps[Row]:
        members = {**_with_policy(policy, hide), "phase": phase}
        self._row = yield from self._api.ask("PATCH", self._path(), members)
        return self.row

    def _act(self, action: str, reason: str | None) -> Steps[Row]:
        self._row = yield from self._api.ask("POST", self._path(action), {"reason": reason})
        return self.row

    def _report(self) -> Steps[Report]:
        if self._last_report is not None:
            return self._last_report
        return cast(Report, (yield from self._api.ask("GET", self._path())))

    def _call_report(self, call: str) -> Steps[CallReport]:
        return cast(CallReport, (yield from self._api.ask("GET", self._path("calls", call))))

    def _recording(self) -> Steps[bytes]:
        return (yield from self._api.fetch("GET", self._path("recording")))

    def _remove(self) -> Steps[Report]:
        try:
            if self._last_report is None:
                self._last_report = yield from self._api.ask("DELETE", self._path())
        except NotFound:
            # Its lease ran out, or someone else removed it.
            self._last_report = yield from self._report()
        finally:
            self._closed.set()
        return (yield from self._report())

    def _leave(self, failing: bool) -> Steps[None]:
        """A failure to remove it must not take the place of the block's own exception."""
        try:
            yield from self._remove()
        except PicketError as error:
            if not failing:
                raise
            logging.getLogger("picket").warning("cannot remove %s: %s", self.name, error)
