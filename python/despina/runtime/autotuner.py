"""`autotune` and `heuristics`. Once a configuration is chosen, their launches run natively."""

import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _native, _tensors, knobs
from ..errors import AutotunerError, CompileTimeAssertionFailure, OutOfResources, PTXASError
from . import _search
from .jit import JITFunction, KernelInterface, MockTensor

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "PTXASError", "autotune", "heuristics"]

Arguments = dict[str, Any]


class Config:
    """One choice of constexpr arguments and options. `pre_hook` is called with all the arguments before each launch."""

    def __init__(
        self,
        kwargs: Arguments,
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Arguments], Any] | None = None,
        ir_override: str | None = None,
    ) -> None:
        if ir_override is not None:
            raise ValueError("ir_override names a file of Triton's own IR, which Despina cannot read")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def _options(self) -> Arguments:
        return {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}

    def all_kwargs(self) -> Arguments:
        return self.kwargs | {
            name: value for name, value in self._options().items() if value is not None and name not in self.kwargs
        }

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in (self.kwargs | self._options()).items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        return hash((frozenset(self.all_kwargs().items()), self.pre_hook))


class Autotuner(KernelInterface[Any]):
    """A kernel that launches with the fastest of its configurations. `cache` holds the winner for each key."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.configs = list(configs) or [Config({})]
        self.keys = key
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook = pre_hook or self._prepare_arguments
        self.post_hook = post_hook or self._restore_arguments
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self.do_bench = do_bench
        self.cache_results = cache_results or knobs.autotuning.cache
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.nargs: Arguments | None = None
        self.restore_copies: Arguments = {}
        self._lock = threading.RLock()
        self._timer: _search.Timer | None = None

        self._jit = fn
        while not isinstance(self._jit, JITFunction):
            self._jit = self._jit.fn
        self.base_fn = self._jit.fn

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return _native.run_autotuner(self, *args, **kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every configuration that pruning leaves, in parallel."""
        args = tuple(map(MockTensor.wrap_dtype, args))
        with self._lock:
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            configs = self.prune_configs(kwargs)
            self.nargs = None
        jobs = _search.in_parallel(lambda config: self.fn.warmup(*args, **config.all_kwargs() | kwargs), configs)
        return [job.result() for job in jobs]

    def prune_configs(self, kwargs: Arguments) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
            if not configs:
                raise AutotunerError(f"early_config_prune left {self._jit.__name__}() with no configuration")
        if (model := self.perf_model) is None:
            return configs
        keep = self.configs_top_k
        keep = max(1, int(len(self.configs) * keep)) if isinstance(keep, float) and keep <= 1 else int(keep)
        return sorted(configs, key=lambda config: model(**(self.nargs or {}) | kwargs | config.all_kwargs()))[:keep]

    def _prepare_arguments(self, arguments: Arguments, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if arguments[name] is not None:
                _tensors.fill_with_zeros(arguments[name])
        if not reset_only:
            present = [name for name in self.restore_value if arguments[name] is not None]
            self.restore_copies = {name: _tensors.copy_of(arguments[name]) for name in present}

    def _restore_arguments(self, arguments: Arguments, exception: BaseException | None) -> None:
        for name, copy in self.restore_copies.items():
            _tensors.overwrite(arguments[name], copy)
        self.restore_copies = {}

    def _choose(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Arguments) -> Config:
        """Called by a launch whose key is not in `cache`."""
        with self._lock:
            if key not in self.cache:
                self.nargs = dict(zip(self.arg_names, args, strict=False))
                try:
                    self.cache[key] = self._recall_or_tune(key, args, kwargs)
                    self.pre_hook(self.nargs | kwargs | self.cache[key].all_kwargs(), reset_only=True)
                finally:
                    self.nargs = self._timer = None
            return self.cache[key]

    def _recall_or_tune(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Arguments) -> Config:
        configs = self.prune_configs(kwargs)
        if conflicts := sorted(kwargs.keys() & {name for config in configs for name in config.kwargs}):
            raise ValueError(f"{self._jit.__name__}() is given {', '.join(conflicts)}, which autotuning chooses")
        gpu = _search.device_of([*args, *kwargs.values()])
        if gpu == _tensors.CPU and not {"num_warps", "num_stages"} & set(self.arg_names):
            configs = _search.distinct_on_cpu(configs)
        if len(configs) == 1:
            return configs[0]
        record = _search.Record(self._jit, key, configs, gpu)
        remembers = self.cache_results and not self._jit._settings.interprets
        if remembers and (winner := record.load()):
            return winner

        start = time.perf_counter()
        report = _native.swap_report(None)  # only the winner is worth explaining
        try:
            self.configs_timings = self._time_all(configs, args, kwargs, gpu)
        finally:
            if report:
                _native.swap_report(report)
        self.bench_time = time.perf_counter() - start
        winner = min(self.configs_timings, key=self.configs_timings.__getitem__)
        if remembers:
            record.store(winner)
        if knobs.autotuning.print:
            print(f"Autotuning {self._jit.__name__} for {key} took {self.bench_time:.2f} s, and chose {winner}")
        return winner

    def _time_all(self, configs: list[Config], args: tuple[Any, ...], kwargs: Arguments, gpu: int) -> dict[Config, Any]:
        """Milliseconds for each configuration that the device can run."""
        progress = _search.Progress(self._jit.__name__, len(configs), sys.stderr)
        self._compile_ahead(configs, args, kwargs, progress)
        self._timer = _search.Timer(gpu, self.num_reps, self.use_cuda_graph, self._jit._settings.interprets)
        timings, failures = {}, []
        for index, config in enumerate(configs):
            progress.show("timing", index)
            try:
                timings[config] = self._bench(*args, config=config, **kwargs)
            except (OutOfResources, CompileTimeAssertionFailure, PTXASError) as failure:
                failures.append(failure)
        progress.erase()
        if not timings:
            raise failures[0]
        return timings

    def _compile_ahead(
        self, configs: list[Config], args: tuple[Any, ...], kwargs: Arguments, progress: _search.Progress
    ) -> None:
        """Errors are left for the launch that follows to raise."""

        def prepare(config: Config) -> Any:
            arguments, keywords = _search.private_copies(args, config.all_kwargs() | kwargs)
            if config.pre_hook:
                # A hook sets up descriptors, which shape the code. It must not run beside another that writes tensors.
                with hooks:
                    config.pre_hook(dict(zip(self.arg_names, arguments, strict=False)) | keywords)
            return self.fn.run(*arguments, **keywords | {"warmup": True})

        hooks = threading.Lock()
        for done, job in enumerate(_search.in_parallel(prepare, configs)):
            progress.show("compiling", done)
            job.exception()

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median, the 20th and the 80th percentile of one configuration's time."""
        keywords = config.all_kwargs() | meta | {"warmup": False}
        arguments = dict(zip(self.arg_names, args, strict=False)) | keywords

        def launch() -> None:
            if config.pre_hook:
                config.pre_hook(arguments)
            self.pre_hook(arguments)
            try:
                self.fn.run(*args, **keywords)
            except BaseException as error:
                self.post_hook(arguments, exception=error)
                raise
            self.post_hook(arguments, exception=None)

        if self.do_bench:
            return self.do_bench(launch, quantiles=_search.QUANTILES)
        return (self._timer or _search.Timer(_search.device_of(arguments.values()))).time(launch)


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Times `configs` whenever the arguments named in `key`, or the tensors' dtypes, are new, and keeps the fastest.

    Timing launches the kernel many times. Tensors named in `reset_to_zero` are zeroed before each of those launches,
    and those in `restore_value` are put back after each; `pre_hook(arguments, reset_only=False)` and
    `post_hook(arguments, exception)` replace the two. `prune_configs_by` may hold `early_config_prune(configs,
    named_args, **kwargs)`, and a `perf_model(**arguments)` whose `top_k` lowest are timed. Winners are remembered on
    disk, unless TRITON_CACHE_AUTOTUNING is 0.
    """

    def decorate(fn: Any) -> Autotuner:
        return Autotuner(
            fn,
            _parameter_names(fn, "autotune"),
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook,
            post_hook,
            prune_configs_by,
            warmup,
            rep,
            use_cuda_graph,
            do_bench,
            cache_results,
        )

    return decorate


class Heuristics(KernelInterface[Any]):
    """A kernel some of whose arguments are computed from the others."""

    def __init__(self, fn: Any, arg_names: list[str], values: Mapping[str, Callable[[Arguments], Any]]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return _native.run_heuristics(self, *args, **kwargs)


def heuristics(values: Mapping[str, Callable[[Arguments], Any]]) -> Callable[[Any], Heuristics]:
    """Gives each parameter named in `values` the result of its function, which takes a dict of the other arguments."""
    return lambda fn: Heuristics(fn, _parameter_names(fn, "heuristics"), values)


def _parameter_names(fn: Any, decorator: str) -> list[str]:
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"`{decorator}` takes a kernel: put it above `jit`")
    return list(fn.arg_names)
