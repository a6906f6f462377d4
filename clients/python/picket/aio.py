"""
The same classes for asyncio.

    async with picket.aio.sandbox(policy="agent") as box:
        result = await box.exec(["pytest"], timeout=60)
"""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import closing
from typing import Any, cast

from ._api import PATIENCE, STATE_DIR, Api, path_of
from ._base import SandboxBase
from ._steps import Wait, run_async, suspend
from ._types import Argv, CallReport, Duration, Path, Policy, Record, Report, Result, Row

__all__ = ["Client", "Sandbox", "sandbox"]


class Sandbox(SandboxBase):
    """Made by `async with` or `await`, and removed at the end of the block or by close()."""

    def __await__(self) -> Generator[Any, None, Sandbox]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Sandbox:
        await run_async(self._create())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await run_async(self._leave(kind is not None))

    async def exec(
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
        """Runs one call, by default in our directory and environment. Cancelling kills it."""
        options = (call, tool, timeout, cwd, env, input, user, traceparent, max_output, hide)
        return await run_async(self._exec(argv, *options))

    async def set(
        self,
        *,
        phase: str | None = None,
        policy: Policy | None = None,
        hide: Iterable[Path] | Path = (),
    ) -> Row:
        """Returns once the change is in force."""
        return await run_async(self._set(phase, policy, hide))

    async def kill(self, reason: str | None = None) -> Row:
        """It stays dead: a later call runs nothing."""
        return await run_async(self._act("kill", reason))

    async def freeze(self, reason: str | None = None) -> Row:
        return await run_async(self._act("freeze", reason))

    async def thaw(self, reason: str | None = None) -> Row:
        return await run_async(self._act("thaw", reason))

    async def report(self) -> Report:
        """Of all its calls so far. After its removal, the last one."""
        return await run_async(self._report())

    async def call_report(self, call: str) -> CallReport:
        """Of the newest call with this id."""
        return await run_async(self._call_report(call))

    async def recording(self) -> bytes:
        """So far, as `picket replay` reads it. It takes record=True, and goes with the sandbox."""
        return await run_async(self._recording())

    async def close(self) -> Report:
        """Kills what is left and removes the sandbox."""
        return await run_async(self._remove())


sandbox = Sandbox


class Client:
    """What concerns all of the caller's sandboxes; or for root, everyone's."""

    def __init__(self, state_dir: Path = STATE_DIR, *, patience: float = PATIENCE) -> None:
        self._api = Api(state_dir, patience)

    async def list(self) -> builtins.list[Row]:
        return cast("list[Row]", await run_async(self._api.ask("GET", path_of())))

    async def report(self, name: str) -> Report:
        return cast(Report, await run_async(self._api.ask("GET", path_of(name))))

    async def remove(self, name: str) -> Report:
        return cast(Report, await run_async(self._api.ask("DELETE", path_of(name))))

    async def records(
        self, after: int = 0, *, follow: bool = False, sandbox: str | None = None
    ) -> AsyncGenerator[Record, None]:
        """The journal past the `seq` `after`. It resumes when the daemon restarts."""
        with closing(self._api.records(after, follow, sandbox)) as steps:
            for step in steps:
                if isinstance(step, Wait):
                    await suspend(step)
                else:
                    yield step
