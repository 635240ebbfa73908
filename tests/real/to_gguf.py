"""Converts SmolLM2 from safetensors to 8-bit GGUF. conda-forge's llama.cpp ships no converter."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def convert(source: Path, target: Path) -> None:
    config, tokenizer = (json.loads((source / name).read_bytes()) for name in SOURCE_FILES[:2])
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, tokenizer, config)
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in _tensors(source / "model.safetensors"):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[_paired_rows(len(weights), head_size)]
        kind = gguf.GGMLQuantizationType["F32" if weights.ndim == 1 else "Q8_0"]
        gguf_name = f"{gguf_names[name.removesuffix('.weight')]}.weight"
        writer.add_tensor(gguf_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    for key, add in {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        add(config[key])


def _describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_size))
        halves = np.fromfile(file, "<u2")
    header.pop("__metadata__", None)
    for name, entry in header.items():
        assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
        start, end = (offset // 2 for offset in entry["data_offsets"])
        # numpy has no bfloat16: it is a float32 without the low 16 bits.
        widened = np.left_shift(halves[start:end], 16, dtype=np.uint32)
        yield name, widened.view(np.float32).reshape(entry["shape"])


def _paired_rows(rows: int, head_size: int) -> list[int]:
    """Transformers rotates a head's row i with row i + half; llama.cpp wants the two side by side."""
    half = head_size // 2
    return [
        head + row + step for head in range(0, rows, head_size) for row in range(half) for step in (0, half)
    ]
