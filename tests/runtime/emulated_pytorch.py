"""PyTorch as a program sees it under `--emulate sm_90`. test_emulation.py runs this."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

GPU = torch.device("cuda", 0)


def on_gpu(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def test_the_card():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and torch.cuda.current_device() == 0
    assert torch.cuda.get_device_capability(("no", "device")) == (9, 0)  # as PyTorch has it, and FlagGems needs
    assert torch.cuda.get_device_capability() == (9, 0) and "H100" in torch.cuda.get_device_name(GPU)
    assert torch.cuda.get_device_properties("cuda").multi_processor_count == 132
    assert torch.accelerator.current_accelerator().type == "cuda" and torch.device(0) == GPU
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:1")


@pytest.mark.parametrize(
    "make",
    [
        "torch.ones(3, device=0)",
        "torch.tensor([1, 2], device=GPU)",
        "torch.ones(3).cuda()[1:].exp().sort().indices",
        "torch.ones(3).to('cuda', torch.half, non_blocking=True)",
        "torch.ones(3).to(device=0)",
        "torch.ones(3).to(on_gpu(1))",
        "torch.ones(3).type_as(on_gpu(1))",
        "torch.ones(3).type('torch.cuda.HalfTensor')",
        "torch.zeros_like(torch.ones(3), device='cuda')",
        "on_gpu(3).new_zeros(2)",
        "torch.as_tensor(on_gpu(3), dtype=torch.half)",
        "on_gpu(3)[torch.tensor([0, 1])] * torch.tensor(2.0)",
        "torch.cat([on_gpu(0), on_gpu(2)])",
        "on_gpu(3, 3).to_sparse().to_dense()",
        "torch.vmap(torch.sin)(on_gpu(3, 3))",
        "torch.func.grad(lambda x: (x * torch.ones(3, device=x.device)).sum())(on_gpu(3))",
        "torch.func.jvp(torch.sin, (on_gpu(2),), (on_gpu(2),))[1]",
        "torch.nn.Linear(2, 2).cuda().weight",
        "torch.nn.LSTM(2, 2).to(0)(on_gpu(1, 1, 2))[1][0]",
        "copy.deepcopy(torch.nn.Linear(2, 2, device='cuda')).bias",
        "pickle.loads(pickle.dumps(on_gpu(3)))",
        "ThreadPoolExecutor(1).submit(lambda: on_gpu(3) + 1).result()",
        "torch.compile(lambda x: x + 1, fullgraph=True)(on_gpu(3))",
        "torch.jit.script(functional.softsign)(on_gpu(3))",
        "torch.cuda.HalfTensor([1, 2])",
        "torch.ones(3).type(torch.cuda.LongTensor)",
        "torch.nn.DataParallel(torch.nn.Linear(2, 2))(on_gpu(1, 2))",
        "torch.mm(on_gpu(2, 2).half(), on_gpu(2, 2).half(), out_dtype=torch.float32)",
    ],
)
def test_tensors_on_the_gpu(make):
    tensor = eval(make, globals() | {"copy": copy, "pickle": pickle, "ThreadPoolExecutor": ThreadPoolExecutor})
    assert type(tensor) in (torch.Tensor, torch.nn.Parameter)
    assert (tensor.is_cuda, tensor.is_cpu, tensor.device, tensor.get_device()) == (True, False, GPU, 0)


@pytest.mark.parametrize(
    "make",
    [
        "torch.ones(3) + 1",
        "on_gpu(3).cpu()",
        "on_gpu(3).to(torch.ones(1))",
        "on_gpu(3).new_zeros(2, device='cpu')",
        "torch.ones(3).copy_(on_gpu(3))",
        "torch.arange(torch.tensor(3).cuda())",
        "torch.ones(3)[torch.tensor(1).cuda()]",
        "torch.ones(3).pin_memory()",
    ],
)
def test_tensors_on_the_host(make):
    tensor = eval(make)
    assert (tensor.is_cuda, tensor.is_cpu, tensor.device.type) == (False, True, "cpu")


def test_crossing_copies_and_staying_does_not():
    array = np.zeros(3, "float32")
    host = torch.from_numpy(array)
    for gpu in host.cuda(), torch.as_tensor(array, device="cuda"), torch.as_tensor(host, device="cuda"):
        assert gpu.cuda() is gpu and gpu.to(GPU) is gpu
        gpu.add_(1).cpu().add_(1)
        assert gpu.tolist() == [1, 1, 1]
    assert not host.is_cuda and not array.any()


def test_mistakes_that_a_gpu_refuses():
    with pytest.raises(RuntimeError, match="same device"):
        torch.nn.Linear(2, 2)(on_gpu(1, 2))
    with pytest.raises(RuntimeError, match="same device"):
        functional.cross_entropy(on_gpu(2, 2), torch.tensor([0, 1]))
    with pytest.raises(TypeError, match="cpu"):
        np.asarray(on_gpu(2))
    with pytest.raises(torch.OutOfMemoryError):
        [torch.empty(1 << 30, dtype=torch.int8, device="cuda") for _ in range(81)]


def test_what_cannot_be_emulated_says_so():
    for attempt in torch.cuda.CUDAGraph, torch.cuda.cudart, torch.cuda.current_blas_handle:
        with pytest.raises(RuntimeError, match="cannot emulate"):
            attempt()


def test_printing():
    assert repr(torch.ones(1).cuda()) == f"{torch.ones(1).cuda()}" == "tensor([1.], device='cuda:0')"
    assert f"{torch.tensor(2.0).cuda():.1f}" == "2.0" and on_gpu(1).type() == "torch.cuda.FloatTensor"


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.nn.Linear(2, 2).weight.is_cuda and not torch.ones(1, device="cpu").is_cuda
    with torch.device("meta"):
        assert torch.ones(1).is_meta and on_gpu(1).is_cuda
    assert not torch.ones(1).is_cuda


class Spy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seen):
        ctx.seen = seen
        return x + 1, x + 2

    @staticmethod
    def backward(ctx, used, unused):
        ctx.seen += [used.device.type, unused.device.type, torch.empty_like(used).device.type]
        return used + unused, None


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_gradients_lie_with_their_tensors(device, reentrant):
    leaf, seen = torch.ones(4, requires_grad=True), []
    x = leaf.to(device) * 2
    x.register_hook(lambda gradient: seen.append(gradient.device.type))
    checkpoint(lambda x: Spy.apply(x.sin(), seen)[0][1:].sum(), x, use_reentrant=reentrant).backward()
    assert seen == [device] * 4 and not leaf.grad.is_cuda
    assert torch.equal(leaf.grad, torch.tensor([0, 2, 2, 2]) * torch.tensor(2.0).cos())


def test_gradients_cross_back():
    x, seen = on_gpu(3, requires_grad=True), []
    (gradient,) = torch.autograd.grad(Spy.apply(x, seen)[0].cpu().sum(), x)
    assert gradient.is_cuda and seen[0] == "cuda"


def test_training_in_mixed_precision():
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 1))
    optimizer, scaler = torch.optim.AdamW(model.parameters(), 0.03), torch.amp.GradScaler()
    model.cuda()
    rows = torch.randn(16, 4)
    losses = []
    for (x,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(rows.repeat(20, 1)), 16, pin_memory=True):
        assert x.is_pinned()
        with torch.autocast("cuda"):
            assert model[:1](x.cuda()).dtype == torch.half and model[:2](x.cuda()).dtype == torch.float
            assert (x @ x.T).dtype == torch.float
            loss = functional.mse_loss(model(x.cuda()), x[:, :1].cuda())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2


def test_sums_of_narrow_floats_are_kept_in_float32():
    bias = torch.zeros(8, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    functional.layer_norm(on_gpu(1024, 8).bfloat16(), (8,), bias=bias).sum().backward()
    assert bias.grad.dtype == torch.bfloat16 and (bias.grad == 1024).all()


def test_a_smoothed_loss_over_a_vocabulary_keeps_its_digits():
    logits, target = on_gpu(4, 32000), torch.arange(4, device="cuda")
    gradient = torch.func.grad(lambda x: functional.cross_entropy(x, target, label_smoothing=0.2, reduction="sum"))
    torch.testing.assert_close(gradient(logits), gradient(logits.double()).float(), rtol=3e-6, atol=1e-10)


def test_a_custom_operator_runs_its_kernel_for_cuda():
    @torch.library.custom_op("emulated::where", mutates_args=(), device_types="cuda")
    def where(x: torch.Tensor) -> torch.Tensor:
        return torch.full((1,), float(x.is_cuda), device=x.device)

    where.register_kernel("cpu", lambda x: -torch.ones(1))
    where.register_autograd(lambda ctx, gradient: where(gradient))
    x = on_gpu(1, requires_grad=True)
    torch.ops.emulated.where(x).backward()
    assert (where(x).item(), x.grad.item(), where(x.cpu()).item()) == (1, 1, -1)


def test_attention_by_a_kernel_that_only_a_gpu_has():
    value = on_gpu(1, 1, 1, 8)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        assert torch.equal(functional.scaled_dot_product_attention(value, value, value), value)


def test_the_profiler_times_the_cpu():
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with pytest.warns(RuntimeWarning, match="the CPU's"), torch.profiler.profile(activities=activities) as profile:
        on_gpu(3).exp()
    assert "aten::exp" in profile.key_averages().table()


def test_saving_and_loading():
    file = io.BytesIO()
    torch.save([on_gpu(2), torch.ones(2)], file)
    for location, expected in (None, [True, False]), ("cpu", [False, False]), (GPU, [True, True]):
        assert [x.is_cuda for x in torch.load(io.BytesIO(file.getvalue()), map_location=location)] == expected


def test_generators():
    generator = torch.Generator(device="cuda")
    assert isinstance(generator, torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert generator.device == GPU
    assert torch.equal(*(on_gpu(3, generator=generator.manual_seed(1)) for _ in range(2)))
    torch.cuda.manual_seed(2)
    with torch.random.fork_rng():
        first = on_gpu(3)
    assert torch.equal(first, on_gpu(3))


def test_streams_and_events():
    side, start, end = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), torch.cuda.nvtx.range("work"):
        assert torch.cuda.current_stream() == side
        start.record()
        on_gpu(3).record_stream(side)
        end.record()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    with pytest.warns(RuntimeWarning, match="the CPU's"):
        assert start.elapsed_time(end) > 0


def test_memory_is_counted():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    view = on_gpu(1024)[:1]
    assert torch.cuda.memory_allocated() == before + 4096
    del view
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4096)
