"""Running a network on ONNX Runtime. It is compiled on first use, and kept beside the downloaded models."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
import structlog
from filelock import FileLock
from prometheus_client import Summary
from tokenizers import Encoding, Tokenizer

from nightmesh.core.hub import assets_folder, fetch_model

COMPILER_VERSION = 2
BATCH_TOKENS = 512
# The networks take turns, since each has threads of its own.
THREAD = ThreadPoolExecutor(1, "networks")
SECONDS = Summary("nightmesh_memory_network_seconds", "Time in the encoder, the judge and the reviewer.")

Text = str | tuple[str, str]
Role = Literal["encoder", "judge", "reviewer"]


class Network:
    """It is downloaded and compiled at once, and loaded when it is first run."""

    def __init__(self, model: str, role: Role, tuning: Path | None = None, threads: int = 0) -> None:
        """With `threads` at 0, it uses every core."""
        self._threads = threads
        self._folder = _compiled(fetch_model(model), role, tuning)
        self._words = np.load(self._folder / "words.npy", mmap_mode="r")

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return _tokenizer((self._folder / "tokenizer.json").read_bytes())

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return _session(self._folder / "model.onnx", self._threads)

    @SECONDS.time()
    def run(self, texts: Sequence[Text]) -> list[tuple[Encoding, tuple[Any, ...]]]:
        """For each text or pair of texts, its tokens and its row of each output."""
        encodings = [self._tokenizer.encode(*((text,) if isinstance(text, str) else text)) for text in texts]
        rows: dict[int, tuple[Any, ...]] = {}
        for batch in _batches([len(encoding) for encoding in encodings]):
            ids = np.zeros((len(batch), len(encodings[batch[-1]])), int)
            mask = np.zeros(ids.shape, np.float32)
            for row, encoding in enumerate(encodings[place] for place in batch):
                ids[row, : len(encoding)] = encoding.ids
                mask[row, : len(encoding)] = 1
            outputs = self._session.run(None, {"words": self._words[ids].astype(np.float32), "mask": mask})
            rows.update(zip(batch, zip(*outputs, strict=True), strict=True))
        return [(encoding, rows[place]) for place, encoding in enumerate(encodings)]


@cache
def _session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # A pool that spins takes a core from the other services, or from the generative model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


@cache
def _tokenizer(description: bytes) -> Tokenizer:
    """The default encoder and judge have the same one, which takes longer to load than both networks."""
    return Tokenizer.from_buffer(description)


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Like lengths go together, so that little of the work is padding."""
    batch: list[int] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (lengths[place] * (len(batch) + 1) > BATCH_TOKENS or lengths[place] > lengths[batch[0]] + 12):
            yield batch
            batch = []
        batch.append(place)
    if batch:
        yield batch


def _compiled(model: Path, role: Role, tuning: Path | None) -> Path:
    files = sorted((path.name, path.stat().st_size, path.stat().st_mtime) for path in model.iterdir())
    source = repr((COMPILER_VERSION, str(model), files)).encode() + (tuning.read_bytes() if tuning else b"")
    target = assets_folder() / hashlib.sha256(source).hexdigest()[:16]
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from nightmesh_memory.models.compiling import compile_network  # torch takes seconds to import

            structlog.get_logger().info("compiling a model, once", model=str(model))
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                (draft := Path(scratch, "draft")).mkdir()
                compile_network(model, role, tuning, draft)
                draft.rename(target)
    return target
