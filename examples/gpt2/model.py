"""GPT-2 in float32. PyTorch only holds the memory: all arithmetic is in layers.py."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import layers
import torch
import triton
from checkpoint import Checkpoint


class Affine(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor | None


class Block(NamedTuple):
    attention_norm: Affine
    to_qkv: Affine
    from_heads: Affine
    mlp_norm: Affine
    widen: Affine
    narrow: Affine
    cache: torch.Tensor  # the query, key and value of every position so far


class GPT2:
    def __init__(self, checkpoint: Checkpoint, device: str, temperature: float = 0.0, seed: int = 0) -> None:
        """At a temperature of 0 the likeliest token is always taken."""
        self.heads, self.epsilon = checkpoint.heads, checkpoint.epsilon
        self.temperature, self.seed = float(temperature), seed
        self.token_table = checkpoint.tensors["wte.weight"].to(device)
        self.position_table = checkpoint.tensors["wpe.weight"].to(device)
        self.vocabulary, self.width = self.token_table.shape
        self.context = len(self.position_table)
        self.padded_width = triton.next_power_of_2(self.width)

        def affine(name: str) -> Affine:
            # A matrix is published as [in, out]. Turned round, the weights of each output lie side by side.
            weight, bias = checkpoint.tensors[f"{name}.weight"], checkpoint.tensors[f"{name}.bias"]
            return Affine(weight.to(device).t().contiguous(), bias.to(device))

        def rows(width: int) -> torch.Tensor:
            return torch.empty(self.context, width, device=device)

        parts = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
        self.blocks = [
            Block(*(affine(f"h.{layer}.{part}") for part in parts), cache=rows(3 * self.width))
            for layer in range(checkpoint.layers)
        ]
        self.final_norm = affine("ln_f")
        self.to_logits = Affine(self.token_table, None)

        self.stream, self.scratch = rows(self.width), rows(self.width)
        self.wide = rows(len(self.blocks[0].widen.weight))
        self.logits = torch.empty(self.vocabulary, device=device)
        self.tokens = torch.zeros(self.context + 1, dtype=torch.int32, device=device)
        self.length = torch.ones(1, dtype=torch.int32, device=device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """Yields `count` tokens, each as soon as it is known. `logits` are those from which it was chosen."""
        if not prompt or not all(0 <= token < self.vocabulary for token in prompt):
            raise ValueError(f"a prompt is one or more tokens from 0 to {self.vocabulary - 1}")
        if len(prompt) + count > self.context + 1:
            raise ValueError(f"{len(prompt)} + {count} tokens do not fit the model's context of {self.context}")
        self.tokens[: len(prompt)] = torch.tensor(prompt)
        self.length.fill_(len(prompt))
        for done in range(count):
            if done and self.graph:
                self.graph.replay()
            else:
                self.extend(1 if done else len(prompt))
            yield int(self.tokens[len(prompt) + done])

    def record_graph(self) -> None:
        """From now on, each token after the first costs one launch of a CUDA graph."""
        next(self.generate([0], 1))  # nothing can be compiled while a graph is recorded
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.extend(1)

    def extend(self, new: int) -> None:
        """Takes in the last `new` tokens, which are either one or all, and appends another."""
        stream, scratch, length = self.stream, self.scratch, self.length
        depth = self.width // self.heads
        layers.embed[(new,)](
            self.tokens, length, self.token_table, self.position_table, stream, self.width, BLOCK=self.padded_width
        )
        for block in self.blocks:
            self.normalize(new, stream, block.attention_norm, scratch)
            self.linear(new, scratch, block.to_qkv, block.cache, length=length)
            layers.attend[(new, self.heads)](block.cache, length, scratch, depth**-0.5, D=depth, BLOCK=128)
            self.linear(new, scratch, block.from_heads, stream, then="add")

            self.normalize(new, stream, block.mlp_norm, scratch)
            self.linear(new, scratch, block.widen, self.wide, then="gelu")
            self.linear(new, self.wide, block.narrow, stream, then="add")
        self.normalize(1, stream[new - 1], self.final_norm, scratch)
        self.linear(1, scratch, self.to_logits, self.logits)
        layers.choose[(1,)](
            self.logits, self.tokens, length, self.vocabulary, self.temperature, self.seed, BLOCK=8192, num_warps=16
        )

    def normalize(self, rows: int, x: torch.Tensor, layer: Affine, out: torch.Tensor) -> None:
        layers.layer_norm[(rows,)](x, *layer, out, self.width, self.epsilon, BLOCK=self.padded_width)

    def linear(
        self,
        rows: int,
        x: torch.Tensor,
        layer: Affine,
        out: torch.Tensor,
        then: str | None = None,
        length: torch.Tensor | None = None,
    ) -> None:
        n, k = layer.weight.shape
        if rows == 1:
            layers.matvec[((n + 3) // 4,)](x, *layer, out, length, n, k, then, BN=4, BK=1 << (k - 1).bit_length())
        else:
            grid = (triton.cdiv(n, 64), triton.cdiv(rows, 64))
            layers.matmul[grid](x, *layer, out, rows, n, k, then, BM=64, BN=64, BK=32)
