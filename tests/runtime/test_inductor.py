"""`torch.compile`, through Inductor's Triton back end. Starting it is slow, so each process checks several things."""

START = """
    import torch, triton, triton.language as tl
    from torch._inductor import config
    from torch._inductor.utils import run_and_get_code
    config.cpu_backend = "triton"
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def check(function, *inputs, **options):
        found, code = run_and_get_code(torch.compile(function, fullgraph=True, **options), *inputs)
        assert "@triton.jit" in code[0]
        torch.testing.assert_close(found, function(*inputs), rtol=1e-4, atol=1e-4)
"""


def run(project, text, workers):
    variables = {"TORCHINDUCTOR_CACHE_DIR": str(project.folder / "inductor"), "TORCHINDUCTOR_COMPILE_THREADS": workers}
    return project.script(START + text, **variables)


def test_generated_kernels_and_a_users_own(project):
    script = """
    from torch._higher_order_ops import triton_kernel_wrap as wrap
    from triton.language import exp

    x = torch.randn(5, 8, device=device)
    check(lambda x: (x.softmax(1), x.max(0), x.cumsum(1), x.sort()), x)
    check(lambda x: x.var(1) / x.shape[0], x, dynamic=True)

    @triton.constexpr_function
    def twice(n):
        return 2 * n

    @triton.jit
    def own(n, X, absent, Out, Rare, Unused, unit, HALF: tl.constexpr):
        i = tl.arange(0, twice(HALF))
        tl.store(Out + i, exp(tl.load(X + i, i < n)), i < n)
        if n + tl.sum(tl.zeros([unit], tl.int32)) > 1000:
            tl.atomic_add(Rare, 1)

    def call(x):
        out = torch.empty_like(x)
        own[(1,)](x.numel(), x + 1, None, out, x * 0, x, 1, 32)
        return out * 2

    found = torch.compile(call, fullgraph=True)(x)
    torch.testing.assert_close(found, 2 * (x + 1).exp())
    question = own, dict(n=2, X=x, absent=None, Out=x, Rare=x, Unused=x, unit=1, HALF=8), {}
    if hasattr(wrap, "identify_accessed_tensors"):  # as later releases call it
        accesses = wrap.identify_accessed_tensors(*question).read_writes
        assert [each.name for each in accesses.reads] == ["X", "Rare"]
        assert [each.name for each in accesses.writes] == ["Out", "Rare"]
    else:
        assert wrap.identify_mutated_tensors(*question) == ["Out", "Rare"]
    """
    assert "assuming every input is mutated" not in run(project, script, "1").stderr


def test_a_template_from_a_worker_is_found_in_the_cache(project, monkeypatch):
    script = """
    import types, kernels
    from torch._inductor.runtime.compile_tasks import _set_triton_ptxas_path
    source = triton.compiler.ASTSource(kernels.add, dict(X="*fp32", Y="*fp32", Out="*fp32", n="i32"), {"BLOCK": 64})
    kernels.add = types.SimpleNamespace(inductor_meta={"store_cubin": False})
    hopper = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    here = triton.compile(source, hopper)
    _set_triton_ptxas_path()
    assert triton.compile(source, hopper).hash == here.hash
    """
    monkeypatch.delenv("TRITON_PTXAS_PATH", raising=False)
    run(project, script, "1")


def test_coordinate_descent_finds_its_next_configurations_compiled(project):
    script = """
    import concurrent.futures, os, types, triton, triton.language as tl
    os.sched_getaffinity = lambda process: range(4)
    # Guesses are made only while a compile lasts, and on a busy machine one may end before anyone looks.
    awaited = set()
    concurrent.futures.Future.done = lambda future: future in awaited

    @triton.jit
    def fill(Out, XBLOCK: tl.constexpr):
        tl.static_assert(XBLOCK > 64)
        tl.store(Out + tl.arange(0, XBLOCK), XBLOCK)

    kernel = fill
    fill = types.SimpleNamespace(inductor_meta={"store_cubin": False, "coordinate_descent_tuning": True})

    def try_out(block, warps):
        source = triton.compiler.ASTSource(kernel, {"Out": "*fp32"}, {"XBLOCK": block})
        code = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32), {"num_warps": warps})
        code[(1,)](out := ones(block))
        assert (out.host == block).all() and code.metadata.num_warps == warps
        for guess in filter(None, code._search()._guesses.values()):
            guess[1].result()
            awaited.add(guess[1])
        print(len(os.listdir(os.environ["DESPINA_CACHE_DIR"])))

    try_out(128, 2), try_out(256, 2), try_out(128, 1), try_out(128, 4)
    """
    # The second brings (512, 2), (128, 4) and (128, 1) with it. (64, 2) does not compile.
    assert project.simulate(script, SIMULATOR_CHIPS="90").stdout.split() == ["1", "5", "5", "5"]


def test_a_worker_compiles_what_the_launch_needs(project):
    script = """
    import os
    from torch._inductor.async_compile import AsyncCompile
    AsyncCompile.warm_pool(), AsyncCompile.use_process_pool(), AsyncCompile.wait_pool_ready()
    os.environ["DESPINA_CACHE_DIR"] += "-of-the-parent"
    check(lambda x: (x.cummax(1)[0] + 1).sum(1), torch.randn(6, 20, device=device))
    """
    run(project, script, "2")
    loaded = sorted(path.name for path in project.folder.glob("cache-of-the-parent/*.despina"))
    assert loaded and len(loaded) == len(project.entries())
