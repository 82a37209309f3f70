"""What makes the torch engine fast must not change what the model says."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from nightmesh.core.hub import fetch_model
from nightmesh.testing.local_mesh import SMALL_MODEL
from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.engines.local import Job
from nightmesh_inference.engines.lookahead import guess_after
from nightmesh_inference.engines.packed_linear import HalfLinear
from nightmesh_inference.engines.torch_runtime import TorchRuntime
from nightmesh_inference.settings import InferenceSettings


def test_a_guess_follows_the_longest_and_latest_match():
    assert guess_after([1, 2, 3, 9, 2, 4, 1, 2])[:2] == [3, 9]
    assert guess_after([2, 3, 2, 4, 7, 2])[:1] == [4]
    assert guess_after([1, 2, 3]) == guess_after([1]) == []


async def test_guessing_ahead_gives_the_tokens_of_plain_decoding_in_fewer_passes():
    folder, length = fetch_model(SMALL_MODEL), 20
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode("def area(width, height):\n    return width * height\n\ndef perimeter(width,")
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype="float32").generate(
        torch.tensor([prompt]), max_new_tokens=length, do_sample=False
    )
    runtime, passes = TorchRuntime(folder, tokenizer, InferenceSettings(engine="torch", dtype="float32")), []
    runtime._model.register_forward_hook(lambda *_: passes.append(1))
    steps = [step async for step in runtime.decode(Job(prompt, length, Sampling(), None, False))]
    assert [token for step in steps for token in step.token_ids] == plain[0, len(prompt) :].tolist()
    assert len(passes) < length and steps[-1].cut_off


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="x86 only")
def test_half_weights_give_what_float32_would():
    linear, inputs = torch.nn.Linear(64, 48).bfloat16(), torch.randn(1, 5, 64)
    torch.testing.assert_close(HalfLinear(linear)(inputs), linear.float()(inputs), atol=1e-4, rtol=1e-4)
