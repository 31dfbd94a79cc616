"""Real llama.cpp and Ollama on loopback, serving the small model."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import httpx

from tests.servers import free_port, serving

CHATML = """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


def convert(folder, path):
    """Write a model of the Llama family, with SmolLM's tokenizer, as a GGUF file."""
    import gguf
    from safetensors.torch import load_file

    def read(name):
        return json.loads(Path(folder, f"{name}.json").read_text())

    config, tokenizer = read("config"), read("tokenizer")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(path, "llama")
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(read("tokenizer_config")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(Path(folder, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):  # GGUF rotates neighbouring rows, not a head's halves.
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        values = weight.half() if weight.ndim > 1 else weight.float()
        out.add_tensor(names.get_name(name, (".weight",)), values.numpy())
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


def llama_server(file, name, *, context):
    """Two slots of `context` tokens, with sampling defaults that would make all draws one."""
    port = free_port()
    command = ["llama-server", "--model", file, "--alias", name, "--host", "127.0.0.1", "--port", port]
    command += ["--parallel", 2, "--ctx-size", 2 * context, "--top-k", 1, "--repeat-penalty", 3, "--offline"]
    return serving([*command, "--threads", 1], port)


@contextlib.contextmanager
def ollama(file, name, home, *, context):
    """With its cloud features off, and the same bad defaults."""
    port = free_port()
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    env |= {"OLLAMA_CONTEXT_LENGTH": str(context), "OLLAMA_MODELS": str(home / "models")}
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    defaults = ["top_k 1", "repeat_penalty 3", "num_thread 1"]
    recipe = [f"FROM {file}", f'TEMPLATE """{CHATML}"""', f"SYSTEM {system}"]
    (home / "Modelfile").write_text("\n".join([*recipe, *(f"PARAMETER {one}" for one in defaults)]))
    with serving(["ollama", "serve"], port, env) as url:
        assert httpx.get(url.replace("/v1", "/api/status")).json()["cloud"]["disabled"]
        create = ["ollama", "create", name, "--file", home / "Modelfile"]
        subprocess.run(create, env=os.environ | env, check=True, capture_output=True)
        yield url
