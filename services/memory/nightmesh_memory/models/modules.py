"""The networks in torch, which only training and compiling need. Both take word vectors, not token ids."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from nightmesh_memory.models.labels import Intent, Part, Relation

# Above this layer, a reranker keeps little of a text but its relevance.
READING_LAYER = 9


def layer_states(body: Any, words: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    # The library's own way of making this mask cannot be traced.
    bias = (1 - mask[:, None, None, :].to(words.dtype)) * -1e4
    states: tuple[Tensor, ...] = body(inputs_embeds=words, attention_mask=bias, output_hidden_states=True).hidden_states
    return states


class EncoderModule(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.body = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        return (layer_states(self.body, words, mask)[-1] * mask[..., None]).sum(1)


class JudgeModule(nn.Module):
    """A reranker with new heads. Those for relations start as its own head for relevance."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        base = transformers.AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
        self.body = base.base_model
        width = base.config.hidden_size
        self.pool = base.classifier.dense
        self.relations = nn.Linear(width, len(Relation))
        self.relations.weight.data[:] = base.classifier.out_proj.weight / 2
        self.intents = nn.Linear(width, len(Intent))
        self.parts = nn.Linear(width, len(Part) + 1)

    def forward(self, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        layers = layer_states(self.body, words, mask)
        states = layers[READING_LAYER]
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.relations(self.pool(layers[-1][:, 0]).tanh()), self.intents(mean), self.parts(states)

    @torch.no_grad()
    def tuned(self, path: Path) -> "JudgeModule":
        """The file holds whole parameters, and for the large matrices a change in two thin factors."""
        weights = {name: tensor.float() for name, tensor in load_file(path).items()}
        for name, parameter in self.named_parameters():
            if name in weights:
                parameter.copy_(weights[name])
            elif f"{name}.up" in weights:
                parameter.add_(weights[f"{name}.up"] @ weights[f"{name}.down"])
        return self
