"""`despina.testing`, `driver` and the small helpers."""

import numpy as np
import pytest
import torch

import despina
from despina import _timing, testing
from despina._internals._C.libtriton import nvidia


def test_integer_helpers():
    assert [despina.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    assert [despina.next_power_of_2(n) for n in (0, 1, 2, 3, 1024, 1025, 2**70 + 1)] == [0, 1, 2, 4, 1024, 2048, 2**71]


def test_quantiles_agree_with_numpy():
    times, fractions = [5.0, 1.0, 4.0, 9.0], [0, 0.2, 0.5, 1]
    assert _timing.quantiles(times, fractions) == pytest.approx(np.quantile(times, fractions))


@pytest.mark.parametrize("bench", [testing.do_bench, testing.do_bench_cudagraph])
def test_do_bench_summarises_its_times(bench):
    x = torch.ones(8, device=despina.runtime.driver.active.get_active_torch_device(), requires_grad=True)
    x.grad = torch.ones_like(x)
    middle, low, high = bench(x.detach().neg_, rep=2, quantiles=[0.5, 0.2, 0.8], grad_to_none=[x])
    assert 0 < low <= middle <= high and x.grad is None
    assert all(time > 0 for time in bench(x.detach().neg_, rep=2, return_mode="all"))
    with pytest.raises(ValueError, match="return_mode must be one of"):
        bench(x.neg, return_mode="fastest")


def test_assert_close():
    testing.assert_close(torch.tensor([1.0, float("nan")]).bfloat16(), [1.005, float("nan")])
    with pytest.raises(AssertionError, match="the sum"):
        testing.assert_close(torch.ones(2), torch.ones(2) + 0.005, atol=lambda dtype: 1e-3, err_msg="the sum")


def test_perf_report_prints_saves_and_plots(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")

    @testing.perf_report(
        testing.Benchmark(["m", "n"], [2, (3, 4)], "k", [1, 10], ["one", "ten"], "area", {"unit": 0.5}, ylabel="m2")
    )
    def area(m, n, k, unit):
        return m * n * k * unit, 0, 100

    area.run(print_data=True, save_path=tmp_path / "report", save_precision=1)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["3", "4", "6.000000", "60.000000"]
    assert (tmp_path / "report/area.csv").read_text().split("\n")[:2] == ["m,n,one (m2),ten (m2)", "2,2,2.0,20.0"]
    assert (tmp_path / "report/area.png").read_bytes().startswith(b"\x89PNG")


def test_the_active_driver_follows_pytorch():
    active = despina.runtime.driver.active
    kind = "cuda" if torch.cuda.is_available() else "cpu"
    assert active.get_active_torch_device().type == active.get_current_target().backend == kind
    assert active.utils.get_device_properties(active.get_active_torch_device().index)["multiprocessor_count"] >= 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn])
@pytest.mark.devices("cpu", "cuda")
def test_the_binding_of_cublas_takes_b_transposed(device, dtype):
    a, b = (torch.randint(2, (rows, 16), device=device).to(dtype) for rows in (32, 48))
    c = torch.empty(32, 48, dtype=dtype, device=device)
    nvidia.cublas.CublasLt(torch.empty(0, device=device)).matmul(a, b, c)
    assert torch.equal(c.float(), a.float() @ b.float().T)
