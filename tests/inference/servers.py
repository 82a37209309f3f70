"""Real upstream servers on loopback, serving the small model."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import gguf
from transformers import AutoTokenizer

from nightmesh.core.hub import fetch_model
from nightmesh.testing.local_mesh import SMALL_MODEL
from nightmesh.testing.waiting import eventually, free_port
from nightmesh_inference.engines.llamacpp.conversion import converted
from tests.inference.real_templates import real_template
from tests.support.helpers import program

OLLAMA_TEMPLATE = """<|im_start|>system
You are a helpful assistant.{{ if .Tools }} Tools: {{ .Tools }}{{ end }}<|im_end|>
{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


@contextmanager
def llama_server(folder, context_length):
    port = free_port()
    argv = [program("llama-server"), "--model", standalone_gguf(folder), "--host", "127.0.0.1", "--port", port]
    argv += ["--ctx-size", context_length, "--parallel", 1, "--threads", 1, "--offline"]
    with _running(argv, {}, f"http://127.0.0.1:{port}/health", folder):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(folder, context_length):
    address = f"127.0.0.1:{free_port()}"
    variables = {"HOME": str(folder), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    variables["OLLAMA_CONTEXT_LENGTH"] = str(context_length)
    with _running([program("ollama"), "serve"], variables, f"http://{address}", folder):
        (folder / "Modelfile").write_text(f'FROM {standalone_gguf(folder)}\nTEMPLATE """{OLLAMA_TEMPLATE}"""\n')
        create = ["ollama", "create", "small", "--file", folder / "Modelfile"]
        subprocess.run(create, env=os.environ | variables, check=True, capture_output=True)
        yield f"http://{address}/v1"


def standalone_gguf(folder):
    """The engine's own file, with the tokenizer added, and a template that teaches tool calls."""
    model = fetch_model(SMALL_MODEL)
    source = gguf.GGUFReader(converted(model, "q8_0"))
    writer = gguf.GGUFWriter(folder / "small.gguf", "llama")
    for name, field in source.fields.items():
        if name.startswith("llama.") or name == "general.file_type":
            writer.add_key_value(name, field.contents(), field.types[0])
    tokenizer = AutoTokenizer.from_pretrained(model)
    ids = range(len(tokenizer))
    control = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in ids])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(real_template("Qwen-Qwen2.5-7B-Instruct"))
    for tensor in source.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "small.gguf"


@contextmanager
def _running(argv, variables, health_url, folder):
    def is_healthy():
        assert server.poll() is None, (folder / "server.log").read_text()
        with suppress(OSError), urllib.request.urlopen(health_url):
            return True
        return False

    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(list(map(str, argv)), env=os.environ | variables, stdout=log, stderr=log)
    try:
        eventually(is_healthy, seconds=120)
        yield
    finally:
        server.terminate()
        server.wait()
