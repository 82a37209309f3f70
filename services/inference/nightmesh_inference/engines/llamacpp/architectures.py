"""The model architectures that can be converted to GGUF, and how each one's configuration is written there."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
# For these, llama.cpp rotates neighbouring values of a head, where transformers pairs its two halves.
INTERLEAVED_ROPE = (gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.SMOLLM3)


@dataclass(frozen=True)
class Architecture:
    config: dict[str, Any]

    @classmethod
    def of(cls, folder: Path) -> "Architecture":
        return cls(json.loads((folder / "config.json").read_bytes()))

    @property
    def unsupported(self) -> str | None:
        """What about this model cannot be converted, if anything."""
        config = self.config
        if config.get("model_type") not in ARCHITECTURES:
            return f"the architecture {config.get('model_type')}"
        if "quantization_config" in config:
            return "weights that are quantized already"
        if self._rope_type not in ("default", "llama3"):
            return f"the RoPE scaling {self._rope_type}"
        if config.get("sliding_window") and config.get("use_sliding_window", True):
            return "sliding-window attention"
        if config.get("hidden_act", "silu") != "silu":
            return f"the activation {config['hidden_act']}"
        # llama.cpp has SmolLM3's pattern built in.
        if any(bool(rotates) != (layer % 4 != 3) for layer, rotates in enumerate(config.get("no_rope_layers") or [])):
            return "this pattern of layers without RoPE"
        return None

    @property
    def kind(self) -> gguf.MODEL_ARCH:
        return ARCHITECTURES[self.config["model_type"]]

    @property
    def layers(self) -> int:
        return int(self.config["num_hidden_layers"])

    @property
    def head_size(self) -> int:
        return int(self.config.get("head_dim") or self.config["hidden_size"] // self.config["num_attention_heads"])

    def describe_to(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        writer.add_block_count(self.layers)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self._rope["rope_theta"])
        writer.add_vocab_size(config["vocab_size"])
        # The service tokenizes with the model's own tokenizer, and hands llama.cpp the ids.
        writer.add_tokenizer_model("none")

    def reorder(self, name: str, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """The tensor with its rows in llama.cpp's order."""
        if self.kind not in INTERLEAVED_ROPE or not (".attn_q." in name or ".attn_k." in name):
            return weights
        halves = weights.reshape(-1, 2, self.head_size // 2, *weights.shape[1:])
        return halves.swapaxes(1, 2).reshape(weights.shape)

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """What Llama 3 divides each RoPE frequency by: low ones by `factor`, high ones by 1."""
        if self._rope_type != "llama3":
            return None
        rope = self._rope
        wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, self.head_size, 2) / self.head_size)
        turns = rope["original_max_position_embeddings"] / wavelengths
        unscaled_share = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return np.asarray(1 / ((1 - unscaled_share) / rope["factor"] + unscaled_share), dtype=np.float32)

    @property
    def _rope(self) -> dict[str, Any]:
        """transformers 5 saves one `rope_parameters`, where earlier releases saved two keys."""
        scaling = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        return {"rope_theta": self.config.get("rope_theta", 10_000.0), **scaling}

    @property
    def _rope_type(self) -> str:
        return str(self._rope.get("rope_type") or self._rope.get("type") or "default")
