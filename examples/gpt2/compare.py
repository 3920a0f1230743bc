"""Checks the model's logits against plain PyTorch, and times greedy generation.

python -m despina examples/gpt2/compare.py                                 random weights; needs only PyTorch
python -m despina examples/gpt2/compare.py --model distilbert/distilgpt2   real ones, beside `transformers`
python examples/gpt2/compare.py                                            the same kernels under Triton
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import checkpoint
import torch
import torch.nn.functional as F
import triton
from model import GPT2

Generate = Callable[[Sequence[int], int], list[int]]


def reference_logits(weights: checkpoint.Checkpoint, tokens: Sequence[int], device: str) -> torch.Tensor:
    """The logits after each token, from the whole text at once and so with no cache."""
    tensors = {name: tensor.to(device) for name, tensor in weights.tensors.items()}

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], tensors[f"{name}.weight"], tensors[f"{name}.bias"], weights.epsilon)

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return x @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    x = tensors["wte.weight"][list(tokens)] + tensors["wpe.weight"][: len(tokens)]
    for block in (f"h.{layer}" for layer in range(weights.layers)):
        qkv = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = qkv.view(len(tokens), 3, weights.heads, -1).permute(1, 2, 0, 3)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(heads.transpose(0, 1).flatten(1), f"{block}.attn.c_proj")
        wide = F.gelu(linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"), approximate="tanh")
        x = x + linear(wide, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ tensors["wte.weight"].T


def check(model: GPT2, weights: checkpoint.Checkpoint, prompt: Sequence[int], count: int) -> float:
    """Raises AssertionError unless every step is right, and gives the greatest error as a share of the logits."""
    tokens, logits = zip(*((token, model.logits.clone()) for token in model.generate(prompt, count)), strict=True)
    found = torch.stack(logits)
    expected = reference_logits(weights, [*prompt, *tokens[:-1]], str(found.device))[len(prompt) - 1 :]
    error = float((found - expected).abs().max() / expected.abs().max())
    assert error < 2e-5, f"the logits are off by {error:.1e}"
    assert list(tokens) == found.argmax(1).tolist(), "a token was chosen that is not the likeliest"
    return error


def with_transformers(name: str, device: str) -> Generate:
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32).to(device)
    model.generation_config.eos_token_id = None

    def generate(prompt: Sequence[int], count: int) -> list[int]:
        tokens = torch.tensor([prompt], device=device)
        text = model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False)
        return text[0, len(prompt) :].tolist()

    return generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"])
    parser.add_argument("--prompt", type=int, default=20, help="how many tokens to start from")
    parser.add_argument("--tokens", type=int, default=150, help="how many to add")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if min(arguments.prompt, arguments.tokens, arguments.rounds) < 1:
        parser.error("--prompt, --tokens and --rounds must be at least 1")

    weights = checkpoint.load(arguments.model) if arguments.model else checkpoint.make_up()
    compiler = "Despina" if triton.jit.__module__.startswith("despina") else "Triton"
    models = {compiler: GPT2(weights, arguments.device)}
    if arguments.device == "cuda":
        models[f"{compiler}, CUDA graphs"] = graphed = GPT2(weights, arguments.device)
        graphed.record_graph()
    prompt = [token * 997 % models[compiler].vocabulary for token in range(arguments.prompt)]

    contenders: dict[str, Generate] = {}
    for name, model in models.items():
        print(f"{name}: the logits match PyTorch's within {check(model, weights, prompt, arguments.tokens):.1e}")
        contenders[name] = lambda prompt, count, model=model: list(model.generate(prompt, count))
    if arguments.model:
        contenders["transformers"] = with_transformers(arguments.model, arguments.device)

    # They take turns, so that whatever else the machine is doing slows them alike.
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    texts = set()
    for _ in range(arguments.rounds):
        for name, generate in contenders.items():
            start = time.perf_counter()
            texts.add(tuple(generate(prompt, arguments.tokens)))
            speeds[name].append(arguments.tokens / (time.perf_counter() - start))
    assert len(texts) == 1, "the tokens differ"
    for name, each in speeds.items():
        print(f"{name:22}{statistics.median(each):9.1f} tokens a second ({min(each):.1f} to {max(each):.1f})")


if __name__ == "__main__":
    main()
