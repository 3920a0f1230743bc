"""What a launch promises about where its programs run."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def meet(Count, Seen):
    tl.atomic_add(Count, 1)
    while tl.atomic_add(Count, 0) < tl.num_programs(0):
        pass
    tl.store(Seen + tl.program_id(0), 1)


def counters(device, programs):
    return torch.zeros(1, dtype=torch.int32, device=device), torch.zeros(programs, device=device)


@pytest.mark.devices("eval", "cpu", "cuda")
def test_cooperative_programs_may_wait_for_each_other(device):
    count, seen = counters(device, 24)
    meet[(24,)](count, seen, launch_cooperative_grid=True)
    assert seen.all()


@pytest.mark.devices("cpu", "gpu")
def test_a_cooperative_grid_that_cannot_be_resident_is_refused(device):
    count, seen = counters(device, 100_000)
    with pytest.raises(despina.OutOfResources, match="cooperative"):
        meet[(100_000,)](count, seen, launch_cooperative_grid=True)
    assert count == 0


@pytest.mark.devices("sim80", "sim90", "cuda")
def test_maxnreg_reaches_the_compiler(device):
    kernel = despina.autotune([despina.Config({}, maxnreg=40)], [])(meet)
    for compiled in (kernel[(1,)](*counters(device, 1)), meet[(1,)](*counters(device, 1), maxnreg=40)):
        assert ".maxnreg 40" in compiled.asm["ptx"]


def test_a_launch_keeps_to_the_threads_context(project):
    script = """
        import despina
        from kernels import add
        x = ones()
        add[(1,)](x, x, x, 8, 8)
        assert current_context() is None and "on 3 multiprocessors" in log()[-1]

        green = enter_new_context(0, 1)
        add[(2,)](x, x, x, 8, 8, launch_cooperative_grid=True)
        assert current_context() == green
        assert log()[-1] == "launch 2 blocks cooperatively on 1 multiprocessors in stream 0"
        try:
            add[(1000,)](x, x, x, 8, 8, launch_cooperative_grid=True)
        except despina.OutOfResources as error:
            fit = int(str(error).split()[-4])
        add[(fit,)](x, x, x, 8, 8, launch_cooperative_grid=True)

        elsewhere = enter_new_context(1, 1)
        despina._native.redirect(gpu=0, on_storage=lambda *span: None)
        add[(1,)](x.host, x.host, x.host, 8, 8)
        assert current_context() == elsewhere and "on 3 multiprocessors" in log()[-1]
        print(x.host[0])
    """
    assert project.simulate(script).stdout == "16.0\n"
