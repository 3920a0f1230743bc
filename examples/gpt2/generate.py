"""Continues a text with GPT-2.

pip install huggingface_hub safetensors tokenizers
python -m despina examples/gpt2/generate.py "The best way to learn is"
"""

import argparse
import random
import sys
import time

import checkpoint
import torch
from model import GPT2
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to learn is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--tokens", type=int, default=100, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 31))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"])
    parser.add_argument("--graphs", action="store_true", help="replay a CUDA graph for each token")
    arguments = parser.parse_args()
    if arguments.tokens < 1 or not arguments.temperature >= 0:
        parser.error("--tokens must be at least 1, and --temperature at least 0")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if arguments.graphs and arguments.device != "cuda":
        parser.error("--graphs needs a GPU")
    return arguments


def main(arguments: argparse.Namespace) -> None:
    model = GPT2(checkpoint.load(arguments.model), arguments.device, arguments.temperature, arguments.seed)
    tokenizer = Tokenizer.from_file(checkpoint.find_file(arguments.model, "tokenizer.json"))
    end_of_text = tokenizer.token_to_id("<|endoftext|>")
    prompt = tokenizer.encode(arguments.prompt).ids or [end_of_text]
    if arguments.graphs:
        model.record_graph()
    list(model.generate(prompt, min(2, arguments.tokens)))  # compiles the kernels, before the clock starts

    decoder = DecodeStream(skip_special_tokens=True)  # holds back a token that is only part of a character
    print(arguments.prompt, end="", flush=True)
    count, start = 0, time.perf_counter()
    for token in model.generate(prompt, arguments.tokens):
        count += 1
        if token == end_of_text:
            break
        print(decoder.step(tokenizer, token) or "", end="", flush=True)
    speed = count / (time.perf_counter() - start)
    print(flush=True)
    print(f"\n{count} tokens at {speed:.1f} a second on {arguments.device}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(f"generate.py: {error}")
