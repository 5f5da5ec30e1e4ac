# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Downloads a Llama-shaped model from Hugging Face and writes it as GGUF: `uv run convert.py REPOSITORY FILE`."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy
import safetensors
from huggingface_hub import hf_hub_download

SETTINGS = {
    "add_block_count": "num_hidden_layers",
    "add_bos_token_id": "bos_token_id",
    "add_context_length": "max_position_embeddings",
    "add_embedding_length": "hidden_size",
    "add_eos_token_id": "eos_token_id",
    "add_feed_forward_length": "intermediate_size",
    "add_head_count": "num_attention_heads",
    "add_head_count_kv": "num_key_value_heads",
    "add_layer_norm_rms_eps": "rms_norm_eps",
    "add_rope_freq_base": "rope_theta",
}


def add_tokenizer(file, tokenizer):
    tokens = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    tokens |= {added["id"]: (added["content"], gguf.TokenType.CONTROL) for added in tokenizer["added_tokens"]}
    texts, types = zip(*(tokens[id] for id in range(len(tokens))), strict=True)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_add_bos_token(False)
    file.add_token_list(texts)
    file.add_token_types(types)
    file.add_token_merges(tokenizer["model"]["merges"])


def add_weights(file, content, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for source, tensor in sorted(safetensors.deserialize(content)):
        name = names.get_name(source.removesuffix(".weight"))
        values = numpy.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"])
        if name.endswith((".attn_q", ".attn_k")):
            # Within a head, llama.cpp rotates row 2n with row 2n+1, and the checkpoint row n with row n+head/2.
            row = numpy.arange(len(values))
            values = values[row - row % head + row % head // 2 + row % 2 * (head // 2)]
        file.add_tensor(f"{name}.weight", values.astype("float32" if values.ndim == 1 else "float16"))


if __name__ == "__main__":
    repository, target = sys.argv[1:]
    config, tokenizer, weights = (
        Path(hf_hub_download(repository, name)).read_bytes()
        for name in ("config.json", "tokenizer.json", "model.safetensors")
    )
    config, file = json.loads(config), gguf.GGUFWriter(target, "llama")
    for setter, key in SETTINGS.items():
        getattr(file, setter)(config[key])
    add_tokenizer(file, json.loads(tokenizer))
    add_weights(file, weights, config)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
