"""Renews a lease from a thread, so that a busy harness or a blocked event loop does not lose it."""

from __future__ import annotations

import re
import threading

from ._api import Api, path_of
from ._errors import Conflict, NotFound, PicketError
from ._steps import run

SHORTEST_INTERVAL = 0.02
LONGEST_INTERVAL = 600.0
RETRY_INTERVAL = 0.25

_UNITS = {"ms": 1e-3, "u": 1e-6, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(lease: float | str) -> float:
    """The daemon has taken it, so the start of each unit is enough."""
    if not isinstance(lease, str):
        return lease
    terms = re.findall(rf"(\d*\.?\d+)\s*({'|'.join(_UNITS)})", lease.lower())
    return sum(float(number) * _UNITS[unit] for number, unit in terms)


def _renew(api: Api, name: str, interval: float, stop: threading.Event) -> None:
    pause = interval
    while not stop.wait(pause):
        try:
            run(api.fetch("POST", path_of(name, "renew")))
            pause = interval
        except (NotFound, Conflict):
            return
        except (PicketError, OSError) as error:
            pause = min(interval, getattr(error, "retry_after", None) or RETRY_INTERVAL)


def keep(state_dir: str, name: str, lease: float | str, stop: threading.Event) -> None:
    """Until `stop` is set or the sandbox is gone, however long the daemon stays away."""
    interval = min(max(_seconds(lease) / 3, SHORTEST_INTERVAL), LONGEST_INTERVAL)
    args = (Api(state_dir, patience=0), name, interval, stop)
    threading.Thread(target=_renew, args=args, name=f"picket lease {name}", daemon=True).start()
