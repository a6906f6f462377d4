"""
Runs tool calls in the sandboxes of a picket daemon. `picket.aio` has the same for asyncio.

    with picket.sandbox(policy="agent") as box:
        result = box.exec(["pytest"], timeout=60)
    print(result.exit_code, result.denials, box.report()["killed_for"])
"""

from . import aio
from ._errors import (
    BadRequest,
    Conflict,
    ConnectionLost,
    LimitReached,
    NotFound,
    PermissionDenied,
    PicketError,
    Unavailable,
)
from ._plain import Client, Sandbox, sandbox
from ._types import Alert, Call, CallReport, Denial, Record, Report, Result, Row, Usage

__all__ = [
    "Alert",
    "BadRequest",
    "Call",
    "CallReport",
    "Client",
    "Conflict",
    "ConnectionLost",
    "Denial",
    "LimitReached",
    "NotFound",
    "PermissionDenied",
    "PicketError",
    "Record",
    "Report",
    "Result",
    "Row",
    "Sandbox",
    "Unavailable",
    "Usage",
    "aio",
    "sandbox",
]
