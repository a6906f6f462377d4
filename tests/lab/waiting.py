"""Waiting for what must happen, with no guess at how long it takes."""

import os
import time

GUEST = os.environ.get("PICKET_GUEST")
# Seconds. Only a failing test waits this long.
PATIENCE = 120 if GUEST else 30
# A guest's CPUs share one thread, so asking often slows what is waited for.
LONGEST_PAUSE = 0.5 if GUEST else 0.2


def wait_until(condition, what, patience=PATIENCE):
    """Return the first true value of condition()."""
    deadline = time.monotonic() + patience
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {patience} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE)
    return value
