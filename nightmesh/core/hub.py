"""Finding a model's files: in a folder, in the local cache, or on the hub."""

import importlib
import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from nightmesh.core.errors import MeshError, Reason

MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "original/*"]


def find_model(name: str) -> Path | None:
    """The model's folder, if it is on this machine already."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    with suppress(OSError, ValueError):
        return _snapshot(name, local_only=True)
    return None


def fetch_model(name: str) -> Path:
    try:
        return find_model(name) or _snapshot(name, local_only=False)
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise MeshError(
            Reason.NO_MODEL,
            f"The model {name} is not a folder, and could not be downloaded: {str(error).splitlines()[0]}",
            "Check the name and the network, or give a folder that holds the model.",
        ) from error


def assets_folder() -> Path:
    """For files made from models. It is in the hub's cache, so whatever keeps the models keeps them too."""
    return Path(_hub().cached_assets_path("nightmesh"))


def _snapshot(name: str, *, local_only: bool) -> Path:
    patterns = {"allow_patterns": MODEL_FILES, "ignore_patterns": OTHER_RUNTIMES}
    return Path(_hub().snapshot_download(name, local_files_only=local_only, tqdm_class=_single_bar(name), **patterns))


def _single_bar(name: str) -> type:
    """The hub draws three bars for a download. This class shows only the one that counts the bytes saved."""
    from tqdm import tqdm

    class SingleBar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            counts_saved_bytes = options.get("desc", "").startswith("Reconstructing")
            options["disable"] = None if counts_saved_bytes else True  # None shows it on a terminal only
            options["desc"] = name
            super().__init__(*arguments, **options)

        def set_description(self, *_: Any, **__: Any) -> None:
            """The bar keeps the model's name."""

    return SingleBar


def _hub() -> ModuleType:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read on import
    return importlib.import_module("huggingface_hub")
