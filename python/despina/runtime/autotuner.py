"""`autotune` and `heuristics`. The search is the C++ library's, and launches with a known winner run natively."""

import contextlib
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import _native, _tensors, _timing, knobs
from .._devices import CPU
from ..errors import AutotunerError, OutOfResources, PTXASError
from . import _search
from .jit import JITFunction, KernelInterface, MockTensor

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "PTXASError", "autotune", "heuristics"]

Arguments = dict[str, Any]

_QUANTILES = (0.5, 0.2, 0.8)
_BUDGET_MS = 20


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
        self._locks: dict[int, threading.RLock] = {}
        self._trials: _native.Trials | None = None

        self._jit = fn
        while not isinstance(self._jit, JITFunction):
            self._jit = self._jit.fn
        self.base_fn = self._jit.fn

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return _native.run_autotuner(self, *args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_locks": {}, "_trials": None, "nargs": None, "restore_copies": {}, "base_fn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, base_fn=state["_jit"].fn)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every configuration that pruning leaves, in parallel."""
        return self._compile_all(tuple(map(MockTensor.wrap_dtype, args)), kwargs)

    def prune_configs(self, kwargs: Arguments) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
            if not configs:
                raise AutotunerError(f"early_config_prune left {self._jit.__name__}() with no configuration")
        if (model := self.perf_model) is None:
            return configs
        keep = self.configs_top_k
        keep = max(1, int(len(configs) * keep)) if isinstance(keep, float) and keep <= 1 else int(keep)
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

    @contextlib.contextmanager
    def _working_on(self, args: tuple[Any, ...]) -> Iterator[None]:
        """Lets one thread at a time show its arguments in `nargs`."""
        # A forked child needs a lock of its own, since the thread that held its parent's is gone.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                yield
            finally:
                self.nargs = None

    def _compile_all(self, args: tuple[Any, ...], kwargs: Arguments) -> list[Any]:
        """Leaves out the configurations that the device cannot run."""
        with self._working_on(args):
            configs = self.prune_configs(kwargs) if len(self.configs) > 1 else self.configs
        compiled: dict[int, Any] = {}
        compile_one = self._compiler(args, kwargs)
        _native.compile_all(len(configs), lambda index: compiled.update({index: compile_one(configs[index])}))
        return [compiled[index] for index in sorted(compiled)]

    def _warm_up(self, args: tuple[Any, ...], kwargs: Arguments, winner: Config | None) -> Any:
        """Called by `run(warmup=True)`, as from a decorator above this one."""
        return self._compiler(args, kwargs)(winner) if winner else self._compile_all(args, kwargs)[0]

    def _compiler(self, args: tuple[Any, ...], kwargs: Arguments) -> Callable[[Config], Any]:
        """A function that several threads may call at once."""
        hooks = threading.Lock()

        def compile_one(config: Config) -> Any:
            arguments, keywords = _search.private_copies(args, config.all_kwargs() | kwargs)
            # A hook may write to tensors, so it is called only if there are descriptors, whose blocks shape the code.
            if config.pre_hook and any(map(_search.is_descriptor, [*arguments, *keywords.values()])):
                with hooks:
                    config.pre_hook(dict(zip(self.arg_names, arguments, strict=False)) | keywords)
            return self.fn.run(*arguments, **{"grid": None} | keywords | {"warmup": True})

        return compile_one

    def _choose(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Arguments, failed: Config | None) -> Config:
        """Called by a launch whose key is not in `cache`, or whose winner has `failed` to compile or to fit."""
        with self._working_on(args):
            if key in self.cache and self.cache[key] is not failed:
                return self.cache[key]
            if not self.cache and (unknown := [name for name in self.keys if name not in (*self.arg_names, *kwargs)]):
                message = f"{self._jit.__name__}() has no parameter {unknown[0]!r}, which its autotuning key names"
                warnings.warn(message, stacklevel=2)
            configs = self.prune_configs(kwargs)
            if conflicts := sorted(kwargs.keys() & {name for config in configs for name in config.kwargs}):
                raise ValueError(f"{self._jit.__name__}() is given {', '.join(conflicts)}, which autotuning chooses")
            gpu = _search.device_of([*args, *kwargs.values()])
            if gpu == CPU and not {"num_warps", "num_stages"} & set(self.arg_names):
                configs = _search.distinct_on_cpu(configs)
            if len(configs) == 1:
                winner = self.cache[key] = configs[0]
            else:
                winner = self._tune(key, configs, args, kwargs, gpu, ignores_record=failed is not None)
            self.pre_hook((self.nargs or {}) | kwargs | winner.all_kwargs(), reset_only=True)
            return winner

    def _tune(
        self,
        key: tuple[Any, ...],
        configs: list[Config],
        args: tuple[Any, ...],
        kwargs: Arguments,
        gpu: int,
        ignores_record: bool,
    ) -> Config:
        name, settings = self._jit.__name__, self._jit._settings
        remembers = self.cache_results and not settings.interprets
        record = repr((self._jit.cache_key, key, configs, settings.architecture)) if remembers else ""
        progress = _search.Progress(name, len(configs), sys.stderr)
        compile_one = self._compiler(args, kwargs)
        timings: dict[Config, Any] = {}

        def compile_ahead(index: int) -> None:
            progress.show("compiling", index)
            compile_one(configs[index])

        def measure(index: int) -> float:
            progress.show("timing", index)
            timing = timings[configs[index]] = self._bench(*args, config=configs[index], **kwargs)
            return float(timing[0] if isinstance(timing, (list, tuple)) else timing) / 1e3

        start = time.perf_counter()
        try:
            with self._new_trials() as self._trials:
                index, basis, seconds = _native.choose(
                    name, len(configs), gpu, compile_ahead, measure, record, ignores_record
                )
        finally:
            self._trials = None
            progress.erase()
        winner = configs[index]
        self.bench_time = time.perf_counter() - start
        self.configs_timings = {winner: [seconds * 1e3] * len(_QUANTILES)} if basis == "remembered" else timings
        if basis != "provisional":
            self.cache[key] = winner
        if basis == "timed" and knobs.autotuning.print:
            print(f"Autotuning {name} for {key} took {self.bench_time:.2f} s, and chose {winner}")
        return winner

    def _new_trials(self) -> contextlib.closing[_native.Trials]:
        # The program's own code may look at a trial's results. But a pair of hooks saves and restores, and what was
        # shown would be put back only after they had.
        has_both_hooks = self.user_defined_pre_hook and self.user_defined_post_hook
        shows_results = (self.do_bench is not None or self.user_defined_post_hook) and not has_both_hooks
        has_hook = self.user_defined_pre_hook or self.user_defined_post_hook
        return contextlib.closing(
            _native.Trials(self._jit, (self.num_reps or _BUDGET_MS) / 1e3, shows_results, has_hook)
        )

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median, the 20th and the 80th percentile of one configuration's time, in milliseconds."""
        keywords = config.all_kwargs() | meta | {"warmup": False}
        arguments = dict(zip(self.arg_names, args, strict=False)) | keywords

        def launch() -> None:
            trials.undo()
            if config.pre_hook:
                config.pre_hook(arguments)
            self.pre_hook(arguments)
            try:
                trials.run(lambda: self.fn.run(*args, **keywords))
            except BaseException as error:
                self.post_hook(arguments, exception=error)
                raise
            self.post_hook(arguments, exception=None)

        with contextlib.nullcontext(self._trials) if self._trials else self._new_trials() as trials:
            if self.do_bench:
                return self.do_bench(launch, quantiles=_QUANTILES)
            if self.use_cuda_graph and _search.device_of(arguments.values()) != CPU:
                return _timing.quantiles(_timing.time_graph(launch, self.num_reps or _BUDGET_MS), _QUANTILES)
            return _timing.quantiles([seconds * 1e3 for seconds in trials.time(launch)], _QUANTILES)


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

    Timing launches the kernel many times, and leaves its tensors as they were. Those named in `reset_to_zero` are
    zeroed before each of those launches and after the last, and those in `restore_value` are put back after each;
    `pre_hook(arguments, reset_only=False)` and `post_hook(arguments, exception)` replace the two. `prune_configs_by`
    may hold `early_config_prune(configs, named_args, **kwargs)`, and a `perf_model(**arguments)` whose `top_k` lowest
    are timed. Winners are remembered on disk, unless TRITON_CACHE_AUTOTUNING is 0.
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
