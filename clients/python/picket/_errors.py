"""What can go wrong with a request. A command that fails or is killed is a Result, and no error."""

from __future__ import annotations


class PicketError(Exception):
    """`status` is HTTP's, if the daemon answered, and `retry_after` is in seconds."""

    status: int | None = None
    retry_after: float | None = None


class BadRequest(PicketError, ValueError):
    """An argument or a policy is wrong. Nothing has changed."""


class PermissionDenied(PicketError):
    """The caller is outside the daemon's group, is in a sandbox, or asked for what is root's."""


class NotFound(PicketError):
    """There is no such sandbox or call."""


class Conflict(PicketError):
    """The name is in use, or the sandbox is in the wrong state."""


class LimitReached(PicketError):
    """Too many requests, connections or sandboxes. Nothing was done."""


class Unavailable(PicketError):
    """No daemon came in time."""


class ConnectionLost(PicketError):
    """The request was sent and no whole answer came, so it may have been acted on."""


BY_STATUS: dict[int, type[PicketError]] = {
    400: BadRequest,
    403: PermissionDenied,
    404: NotFound,
    409: Conflict,
    413: BadRequest,
    429: LimitReached,
    503: Unavailable,
}
