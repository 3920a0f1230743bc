"""examples/cpp/gpt2, built from an export of examples/gpt2."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SIMULATOR = Path(os.environ["DESPINA_BUILD_DIR"]).resolve() / "libdespina_simulator.so"

TINY = """
import sys
sys.path.insert(0, sys.argv[1])
import checkpoint
from model import GPT2
from safetensors.torch import save_file

weights = checkpoint.make_up(layers=2, heads=1, vocabulary=101, context=40)
save_file(weights.tensors, "tiny/model.safetensors")
print(*GPT2(weights, "cpu", 0.5, 7).generate([5, 6, 7, 8], 6))
"""


def run(folder, *command, status=0, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def export_and_build(folder, *arguments, **variables):
    """Gives what the program printed."""
    printed = run(folder, sys.executable, "-m", "despina", "--export", "gpt2", *arguments, **variables).stdout
    run(
        folder,
        "cmake",
        "-G",
        "Ninja",
        "-S",
        ROOT / "examples/cpp/gpt2",
        "-B",
        ".",
        "-DKERNELS=gpt2",
        "-DCMAKE_BUILD_TYPE=None",
    )
    run(folder, "cmake", "--build", ".")
    return printed


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the program, for a tiny model, and the tokens of Python's."""
    folder = tmp_path_factory.mktemp("gpt2")
    (folder / "tiny").mkdir()
    (folder / "tiny/config.json").write_text(json.dumps({"n_layer": 2, "n_head": 1, "layer_norm_epsilon": 1e-5}))
    options = ("--target", "sm_80", "-c", TINY, ROOT / "examples/gpt2")
    return folder, export_and_build(folder, *options, TRITON_PTXAS_PATH="false").split()


@pytest.mark.devices("cpu", "sim80", "cuda")
def test_the_tokens_are_those_of_python(built, device):
    folder, tokens = built
    driver = {"DESPINA_CUDA_DRIVER": str(SIMULATOR)} if device.name == "sim80" else {}
    for manner in {"cpu": [[]], "sim80": [["--cuda"]], "cuda": [["--cuda"], ["--graphs"]]}[device.name]:
        options = ("--ids", "--tokens", 6, "--temperature", 0.5, "--seed", 7, *manner)
        assert run(folder, "./generate", "tiny", 5, 6, 7, 8, *options, **driver).stdout.split() == tokens


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tiny", 101, "--ids"], "from 0 to 100"),
        (["tiny", 1, "--ids", "--tokens", 41], "context of 40"),
        (["tiny", 1, "--speed"], "'--speed' is not an option"),
        (["tiny", 1], "tokenizer.json"),
        (["gpt2", 1], "config.json"),
    ],
)
def test_a_mistake_is_named(built, arguments, message):
    assert message in run(built[0], "./generate", *arguments, status=1).stderr


def test_real_weights_give_the_text_of_python(tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    text, options = "Neptune’s moon, Despina,", ("--tokens", 12, "--temperature", 0)
    expected = export_and_build(tmp_path, ROOT / "examples/gpt2/generate.py", text, *options, "--device", "cpu")
    tokenizer = Path(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    prompt = Tokenizer.from_file(str(tokenizer)).encode(text).ids
    assert run(tmp_path, "./generate", tokenizer.parent, *prompt, *options).stdout == expected
