"""The daemon's answers, as docs/openapi.json has them. A later daemon may add keys."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, Optional, TypedDict, Union

Path = Union[str, os.PathLike[str]]
Argv = Sequence[Path]
Duration = Union[float, str, timedelta]
Policy = Union[Path, Mapping[str, Any]]
Outcome = Literal["exited", "killed", "timeout", "running"]
Scope = Literal["call", "sandbox"]
Record = dict[str, Any]


class Call(TypedDict, total=False):
    id: str
    tool: str
    traceparent: str


class Denial(TypedDict, total=False):
    event: str
    program: Optional[str]
    reason: str
    count: int
    call: Call
    dest: str
    name: Optional[str]
    port: Optional[int]
    path: str
    prevented: bool


class Alert(TypedDict, total=False):
    rule: str
    reason: str
    call: Call
    action: str
    would: str
    scope: Scope


class Usage(TypedDict, total=False):
    cpu_seconds: float
    wall_seconds: float
    memory_bytes: int
    processes: int
    tasks: int
    disk_bytes: int
    files: int
    egress_bytes: int
    ingress_bytes: int


class Landlock(TypedDict, total=False):
    abi: Optional[int]
    left_out: list[str]
    left_out_omitted: int
    also_refused: list[str]
    also_refused_omitted: int
    outdated: bool


class _Findings(TypedDict, total=False):
    outcome: Outcome
    exit_code: Optional[int]
    killed_for: Optional[str]
    reason: Optional[str]
    remedy: str
    killed_in_call: str
    denied: list[Denial]
    denied_omitted: int
    alerts: list[Alert]
    alerts_omitted: int
    usage: Usage
    lost_events: int
    landlock: Landlock


class Report(_Findings, total=False):
    destinations: list[dict[str, Any]]
    destinations_omitted: int
    oom_kills: int


class CallReport(_Findings, total=False):
    call: Call
    signal: int
    scope: Scope
    left_running: int
    mode: Literal["observe"]


class Row(TypedDict, total=False):
    id: str
    name: str
    cgroup: str
    policy: str
    phase: str
    owner: int
    labels: dict[str, str]
    state: str
    mode: Literal["enforce", "observe"]
    score: float
    usage: Usage
    limits: Usage
    denials: int
    lost_events: int
    outdated_calls: int
    last_verdict: Optional[dict[str, Any]]


@dataclass(frozen=True)
class Result:
    """How one call ended. `report` has all that the daemon said of it, but for the output."""

    call: str
    outcome: Outcome
    exit_code: int
    killed_for: Optional[str]
    reason: Optional[str]
    scope: Optional[Scope]
    denials: list[Denial]
    alerts: list[Alert]
    usage: Usage
    truncated: bool
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    report: CallReport = field(repr=False)

    @property
    def status(self) -> int:
        return self.exit_code

    @property
    def stdout(self) -> str:
        """What is not UTF-8 is U+FFFD here."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


def result_of(answer: Any) -> Result:
    return Result(
        call=answer["call"]["id"],
        outcome=answer["outcome"],
        exit_code=answer["exit_code"],
        killed_for=answer.get("killed_for"),
        reason=answer.get("reason"),
        scope=answer.get("scope"),
        denials=answer.get("denied", []),
        alerts=answer.get("alerts", []),
        usage=answer.get("usage", {}),
        truncated=any(answer.get(f"{name}_truncated") for name in ("stdout", "stderr")),
        stdout_bytes=base64.b64decode(answer.pop("stdout", "")),
        stderr_bytes=base64.b64decode(answer.pop("stderr", "")),
        report=answer,
    )
