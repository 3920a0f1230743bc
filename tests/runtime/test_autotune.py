"""`autotune` and `heuristics`. Where a test needs a certain winner, it supplies the times."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina import Config
from despina.runtime import _search
from despina.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def _forget_winners(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "0")


@despina.jit
def accumulate(X, Total, Block, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64, "too wide")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n)
    tl.store(X + i, x + 1, mask=i < n)
    tl.atomic_add(Total, tl.sum(x))
    tl.store(Block, BLOCK)


def grid(meta):
    return (despina.cdiv(meta["n"], meta["BLOCK"]),)


def blocks(*sizes):
    return [Config({"BLOCK": size}) for size in sizes]


def tensors(device="cpu", dtype=torch.float32):
    return torch.ones(100, dtype=dtype, device=device), torch.zeros(1, device=device), torch.zeros(1, device=device)


def preferring(size, block, timed):
    def do_bench(launch, quantiles):
        launch()
        timed.append(int(block))
        return [abs(int(block) - size)] * len(quantiles)

    return do_bench


def test_tuning_leaves_the_effect_of_one_launch(device):
    kernel = despina.autotune(blocks(16, 32), ["n"], reset_to_zero=["Total"], restore_value=["X"], rep=1)(accumulate)
    x, total, block = tensors(device)
    kernel[grid](x, total, block, 100)
    assert (x == 2).all() and total == 100 and block == kernel.best_config.kwargs["BLOCK"]


def test_numpy_arrays_are_reset_and_restored():
    kernel = despina.autotune(blocks(16, 32), ["n"], reset_to_zero=["Total"], restore_value=["X"], rep=1)(accumulate)
    x, total, block = (np.array(tensor.tolist(), np.float32) for tensor in tensors())
    kernel[grid](x, total, block, 100)
    assert (x == 2).all() and total == 100


def test_the_fastest_is_kept_for_each_key_and_dtype():
    (x, total, block), timed = tensors(), []
    kernel = despina.autotune(blocks(16, 32, 64, 128), ["n"], do_bench=preferring(32, block, timed))(accumulate)
    kernel[grid](x, total, block, 100)
    kernel[grid](x, total, block, n=100)
    assert timed == [16, 32, 64] and block == 32
    kernel[grid](x, total, block, 50)
    kernel[grid](x.half(), total, block, 50)
    assert len(timed) == 9 and list(kernel.cache.values()) == blocks(32, 32, 32)
    kernel.cache.clear()
    kernel[grid](x, total, block, 100)
    assert len(timed) == 12


def test_options_for_the_gpu_are_not_timed_on_a_cpu():
    (x, total, block), timed = tensors(), []
    configs = [Config({"BLOCK": size}, num_warps=warps) for size in (16, 32) for warps in (2, 4)]
    despina.autotune(configs, ["n"], do_bench=preferring(32, block, timed))(accumulate)[grid](x, total, block, 100)
    assert timed == [16, 32]


def test_pruning():
    (x, total, block), timed = tensors(), []
    pruning = {
        "early_config_prune": lambda configs, named, **_: [c for c in configs if c.kwargs["BLOCK"] <= named["n"]],
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 2,
    }
    kernel = despina.autotune(blocks(8, 16, 32, 64), ["n"], pruning, do_bench=preferring(0, block, timed))(accumulate)
    kernel[grid](x, total, block, 40)
    assert timed == [32, 16] and block == 16
    with pytest.raises(despina.errors.AutotunerError, match="no configuration"):
        kernel[grid](x, total, block, 4)


def test_hooks_surround_each_timed_launch():
    (x, total, block), log = tensors(), []
    kernel = despina.autotune(
        blocks(16, 32),
        ["n"],
        pre_hook=lambda arguments, reset_only=False: log.append((arguments["BLOCK"], reset_only)),
        post_hook=lambda arguments, exception: log.append(exception),
        do_bench=preferring(16, block, []),
    )(accumulate)
    kernel[grid](x, total, block, 100)
    assert log == [(16, False), None, (32, False), None, (16, True)]


@despina.jit
def copy_blocks(source, target, ROWS: tl.constexpr):
    tl.static_assert(source.block_shape[0] == ROWS)
    target.store([tl.program_id(0) * ROWS, 0], source.load([tl.program_id(0) * ROWS, 0]))


def test_a_configurations_hook_can_shape_descriptors(device):
    def shape_blocks(arguments):
        arguments["source"].block_shape = arguments["target"].block_shape = [arguments["ROWS"], 16]

    kernel = despina.autotune([Config({"ROWS": rows}, pre_hook=shape_blocks) for rows in (8, 16)], [], rep=1)(
        copy_blocks
    )
    x, out = torch.randn(32, 16, device=device), torch.zeros(32, 16, device=device)
    kernel[lambda meta: (32 // meta["ROWS"],)](*(TensorDescriptor.from_tensor(t, [1, 1]) for t in (x, out)))
    assert torch.equal(out, x) and len(kernel.configs_timings) == 2


def test_heuristics_on_either_side():
    x, total, block = tensors()
    inner = despina.heuristics({"BLOCK": lambda arguments: 8 * arguments["num_warps"]})(accumulate)
    tuned = despina.autotune([Config({}, num_warps=2)], ["n"])(inner)
    despina.heuristics({"n": lambda arguments: len(arguments["X"])})(tuned)[grid](x, total, block)
    assert total == 100 and block == 16


def test_mistakes():
    with pytest.raises(despina.errors.CompileTimeAssertionFailure, match="too wide"):
        despina.autotune(blocks(128, 256), ["n"])(accumulate)[grid](*tensors(), 100)
    with pytest.raises(ValueError, match="is given BLOCK, which autotuning chooses"):
        despina.autotune(blocks(16, 32), ["n"])(accumulate)[grid](*tensors(), 100, BLOCK=8)
    with pytest.raises(TypeError, match="put it above `jit`"):
        despina.autotune(blocks(16), ["n"])(accumulate.fn)


def test_warmup_compiles_every_configuration():
    x, total, block = tensors()
    compiled = despina.autotune(blocks(16, 32), ["n"])(accumulate).warmup(x, total, block, 100, grid=grid)
    assert len(set(compiled)) == 2 and total == 0


def test_threads_tune_once():
    timed, together = [], threading.Barrier(8)
    kernel = despina.autotune(blocks(16, 32), ["n"], do_bench=lambda launch, quantiles: timed.append(1) or 1.0)(
        accumulate
    )

    def launch(_):
        x, total, block = tensors()
        together.wait()
        kernel[grid](x, total, block, 100)
        return total.item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(launch, range(8))) == [100] * 8
    assert len(timed) == 2


def test_a_hopeless_configuration_is_hardly_timed():
    trials, launches = despina._native.Trials(accumulate, 10, False, False), []

    def launch(pause):
        launches.append(pause)
        trials.run(lambda: accumulate[(1,)](*tensors(), 16, 16))
        time.sleep(pause)

    launch(0)
    trials.time(lambda: launch(0))
    trials.time(lambda: launch(0.05))
    assert launches.count(0.05) == 4 < launches.count(0)


def test_progress_shows_only_on_a_terminal(monkeypatch):
    monkeypatch.setattr(_search.Progress, "PATIENCE_S", -1)
    terminal, pipe = io.StringIO(), io.StringIO()
    terminal.isatty = lambda: True
    for stream in (terminal, pipe):
        _search.Progress("matmul", 16, stream).show("timing", 2)
    assert "matmul: timing 3 of 16" in terminal.getvalue() and not pipe.getvalue()


def test_a_second_process_compiles_and_tunes_nothing(project):
    script = """
        import numpy, triton
        from kernels import add
        kernel = triton.autotune([triton.Config({"BLOCK": b}) for b in (8, 16, 32)], ["n"])(add)
        x, out = numpy.ones(100), numpy.zeros(100)
        kernel[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, x, out, 100)
        print(out.sum(), kernel.best_config)
    """
    settings = {"TRITON_PRINT_AUTOTUNING": "1", "TRITON_CACHE_AUTOTUNING": "1"}
    announcement, result = project.script(script, **settings).stdout.splitlines()
    assert announcement.startswith("Autotuning add") and result.startswith("200.0")
    files = [entry.stat().st_ino for entry in project.entries()]
    assert project.script(script, **settings).stdout.splitlines() == [result]
    assert [entry.stat().st_ino for entry in project.entries()] == files and len(files) == 4
