"""A converted model computes what transformers does, and the cache of sequences changes nothing."""

from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from nightmesh_inference.engines.llamacpp import conversion
from nightmesh_inference.engines.llamacpp.context import Context
from nightmesh_inference.engines.llamacpp.prefix_cache import PrefixCache
from nightmesh_inference.engines.selection import prepare_engine
from nightmesh_inference.settings import InferenceSettings
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

SHAPE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 4, "vocab_size": 300}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
PROMPT = list(range(5, 105))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(conversion, "assets_folder", lambda: folder)
    return folder


def random_model(folder, model_type="llama", **options):
    torch.manual_seed(0)
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    config = AutoConfig.for_model(model_type, initializer_range=0.08, **SHAPE, **HEADS, **tokens, **options)
    model = AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("llama", {"rope_parameters": LLAMA3_ROPE}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("smollm3", {}),
    ],
)
def test_a_converted_model_gives_the_logits_of_the_original(tmp_path, model_type, options):
    expected = random_model(tmp_path, model_type, **options)(torch.tensor([PROMPT])).logits[0, -1].detach().numpy()
    # Eight bits test the layout. Random weights suffer far more in four than trained ones.
    for quantization, least in (("q8_0", 0.99), ("q4_k_m", 0.6), ("q4_0", 0.6)):
        with closing(Context(conversion.converted(tmp_path, quantization), 256, 1)) as context:
            context.read(PROMPT)
            assert np.corrcoef(context.logits(), expected)[0, 1] > least


def test_a_conversion_that_fails_leaves_no_file_and_one_that_ends_is_kept(tmp_path, cache, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    random_model(tmp_path)
    with monkeypatch.context() as patch, fails_with("START_FAILED", "No space"):
        patch.setattr(conversion, "_quantize", full_disk)
        conversion.converted(tmp_path, None)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    path = conversion.converted(tmp_path, None)
    monkeypatch.setattr(conversion, "_quantize", full_disk)
    assert conversion.converted(tmp_path, None) == path


def test_two_conversations_that_take_turns_both_stay_cached(tmp_path):
    random_model(tmp_path)
    with closing(Context(conversion.converted(tmp_path, None), 256, 1)) as context:
        prefixes = PrefixCache(context)
        reused = []
        logits = []
        for prompt in (PROMPT, PROMPT[::-1], PROMPT, PROMPT[::-1]):
            reused.append(prefixes.load_prefix(prompt))
            if unread := prompt[reused[-1] : -1]:
                context.read(unread)
            context.read(prompt[-1:])
            logits.append(context.logits().copy())
    assert reused == [0, 0, 99, 99]
    np.testing.assert_allclose(logits[:2], logits[2:], atol=1e-4)


def test_a_model_that_cannot_be_converted_falls_to_torch_unless_llamacpp_was_asked_for(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gemma2"}')
    assert prepare_engine(InferenceSettings(model=str(tmp_path))) == "torch"
    with fails_with("NO_MODEL", "the architecture gemma2"):
        prepare_engine(InferenceSettings(model=str(tmp_path), engine="llamacpp"))
