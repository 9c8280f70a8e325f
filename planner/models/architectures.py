"""The built-in models, as transformers configurations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Architecture:
    """A transformers configuration, and the batch that it trains on."""

    config: dict[str, Any]
    batch: int = 1
    length: int | None = None  # tokens, or an image's side in pixels
    dtype: str = "bfloat16"


def _llama(kind: str, layers: int, width: int, hidden: int, heads: int, **more: Any) -> Any:
    return {
        "model_type": kind,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        **more,
    }


_GPT2 = {"model_type": "gpt2", "attn_pdrop": 0.0}  # attention dropout unfuses attention on a CPU
_T5_BASE = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
_NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0}

BUILT_IN = {
    "gpt2-small": Architecture(_GPT2, 8, 1024),
    "gpt2-medium": Architecture(_GPT2 | {"n_layer": 24, "n_embd": 1024, "n_head": 16}, 4, 1024),
    "bert-base": Architecture({"model_type": "bert", "attention_probs_dropout_prob": 0.0}, 32, 512),
    "t5-base": Architecture({"model_type": "t5", "decoder_start_token_id": 0} | _T5_BASE, 16, 512),
    "vit-b16": Architecture({"model_type": "vit", "num_labels": 1000}, 128, 224),
    "resnet50": Architecture({"model_type": "resnet", "num_labels": 1000}, 128, 224),
    "convnext-tiny": Architecture({"model_type": "convnext", "num_labels": 1000}, 128, 224),
    "llama2-7b": Architecture(_llama("llama", 32, 4096, 11008, 32), 2, 4096),
    "llama2-70b": Architecture(
        _llama("llama", 80, 8192, 28672, 64, num_key_value_heads=8), 1, 4096
    ),
    "qwen2-0.5b": Architecture(
        _llama("qwen2", 24, 896, 4864, 14, num_key_value_heads=2, tie_word_embeddings=True), 4, 2048
    ),
    "mixtral-8x7b": Architecture({"model_type": "mixtral"}, 1, 4096),
    # Of real size, in float32, with batches that fit a CPU and at which activations dominate.
    "gpt2-small-cpu": Architecture(_GPT2, 3, 512, "float32"),
    "bert-base-cpu": Architecture({"model_type": "bert"}, 6, 256, "float32"),
    "vit-b16-cpu": Architecture({"model_type": "vit", "num_labels": 1000}, 12, 224, "float32"),
    "resnet50-cpu": Architecture({"model_type": "resnet", "num_labels": 1000}, 16, 224, "float32"),
    "llama-100m": Architecture(
        _llama("llama", 12, 768, 2048, 12, num_key_value_heads=4, tie_word_embeddings=True),
        3, 512, "float32",
    ),
    "moe-small": Architecture(
        _llama("mixtral", 8, 384, 768, 6, num_key_value_heads=2, vocab_size=8192), 8, 512, "float32"
    ),
    # Small enough to train on a CPU in a moment.
    "gpt2-mini": Architecture(
        _GPT2 | _NO_DROPOUT | {"n_layer": 4, "n_embd": 128, "n_head": 4, "vocab_size": 512},
        8, 128, "float32",
    ),
    "vit-mini": Architecture(
        {
            "model_type": "vit", "num_hidden_layers": 4, "hidden_size": 96, "patch_size": 4,
            "intermediate_size": 384, "num_attention_heads": 3, "image_size": 32, "num_labels": 10,
        },
        16, 32, "float32",
    ),
    "llama-mini": Architecture(
        _llama("llama", 4, 128, 352, 4, vocab_size=512), 8, 128, "float32"
    ),
    "resnet-mini": Architecture(
        {
            "model_type": "resnet", "layer_type": "basic", "depths": [3, 3], "embedding_size": 16,
            "hidden_sizes": [16, 32], "num_labels": 10,
        },
        32, 64, "float32",
    ),
}  # fmt: skip
