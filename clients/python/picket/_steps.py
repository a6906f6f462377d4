"""
Each operation is written once, as a generator that yields a Wait wherever it would block. These
drive one, in a thread or in a task. Whatever ends the driver also closes the generator's socket.
"""

from __future__ import annotations

import asyncio
import select
import socket
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple, TypeVar, cast

T = TypeVar("T")


class Wait(NamedTuple):
    """Until the socket is ready, or the time has passed. It may end early."""

    seconds: float | None
    sock: socket.socket | None = None
    writing: bool = False


Steps = Generator[Wait, None, T]


def block(wait: Wait) -> None:
    poll = select.poll()
    if wait.sock:
        poll.register(wait.sock, select.POLLOUT if wait.writing else select.POLLIN)
    poll.poll(None if wait.seconds is None else max(wait.seconds, 0) * 1000)


async def suspend(wait: Wait) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    timer = None if wait.seconds is None else loop.call_later(wait.seconds, ready.set)
    if wait.sock:
        (loop.add_writer if wait.writing else loop.add_reader)(wait.sock.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        if timer:
            timer.cancel()
        if wait.sock:
            (loop.remove_writer if wait.writing else loop.remove_reader)(wait.sock.fileno())


def run(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            while True:
                block(next(steps))
        except StopIteration as end:
            return cast(T, end.value)


async def run_async(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            while True:
                await suspend(next(steps))
        except StopIteration as end:
            return cast(T, end.value)
