"""A real OpenAI-compatible server on loopback: llama.cpp, serving SmolLM2."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import gguf
from huggingface_hub import hf_hub_download
from programs import require_program
from safetensors.torch import load_file

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download_json(name):
    return json.loads(Path(hf_hub_download(SMOLLM, name)).read_bytes())


def convert_to_gguf(path):
    """Write SmolLM2 as a GGUF file in float16."""
    config = download_json("config.json")
    tokenizer = download_json("tokenizer.json")
    layer_count = config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layer_count)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special_count = len(tokenizer["added_tokens"])
    token_types = [gguf.TokenType.CONTROL] * special_count + [gguf.TokenType.NORMAL] * (
        len(tokens) - special_count
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(download_json("tokenizer_config.json")["chat_template"])
    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layer_count)
    half_head_dim = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in load_file(hf_hub_download(SMOLLM, "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:
            # RoPE pairs adjacent dimensions in llama.cpp, and a head's two halves in transformers.
            weight = weight.unflatten(0, (-1, 2, half_head_dim)).transpose(1, 2).flatten(0, 2)
        weight = weight.half() if weight.ndim == 2 else weight.float()
        writer.add_tensor(tensor_names.get_name(name, (".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serve_model(directory, *options):
    """Yield the server's base URL."""
    require_program("llama-server")  # from conda-forge's llama.cpp
    model_path = directory / "smol.gguf"
    convert_to_gguf(model_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = ["llama-server", "-m", model_path, *address, "--jinja", *options]
    opener = build_opener(ProxyHandler({}))  # ignores any configured proxy
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            for _ in range(600):
                assert server.poll() is None, (directory / "log").read_text()[-2000:]
                try:
                    opener.open(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
