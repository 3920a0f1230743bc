"""GPT-2's weights: from the Hugging Face hub, from a folder, or made up."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass
class Checkpoint:
    tensors: dict[str, torch.Tensor]  # under their published names, such as "h.0.attn.c_attn.weight"
    layers: int
    heads: int
    epsilon: float = 1e-5


def find_file(model: str, name: str) -> str:
    """`model` is a folder, or a name on the hub."""
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise FileNotFoundError(f"{model} has no {name}")
        return str(path)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def load(model: str) -> Checkpoint:
    from safetensors.torch import load_file

    config = json.loads(Path(find_file(model, "config.json")).read_text())
    # What the kernels take for granted. A setting that is left out has GPT-2's value.
    required = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "tie_word_embeddings": True,
    }
    for setting, value in required.items():
        if config.get(setting, value) != value:
            raise ValueError(f"{model} is not a plain GPT-2: its {setting} is {config[setting]!r}, not {value!r}")
    stored = load_file(find_file(model, "model.safetensors"))
    # They are copied since, in the file, they need not be aligned even to the size of a float.
    tensors = {name.removeprefix("transformer."): value.to(torch.float32, copy=True) for name, value in stored.items()}
    return Checkpoint(tensors, config["n_layer"], config["n_head"], config["layer_norm_epsilon"])


def make_up(layers: int = 6, heads: int = 12, vocabulary: int = 50257, context: int = 1024) -> Checkpoint:
    """Random weights, by default in the shape of distilgpt2."""
    generator = torch.Generator().manual_seed(0)
    width = 64 * heads
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (context, width)}
    parts = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    modules = {f"h.{layer}.{part}": shape for layer in range(layers) for part, shape in parts.items()}
    for name, shape in (modules | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    tensors = {name: torch.randn(shape, generator=generator) * width**-0.5 for name, shape in shapes.items()}
    for name, tensor in tensors.items():
        if "ln_" in name and name.endswith("weight"):
            tensor += 1
    return Checkpoint(tensors, layers, heads)
