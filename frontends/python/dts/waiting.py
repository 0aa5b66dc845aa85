"""Waits for native calls, in a thread or in asyncio."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _native, errors

# Python runs a signal's handler only between native calls, so none of them waits longer.
_TURN_S = 0.1
_T = TypeVar("_T")


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout >= 0:
        raise errors.InvalidArgument(f"a timeout of {timeout} s is not possible")


def turns(timeout: float | None) -> Iterator[float]:
    """Yields the length of each short wait, and raises Timeout when none is left."""
    check_timeout(timeout)
    left = math.inf if timeout is None else timeout
    deadline = time.monotonic() + left
    while True:
        yield min(left, _TURN_S)
        left = deadline - time.monotonic()
        if left <= 0:
            raise errors.from_code(errors.TIMED_OUT, f"timed out after {timeout} s".encode())


def wait(call: _native.Call, timeout: float | None) -> None:
    for seconds in turns(timeout):
        if call.wait(seconds):
            return


async def wait_async(call: _native.Call) -> None:
    if call.wait(0):
        return
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(call.fd(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(call.fd())
    wait(call, None)


def _give_up(call: _native.Pending[_T], keep: Callable[[_T], object] | None) -> None:
    call.cancel()
    if keep and call.has_succeeded():
        keep(call.take())


def take(call: _native.Pending[_T], timeout: float | None,
         keep: Callable[[_T], object] | None = None) -> _T:
    """Cancels the call if the wait ends early. `keep` gets its result if that came too late."""
    try:
        wait(call, timeout)
    except BaseException:
        _give_up(call, keep)
        raise
    return call.take()


async def take_async(call: _native.Pending[_T], keep: Callable[[_T], object] | None = None) -> _T:
    try:
        await wait_async(call)
    except BaseException:
        _give_up(call, keep)
        raise
    return call.take()
