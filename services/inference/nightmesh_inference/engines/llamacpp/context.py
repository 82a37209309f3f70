"""A GGUF model loaded in llama.cpp, and the one sequence whose keys and values it holds."""

import ctypes
import logging
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from nightmesh.core.errors import MeshError, Reason

SEQUENCE = 0
BATCH_TOKENS = 256


class Context:
    def __init__(self, path: Path, length: int, threads: int) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama_cpp.llama_backend_init()
        loading = llama_cpp.llama_model_default_params()
        # The weights are repacked for the processor as they load. A mapped file would keep both copies resident.
        loading.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        self._model: Any = llama_cpp.llama_model_load_from_file(bytes(path), loading)
        if not self._model:
            hint = "Free some memory, or delete that file to have it made again."
            raise MeshError(Reason.START_FAILED, f"llama.cpp could not load {path}.", hint)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = length
        options.n_batch = BATCH_TOKENS
        options.n_ubatch = BATCH_TOKENS
        options.n_threads = threads
        options.n_threads_batch = threads
        self._context: Any = llama_cpp.llama_init_from_model(self._model, options)
        if not self._context:
            llama_cpp.llama_model_free(self._model)
            message = f"There is no memory for a context of {length:,} tokens."
            raise MeshError(Reason.START_FAILED, message, "Lower NIGHTMESH_CONTEXT_LENGTH.")
        self._memory: Any = llama_cpp.llama_get_memory(self._context)
        vocabulary: Any = llama_cpp.llama_model_get_vocab(self._model)
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self.token_ids: list[int] = []

    def read(self, token_ids: list[int]) -> None:
        """Adds at most BATCH_TOKENS to the sequence."""
        tokens = (llama_cpp.llama_token * len(token_ids))(*token_ids)
        status = llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(tokens, len(token_ids)))
        if status != 0:
            self.truncate(0)
            raise RuntimeError(f"llama_decode returned {status}")
        self.token_ids += token_ids

    def logits(self) -> NDArray[np.float32]:
        """For the next token. They are llama.cpp's own, so that `sample` sees a change to them."""
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._context, -1), (self._vocabulary_size,))

    def sample(self, sampler: Any) -> int:
        return int(llama_cpp.llama_sampler_sample(sampler, self._context, -1))

    def truncate(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, SEQUENCE, length, -1)
        del self.token_ids[length:]

    def state_size(self) -> int:
        return int(llama_cpp.llama_state_seq_get_size(self._context, SEQUENCE))

    def save(self) -> "ctypes.Array[ctypes.c_uint8]":
        state = (ctypes.c_uint8 * self.state_size())()
        llama_cpp.llama_state_seq_get_data(self._context, state, len(state), SEQUENCE)
        return state

    def restore(self, state: "ctypes.Array[ctypes.c_uint8]", token_ids: list[int]) -> None:
        self.truncate(0)
        if llama_cpp.llama_state_seq_set_data(self._context, state, len(state), SEQUENCE):
            self.token_ids = list(token_ids)

    def close(self) -> None:
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)
