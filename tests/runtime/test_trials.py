"""Autotuning leaves no trace."""

import gc
import weakref

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina import Config
from despina.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def _forget_winners(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "0")


def tuned(kernel, sizes=(8, 16), **options):
    return despina.autotune([Config({"BLOCK": size}) for size in sizes], [], rep=0.1, **options)(kernel)


def twice(launch, quantiles):
    launch()
    launch()
    return [1.0] * 3


TIMERS = pytest.mark.parametrize("do_bench", [None, twice], ids=["own timer", "do_bench"])


@despina.jit
def bump(X, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, mask=i < n) + 1, mask=i < n)


@despina.jit
def every_way(Source, Alias, pair, block, Count, Marks, flag, BLOCK: tl.constexpr):
    tl.store(Alias, tl.load(Source) + 1)
    chosen = pair[0] if flag else pair[1]
    for _ in range(2):
        tl.atomic_add(chosen, 1)
        chosen += 1
    block.store([0], block.load([0]) + 1)
    as_number = (Count.to(tl.int64) + 4).to(tl.pointer_type(tl.float32))
    tl.store(as_number, tl.load(as_number) + 1)
    tl.store(Marks + BLOCK // 8, 1)


@TIMERS
def test_every_way_of_writing_is_seen(device, do_bench):
    x, a, b, block, count, marks = (torch.zeros(4, device=device) for _ in range(6))
    kernel = tuned(every_way, do_bench=do_bench)
    kernel[(1,)](x, x, (a, b), TensorDescriptor.from_tensor(block, [4]), count, marks, False)
    assert len(kernel.configs_timings) == 2
    assert [t.tolist() for t in (x, a, b, block, count)] == [[1, 0, 0, 0], [0] * 4, [1, 1, 0, 0], [1] * 4, [0, 1, 0, 0]]
    assert marks.nonzero().item() == kernel.best_config.kwargs["BLOCK"] // 8


@TIMERS
def test_a_kernel_may_step_outside_its_view(device, do_bench):
    x = torch.zeros(4, 2, device=device)
    tuned(bump, do_bench=do_bench)[(1,)](x[1], 5)
    assert x.flatten().tolist() == [0, 0, 1, 1, 1, 1, 1, 0]


def test_what_others_write_to_the_rest_of_a_storage_is_kept():
    x = torch.zeros(2, 4)
    tuned(bump, do_bench=lambda launch, quantiles: (launch(), x[1].add_(1), 1.0)[2])[(1,)](x[0], 4)
    assert x.tolist() == [[1] * 4, [2] * 4]


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@TIMERS
@pytest.mark.parametrize("wrap", [np.asarray, Foreign, torch.from_numpy, lambda x: np.frombuffer(x.data, x.dtype)])
def test_arrays_of_any_library(wrap, do_bench):
    x = np.zeros(4, np.float32)
    tuned(bump, do_bench=do_bench)[(1,)](wrap(x), 4)
    assert x.tolist() == [1] * 4


@despina.jit
def take_ticket(Next, Tickets, BLOCK: tl.constexpr):
    ticket = tl.atomic_add(Next, 1)
    tl.device_assert(ticket == 0)
    tl.store(Tickets + ticket, 7)


@TIMERS
def test_each_trial_starts_from_the_callers_data(device, do_bench):
    counter, tickets = (torch.zeros(1, dtype=torch.int32, device=device) for _ in range(2))
    tuned(take_ticket, do_bench=do_bench)[(1,)](counter, tickets, debug=True)
    assert (counter.item(), tickets.item()) == (1, 7)


@despina.jit
def bump_listed(Table, BLOCK: tl.constexpr):
    X = tl.load(Table).to(tl.pointer_type(tl.float32))
    tl.store(X, tl.load(X) + 1)


def test_memory_that_cannot_be_saved_is_timed_only_under_a_hook():
    x = torch.zeros(1)
    table = torch.tensor([x.data_ptr()])
    with pytest.warns(RuntimeWarning, match="bump_listed.. is not tuned.*whose size is unknown"):
        tuned(bump_listed)[(1,)](table)
    assert x == 1
    hooked = tuned(bump_listed, pre_hook=lambda arguments, reset_only=False: x.zero_())
    hooked[(1,)](table)
    assert x == 1 and len(hooked.configs_timings) == 2


def test_hooks_that_save_and_restore_and_launch_other_kernels():
    x, calls, saved = torch.full((4,), 5.0), torch.zeros(1), []
    count = despina.jit(bump.fn)

    def before(arguments, reset_only=False):
        count[(1,)](calls, 1, 1)
        if not reset_only:
            saved.append(x.clone())
            x.zero_()

    tuned(bump, pre_hook=before, post_hook=lambda *_, **__: x.copy_(saved[-1]), do_bench=twice)[(1,)](x, 4)
    assert x.tolist() == [6] * 4 and calls == 5


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_a_tuning_that_is_cut_short_changes_nothing(failure):
    def do_bench(launch, quantiles):
        launch()
        assert x[0] == 1
        raise failure

    x = torch.zeros(4)
    with pytest.raises(failure):
        tuned(bump, do_bench=do_bench)[(1,)](x, 4)
    assert not x.any()


def test_warmup_runs_nothing_through_any_decorators():
    x = torch.ones(4)
    configs = [Config({"BLOCK": size}, pre_hook=lambda arguments: arguments["X"].zero_()) for size in (8, 16)]
    for chosen in (configs, configs[:1]):
        inner = despina.autotune(chosen, [], reset_to_zero=["X"])(bump)
        outer = despina.heuristics({"n": lambda arguments: 4})(inner)
        for argument in (x, torch.float32):
            assert outer.warmup(argument, grid=(1,)).name == "bump"
            assert inner.run(x, 4, grid=(1,), warmup=True).name == "bump"
        assert x.tolist() == [1] * 4 and not inner.cache


@despina.jit
def only(Out, WANTED: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK == WANTED)
    tl.store(Out, BLOCK)


def test_a_winner_that_no_longer_compiles_is_tuned_again():
    out, first = torch.zeros(1), tuned(only, cache_results=True)
    for kernel, wanted in [(first, 8), (first, 16), (tuned(only, cache_results=True), 8)]:
        kernel[(1,)](out, wanted)
        assert out == wanted
    with pytest.raises(despina.errors.CompileTimeAssertionFailure):
        first[(1,)](out, 32)
    assert len(first.warmup(out, 8, grid=(1,))) == 1


@despina.jit
def rows(Out, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(Out + tl.arange(0, BLOCK * WIDTH), BLOCK)


def test_a_winner_whose_tile_is_now_past_the_limit_is_tuned_again():
    times = iter([2, 1, 1, 1])
    kernel = tuned(rows, (1, 2048), do_bench=lambda launch, quantiles: (launch(), next(times))[1])
    out = torch.zeros(2048)
    for width, winner in [(1, 2048), (1024, 1)]:
        kernel[(1,)](out, width)
        assert out[0] == winner


def test_a_configuration_that_fails_keeps_no_tensor_alive():
    out = torch.zeros(1)
    watch, kernel = weakref.ref(out), tuned(only, (4, 8, 16))
    gc.disable()
    try:
        kernel[(1,)](out, 8)
        del out
        assert watch() is None
    finally:
        gc.enable()


ON_A_GPU = """
    import triton, warnings
    from kernels import add
    kernel = triton.autotune([triton.Config({"BLOCK": b}) for b in (8, 16)], [], rep=0.1)(add)
    x = ones()
"""


def test_a_gpu_with_no_room_saves_on_the_host(project):
    script = """
    set_conditions(largest_allocation=0)
    kernel[(1,)](x, x, x, 8)
    print(x.host.sum(), len(kernel.configs_timings))
    """
    assert project.simulate(ON_A_GPU + script).stdout == "16.0 2\n"


def test_tuning_waits_until_no_graph_is_being_captured(project):
    script = """
    for is_capturing in (True, False):
        set_conditions(is_capturing=is_capturing)
        kernel[(1,)](x, x, x, 8)
        print(x.host.sum(), len(kernel.cache))
    """
    done = project.simulate(ON_A_GPU + script)
    assert done.stdout == "16.0 0\n32.0 1\n" and "a CUDA graph is being captured" in done.stderr


@pytest.mark.devices("cuda")
def test_timing_by_graphs(device):
    for options in ({"use_cuda_graph": True}, {"do_bench": despina.testing.do_bench_cudagraph}):
        x = torch.zeros(4, device=device)
        tuned(bump, **options)[(1,)](x, 4)
        assert x.tolist() == [1] * 4
