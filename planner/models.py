"""Where a model comes from: a built-in name, a transformers config.json, or file.py:function."""

from __future__ import annotations

import importlib.util
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from knapbench.solvers.extras import require

BACKENDS = ("inductor", "aot_eager")
DEVICES = ("cpu", "cuda")
DTYPES = ("float32", "bfloat16", "float16")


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


@dataclass(frozen=True)
class Source:
    """A model as the user named it. Only `build` needs torch."""

    name: str  # never a path
    architecture: Architecture | None = None
    file: Path | None = None
    function: str = ""

    @classmethod
    def of(
        cls,
        text: str,
        batch: int | None = None,
        length: int | None = None,
        dtype: str | None = None,
    ) -> Source:
        sizes = {"batch": batch, "length": length, "dtype": dtype}
        given: dict[str, Any] = {key: value for key, value in sizes.items() if value is not None}
        if dtype is not None:
            one_of(dtype, DTYPES, "--dtype")
        if any(size is not None and size < 1 for size in (batch, length)):
            raise ValueError("--batch and --length must be at least 1")
        file, _, function = text.rpartition(":")
        if file.endswith(".py"):
            if given:
                raise ValueError(f"--{min(given)} does not apply: {function} makes its own inputs")
            return cls(f"{Path(file).stem}.{function}", None, Path(file).resolve(True), function)
        if text in BUILT_IN:
            name, architecture = text, BUILT_IN[text]
        elif text.endswith(".json") or Path(text, "config.json").is_file():
            name, architecture = _read_config(Path(text))
        else:
            raise ValueError(
                f"unknown model {text!r}: give a config.json, file.py:function,"
                f" or one of {', '.join(BUILT_IN)}"
            )
        require("transformers", name)
        return cls(name, replace(architecture, **given))

    @property
    def sizes(self) -> dict[str, Any]:
        known = {} if self.architecture is None else vars(self.architecture)
        return {key: known[key] for key in ("batch", "length", "dtype") if known.get(key)}

    @property
    def label(self) -> str:
        """The name, with the sizes unless they are a built-in model's own."""
        if self.architecture == BUILT_IN.get(self.name):
            return self.name
        return " ".join([self.name, *(f"{key}={size}" for key, size in self.sizes.items())])

    def build(self) -> Workload:
        """Make the model and a batch on the default device."""
        if self.architecture is not None:
            from .transformers_models import build

            return Workload(*build(self.architecture))
        make = getattr(_imported(Path(str(self.file))), self.function, None)
        if not callable(make):
            raise ValueError(f"the file has no function {self.function!r}")
        return _checked(make())


@dataclass(frozen=True)
class Workload:
    model: Any  # a torch.nn.Module
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def with_inputs(self, change: Callable[[Any], Any]) -> Workload:
        """The same model, with `change` applied to each tensor among the inputs."""
        from torch.fx.node import map_aggregate

        args, kwargs = map_aggregate(
            (self.args, self.kwargs), lambda each: change(each) if hasattr(each, "stride") else each
        )
        return Workload(self.model, tuple(args), dict(kwargs))

    def loss(self, compiled: Callable[..., Any]) -> Any:
        """The model's own loss, or else the sum of its first output."""
        output = compiled(*self.args, **self.kwargs)
        if isinstance(output, dict):
            output = output["loss"] if "loss" in output else next(iter(output.values()))
        return (output[0] if isinstance(output, tuple | list) else output).sum()


def one_of(given: str, known: Sequence[str], what: str) -> str:
    if given not in known:
        raise ValueError(f"{what} must be one of {', '.join(known)}, not {given!r:.40}")
    return given


def _imported(file: Path) -> object:
    """Dynamo looks a model's module up by name, so it has to be in sys.modules."""
    spec = importlib.util.spec_from_file_location("knapbench_users_model", file)
    assert spec is not None and spec.loader is not None
    sys.path.append(str(file.parent))  # for the modules that lie beside it
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _checked(made: Any) -> Workload:
    if not (isinstance(made, tuple) and len(made) == 2 and hasattr(made[0], "parameters")):
        raise ValueError("the function must return (a torch.nn.Module, its inputs)")
    model, inputs = made
    if isinstance(inputs, dict):
        return Workload(model, (), inputs)
    return Workload(model, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,))


def _read_config(path: Path) -> tuple[str, Architecture]:
    path = path / "config.json" if path.is_dir() else path
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is not JSON") from None
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise ValueError(f"{path} is not a transformers configuration: it has no model_type")
    return config["model_type"] if path.stem == "config" else path.stem, Architecture(config)
