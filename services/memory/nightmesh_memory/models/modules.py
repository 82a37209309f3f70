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
# To the reviewer, tokens further apart than this are all equally far.
MAX_DISTANCE = 40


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


class ReviewerModule(nn.Module):
    """A DeBERTa model for inference between sentences, with a head for relations that starts as its entailment."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        base = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
        self.body = base.base_model
        self.pool = base.pooler
        entailment, *others = base.classifier.weight.detach()
        self.relations = nn.Linear(base.config.hidden_size, len(Relation))
        self.relations.weight.data[:] = (entailment - torch.stack(others).mean(0)) / 2
        # Every layer scores every distance in this table, and short texts use few of its 512.
        encoder = self.body.encoder
        middle = len(encoder.rel_embeddings.weight) // 2
        near = encoder.rel_embeddings.weight[middle - MAX_DISTANCE : middle + MAX_DISTANCE]
        encoder.rel_embeddings = nn.Embedding.from_pretrained(near.detach().clone())
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = MAX_DISTANCE

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        states = self.body(inputs_embeds=words, attention_mask=mask).last_hidden_state
        relations: Tensor = self.relations(self.pool(states))
        return relations


MODULES = {"encoder": EncoderModule, "judge": JudgeModule, "reviewer": ReviewerModule}


@torch.no_grad()
def apply_tuning(module: nn.Module, path: Path) -> None:
    """The file holds whole parameters, and for the large matrices a change in two thin factors."""
    weights = {name: tensor.float() for name, tensor in load_file(path).items()}
    for name, parameter in module.named_parameters():
        if name in weights:
            parameter.copy_(weights[name])
        elif f"{name}.up" in weights:
            parameter.add_(weights[f"{name}.up"] @ weights[f"{name}.down"])
