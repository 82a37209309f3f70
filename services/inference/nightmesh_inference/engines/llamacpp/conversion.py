"""Making a quantized GGUF file from a model's safetensors, once, a slice at a time so that it needs little memory."""

import ctypes
import hashlib
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from gguf import GGMLQuantizationType as Type
from gguf.utility import LocalTensor, SafetensorsLocal
from llama_cpp._ggml import libggml
from numpy.typing import NDArray
from tqdm import tqdm

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.hub import assets_folder
from nightmesh_inference.engines.llamacpp.architectures import Architecture

# Raise it when a change here alters the file, so that older conversions are not used.
FORMAT_VERSION = 1
DEFAULT_QUANTIZATION = "q4_k_m"
FILE_TYPES = {
    "q4_k_m": gguf.LlamaFileType.MOSTLY_Q4_K_M,
    "q4_0": gguf.LlamaFileType.MOSTLY_Q4_0,
    "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
}
SOURCE_TYPES = {"BF16": Type.BF16, "F16": Type.F16, "F32": Type.F32}
HEADS_IN_A_SLICE = 4

# size_t ggml_quantize_chunk(type, const float *source, void *target, start, rows, row_length, importance)
quantize_chunk = libggml.ggml_quantize_chunk
quantize_chunk.restype = ctypes.c_size_t
quantize_chunk.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]


@dataclass(frozen=True)
class PlannedTensor:
    name: str
    source: LocalTensor
    type: Type


def converted(folder: Path, quantization: str | None) -> Path:
    """The model's GGUF file in the cache. It is made if it is not there, and appears only when it is whole."""
    quantization = (quantization or DEFAULT_QUANTIZATION).lower()
    if quantization not in FILE_TYPES:
        message = f"NIGHTMESH_QUANTIZATION: the llamacpp engine has no {quantization}."
        raise MeshError(Reason.BAD_SETTING, message, f"Use one of {', '.join(FILE_TYPES)}.")
    target = assets_folder() / f"{_fingerprint(folder)}-{quantization}.gguf"
    if target.exists():
        return target
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            # A fixed name, so that the next try overwrites what a killed one left.
            draft = target.with_suffix(".partial")
            try:
                write_gguf(folder, draft, quantization)
                with draft.open("rb") as written:
                    os.fsync(written.fileno())
                draft.replace(target)
            except OSError as error:
                hint = f"Check that {target.parent} is writable and its disk has room."
                raise MeshError(Reason.START_FAILED, f"The model could not be converted: {error}.", hint) from error
            finally:
                draft.unlink(missing_ok=True)
    return target


def write_gguf(folder: Path, target: Path, quantization: str) -> None:
    architecture = Architecture.of(folder)
    plan = _plan(folder, architecture, quantization)
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture.kind])
    architecture.describe_to(writer)
    writer.add_file_type(FILE_TYPES[quantization])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for tensor in plan:
        shape = gguf.quant_shape_to_byte_shape(tensor.source.shape, tensor.type)
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.type)
    divisors = architecture.rope_divisors()
    if divisors is not None:
        writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)

    total_bytes = sum(tensor.source.data_range.size for tensor in plan)
    bar = tqdm(desc=f"Converting to {quantization}", total=total_bytes, unit="B", unit_scale=True, disable=None)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for tensor in plan:
                writer.write_tensor_data(_convert(tensor, architecture, pool))
                bar.update(tensor.source.data_range.size)
        if divisors is not None:
            writer.write_tensor_data(divisors)
    finally:
        bar.close()
        writer.close()


def _fingerprint(folder: Path) -> str:
    """Changes when the weights do. In the hub's cache, a file resolves to a name that is its hash."""
    digest = hashlib.sha256(f"{FORMAT_VERSION}".encode() + (folder / "config.json").read_bytes())
    for path in _weight_files(folder):
        status = path.stat()
        digest.update(os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()[:16]


def _weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    for name in names:
        if not (folder / name).exists():
            hint = "Download the model again, with its safetensors weights."
            raise MeshError(Reason.NO_MODEL, f"{folder} has no {name}.", hint)
    return [folder / name for name in sorted(names)]


def _plan(folder: Path, architecture: Architecture, quantization: str) -> list[PlannedTensor]:
    gguf_names = gguf.get_tensor_name_map(architecture.kind, architecture.layers)
    sources: dict[str, LocalTensor] = {}
    for path in _weight_files(folder):
        for name, source in SafetensorsLocal(path).tensors.items():
            if name.endswith("rotary_emb.inv_freq"):  # llama.cpp computes it
                continue
            gguf_name = gguf_names.get_name(name, try_suffixes=(".weight", ".bias"))
            if gguf_name is None or source.dtype not in SOURCE_TYPES:
                message = f"The tensor {name} ({source.dtype}) cannot be converted for llama.cpp."
                raise MeshError(Reason.NO_MODEL, message, "Set NIGHTMESH_ENGINE=torch.")
            sources[gguf_name] = source
    output = "output.weight" if "output.weight" in sources else "token_embd.weight"
    precise = {output}
    if quantization == "q4_k_m":
        precise.update(_sensitive_tensors(architecture.layers))
    return [
        PlannedTensor(name, source, _type_for(source.shape, quantization, is_precise=name in precise))
        for name, source in sources.items()
    ]


def _sensitive_tensors(layers: int) -> list[str]:
    """Those that llama.cpp's Q4_K_M keeps in 6 bits: in the first and last eighth, and in every third layer between."""
    first = layers // 8
    last = 7 * layers // 8
    chosen = [layer for layer in range(layers) if not first <= layer < last or (layer - first) % 3 == 2]
    return [f"blk.{layer}.{name}.weight" for layer in chosen for name in ("attn_v", "ffn_down")]


def _type_for(shape: tuple[int, ...], quantization: str, *, is_precise: bool) -> Type:
    """A row must be a whole number of the type's blocks."""
    if len(shape) == 1:
        return Type.F32
    wanted = [Type.Q8_0, Type.F32]
    if quantization == "q4_k_m":
        wanted.insert(0, Type.Q6_K if is_precise else Type.Q4_K)
    elif quantization == "q4_0" and not is_precise:
        wanted.insert(0, Type.Q4_0)
    return next(kind for kind in wanted if shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] == 0)


def _convert(tensor: PlannedTensor, architecture: Architecture, pool: ThreadPoolExecutor) -> NDArray[Any]:
    source_type = SOURCE_TYPES[tensor.source.dtype]
    raw = tensor.source.mmap_bytes().reshape(gguf.quant_shape_to_byte_shape(tensor.source.shape, source_type))

    def convert_slice(rows: NDArray[np.uint8]) -> NDArray[Any]:
        weights = architecture.reorder(tensor.name, gguf.dequantize(np.asarray(rows), source_type))
        return weights if tensor.type == Type.F32 else _quantize(np.ascontiguousarray(weights), tensor.type)

    if raw.ndim == 1:
        return convert_slice(raw)
    # Rows are reordered within a head, so a slice holds whole heads.
    step = architecture.head_size * HEADS_IN_A_SLICE
    return np.concatenate(list(pool.map(convert_slice, np.split(raw, range(step, len(raw), step)))))


def _quantize(weights: NDArray[np.float32], kind: Type) -> NDArray[np.uint8]:
    quantized = np.empty(gguf.quant_shape_to_byte_shape(weights.shape, kind), np.uint8)
    quantize_chunk(kind, weights.ctypes.data, quantized.ctypes.data, 0, *weights.shape, None)
    return quantized
