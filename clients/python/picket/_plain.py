"""The classes that block. Any thread may use them, and several at once."""

from __future__ import annotations

import builtins
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import cast

from ._api import PATIENCE, STATE_DIR, Api, path_of
from ._base import SandboxBase
from ._steps import Wait, block, run
from ._types import Argv, CallReport, Duration, Path, Policy, Record, Report, Result, Row


class Sandbox(SandboxBase):
    """Made at once, and removed at the end of a `with` block or by close()."""

    def _begin(self) -> None:
        run(self._create())

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        run(self._leave(kind is not None))

    def exec(
        self,
        argv: Argv,
        *,
        call: str | None = None,
        tool: str | None = None,
        timeout: Duration | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        user: str | int | None = None,
        traceparent: str | None = None,
        max_output: int | None = None,
        hide: Iterable[Path] | Path = (),
    ) -> Result:
        """Runs one call, by default in our directory and environment. An interrupt kills it."""
        options = (call, tool, timeout, cwd, env, input, user, traceparent, max_output, hide)
        return run(self._exec(argv, *options))

    def set(
        self,
        *,
        phase: str | None = None,
        policy: Policy | None = None,
        hide: Iterable[Path] | Path = (),
    ) -> Row:
        """Returns once the change is in force."""
        return run(self._set(phase, policy, hide))

    def kill(self, reason: str | None = None) -> Row:
        """It stays dead: a later call runs nothing."""
        return run(self._act("kill", reason))

    def freeze(self, reason: str | None = None) -> Row:
        return run(self._act("freeze", reason))

    def thaw(self, reason: str | None = None) -> Row:
        return run(self._act("thaw", reason))

    def report(self) -> Report:
        """Of all its calls so far. After its removal, the last one."""
        return run(self._report())

    def call_report(self, call: str) -> CallReport:
        """Of the newest call with this id."""
        return run(self._call_report(call))

    def recording(self) -> bytes:
        """So far, as `picket replay` reads it. It takes record=True, and goes with the sandbox."""
        return run(self._recording())

    def close(self) -> Report:
        """Kills what is left and removes the sandbox."""
        return run(self._remove())


sandbox = Sandbox


class Client:
    """What concerns all of the caller's sandboxes; or for root, everyone's."""

    def __init__(self, state_dir: Path = STATE_DIR, *, patience: float = PATIENCE) -> None:
        self._api = Api(state_dir, patience)

    def list(self) -> builtins.list[Row]:
        return cast("list[Row]", run(self._api.ask("GET", path_of())))

    def report(self, name: str) -> Report:
        return cast(Report, run(self._api.ask("GET", path_of(name))))

    def remove(self, name: str) -> Report:
        return cast(Report, run(self._api.ask("DELETE", path_of(name))))

    def records(
        self, after: int = 0, *, follow: bool = False, sandbox: str | None = None
    ) -> Generator[Record, None, None]:
        """The journal past the `seq` `after`. It resumes when the daemon restarts."""
        with closing(self._api.records(after, follow, sandbox)) as steps:
            for step in steps:
                if isinstance(step, Wait):
                    block(step)
                else:
                    yield step
