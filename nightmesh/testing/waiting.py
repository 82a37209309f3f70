"""Ports and waits for tests that start servers."""

import time
from collections.abc import Callable
from typing import TypeVar

from nightmesh.local.process import free_address

Result = TypeVar("Result")

_given_addresses: list[str] = []


def free_port() -> int:
    """A loopback port that is free, and that this process has not been given before."""
    address = free_address(None, _given_addresses)
    _given_addresses.append(address)
    return int(address.rpartition(":")[2])


def eventually(condition: Callable[[], Result], seconds: float = 90) -> Result:
    """The limit only keeps a broken test from hanging; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"it never happened: {condition}")
        time.sleep(0.03)
    return result
