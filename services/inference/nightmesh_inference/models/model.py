"""What a local engine knows of its model, apart from the weights."""

import json
import math
from pathlib import Path

import llguidance.hf
import transformers
from safetensors import safe_open

from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.formats.base import CLOSE, OPEN, THINK_CLOSE, THINK_OPEN
from nightmesh_inference.models.template import ChatTemplate
from nightmesh_inference.schemas import Json

MARKERS = (OPEN, CLOSE, THINK_OPEN, THINK_CLOSE)
# For a model that names no length of its own.
ASSUMED_LENGTH = 4096


class Model:
    def __init__(self, folder: Path, *, thinking: bool) -> None:
        transformers.logging.disable_progress_bar()
        self.folder = folder
        self.template = ChatTemplate(transformers.AutoTokenizer.from_pretrained(folder), thinking=thinking)
        self.config = _read_json(folder / "config.json")
        self.config |= self.config.get("text_config", {})
        self.max_length: int = self.config.get("max_position_embeddings", ASSUMED_LENGTH)
        self.parameter_count = _count_parameters(folder)
        self._generation = _read_json(folder / "generation_config.json")

        tokenizer = self.template.tokenizer
        vocabulary_size = max(self.config.get("vocab_size", 0), len(tokenizer))
        self.vocabulary = llguidance.hf.from_tokenizer(tokenizer, n_vocab=vocabulary_size)
        added = tokenizer.get_added_vocab()
        markers = {marker: added[marker] for marker in MARKERS if marker in added}
        self.special_markers = {
            marker: token for marker, token in markers.items() if self.vocabulary.is_special_token(token)
        }
        ends = self._generation.get("eos_token_id")
        ends = ends if isinstance(ends, list) else [ends]
        # Every token that ends a reply.
        ends = [tokenizer.eos_token_id, self.template.end_of_turn, *ends]
        self.end_tokens: set[int] = {token for token in ends if token is not None}
        # Those that a grammar does not allow unless it names them.
        self.turn_ends = sorted(self.end_tokens - {tokenizer.eos_token_id})
        special = {token for token, entry in tokenizer.added_tokens_decoder.items() if entry.special}
        # Tokens that are left out of a reply's text.
        self.silent_tokens = (special | self.end_tokens) - set(markers.values())

    def with_defaults(self, sampling: Sampling) -> Sampling:
        """Fills in what the caller has left to the model's `generation_config.json`."""
        if not sampling.model_defaults or self._generation.get("do_sample") is False:
            return sampling
        filled = Sampling(
            temperature=self._generation.get("temperature", 1 if self._generation.get("do_sample") else 0),
            top_p=self._generation.get("top_p"),
            top_k=max(self._generation.get("top_k") or 0, 0),
        )
        filled.MergeFrom(sampling)
        return filled


def _read_json(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _count_parameters(folder: Path) -> int:
    """0 where the weights are packed, since their shapes then say nothing of it."""
    if "quantization_config" in _read_json(folder / "config.json"):
        return 0
    index = _read_json(folder / "model.safetensors.index.json")
    count = 0
    for name in set(index.get("weight_map", {}).values()) or {"model.safetensors"}:
        if (folder / name).exists():
            with safe_open(folder / name, "numpy") as weights:
                names = weights.keys()
                count += sum(math.prod(weights.get_slice(tensor).get_shape()) for tensor in names)
    return count
