"""Keeping the keys and values of recent sequences, so that conversations which take turns are not read again."""

import ctypes
from dataclasses import dataclass

from nightmesh_inference.engines.llamacpp.context import Context
from nightmesh_inference.engines.serial import reusable_length

# About 10,000 tokens of the default model.
MAX_SAVED_BYTES = 768 * 2**20
# Fewer tokens than this are quick to read again.
WORTH_SAVING = 64


@dataclass(frozen=True, eq=False)
class SavedSequence:
    token_ids: list[int]
    state: "ctypes.Array[ctypes.c_uint8]"


class PrefixCache:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._saved: list[SavedSequence] = []  # the least recently used first

    def load_prefix(self, prompt: list[int]) -> int:
        """Leaves the context holding the longest known prefix of `prompt`, and returns its length."""
        context = self._context
        in_context = reusable_length(context.token_ids, prompt)
        best = max(self._saved, key=lambda saved: reusable_length(saved.token_ids, prompt), default=None)
        if best is not None and reusable_length(best.token_ids, prompt) <= in_context:
            best = None
        if best is not None:
            self._saved.remove(best)
        if len(context.token_ids) - in_context >= WORTH_SAVING:
            self._save_context()
        if best is not None:
            context.restore(best.state, best.token_ids)
            if len(best.token_ids) - reusable_length(best.token_ids, prompt) >= WORTH_SAVING:
                self._make_room(len(best.state))
                self._saved.append(best)
        context.truncate(reusable_length(context.token_ids, prompt))
        return len(context.token_ids)

    def _save_context(self) -> None:
        size = self._context.state_size()
        if size <= MAX_SAVED_BYTES:
            self._make_room(size)
            self._saved.append(SavedSequence(list(self._context.token_ids), self._context.save()))

    def _make_room(self, size: int) -> None:
        while size + sum(len(saved.state) for saved in self._saved) > MAX_SAVED_BYTES:
            del self._saved[0]
