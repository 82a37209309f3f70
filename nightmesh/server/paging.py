"""Paging. A page token is the last key of its page, so a change between two pages skips and repeats nothing."""

import base64
import bisect
import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from nightmesh.core.errors import MeshError, Reason

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

Entry = TypeVar("Entry")


class Paged(Protocol):
    page_size: int
    page_token: str


def page_size_of(request: Paged) -> int:
    return min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def page_of_sorted(keys: Sequence[str], request: Paged) -> tuple[list[str], str]:
    """As `page_of`, at a cost that does not grow with the number of keys."""
    start = bisect.bisect_right(keys, _decode(request.page_token))
    return page_of(keys[start : start + page_size_of(request) + 1], str, request)


def page_of(entries: Iterable[Entry], key: Callable[[Entry], str], request: Paged) -> tuple[list[Entry], str]:
    """One page in order of `key`, and the token of the next. It holds only a page in memory."""
    after = _decode(request.page_token)
    size = page_size_of(request)
    found = heapq.nsmallest(size + 1, (entry for entry in entries if key(entry) > after), key=key)
    if len(found) <= size:
        return found, ""
    return found[:size], base64.b64encode(key(found[size - 1]).encode(errors="surrogateescape")).decode()


def _decode(token: str) -> str:
    try:
        return base64.b64decode(token, validate=True).decode(errors="surrogateescape")
    except ValueError:
        hint = "Send a `next_page_token` as it came, or none for the first page."
        raise MeshError(Reason.BAD_REQUEST, "`page_token` is not valid.", hint) from None
