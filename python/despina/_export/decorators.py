"""What a kernel's `autotune` and `heuristics` do at a launch, in a form that C can repeat."""

import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..runtime.autotuner import Autotuner, Config
from .launches import Kind, Launch, Leaf
from .sandbox import Sandbox
from .stand_ins import Opaque, stand_in_for
from .terms import Term, Untranslatable, apply, explore, term_of


class NeedsPython(Exception):
    """C could not make this launch."""


@dataclass
class Rules:
    """How a launch came by its arguments. All are named as parameters are."""

    passed: set[str] = field(default_factory=set)  # by the caller, who in C must also pass any tensor
    supplied: set[str] = field(default_factory=set)  # by decorators; the rest are defaults
    formulas: dict[str, Term] = field(default_factory=dict)  # of the run-time integers that heuristics give
    fixed: set[str] = field(default_factory=set)  # what heuristics give whatever the run-time values are
    switches: list[str] = field(default_factory=list)  # the constant bools that other values would make the opposite
    untranslated: dict[str, str] = field(default_factory=dict)  # the heuristics that C's caller must work out, and why
    # Under these the decorators would give the same constants. Each comes with what to say if it does not hold.
    conditions: list[tuple[Term, str]] = field(default_factory=list)
    key: list[str] = field(default_factory=list)  # the run-time values that the winner was chosen by
    configurations: list[str] = field(default_factory=list)  # all that it was chosen from
    hooked_descriptors: set[str] = field(default_factory=set)  # whose block shapes come with the configuration


class Tracing:
    """Follows a launch through its decorators. `changes` replace the results of some heuristics."""

    def __init__(self, launch: Launch, leaves: list[Leaf], changes: dict[str, Any]) -> None:
        self.launch, self.changes = launch, changes
        self.leaves = {leaf.name: leaf for leaf in leaves}
        self.arguments = dict(launch.arguments)
        self.rules = Rules()

        self._decorators = [(each, config) for each, config in launch.decorators if _leads_to(each, launch.kernel)]
        names = (config.kwargs if config else each.values for each, config in self._decorators)
        self.rules.supplied = {name for group in names for name in group if name in self.arguments}
        self._pending = set(self.rules.supplied)
        self._tuned: set[str] = set()
        for decorator, config in self._decorators:
            if config:
                self._follow_tuner(decorator, config)
            else:
                for name, heuristic in decorator.values.items():
                    self._follow_heuristic(name, heuristic)
        given = {*launch.kernel.arg_names[: launch.positional_count], *launch.keywords}
        tensors = {leaf.parameter for leaf in leaves if leaf.tensor}
        self.rules.passed = ((given & self.arguments.keys()) - self.rules.supplied) | tensors
        self.passed_leaves = {leaf.name for leaf in leaves if leaf.parameter in self.rules.passed}

    def stand_in(self, name: str, marks_constants: bool = False) -> Any:
        """With `marks_constants`, a result shows which of the constant integers went into it."""
        if name in self._pending:
            return Opaque(name)
        if name in self.rules.formulas:
            return self.rules.formulas[name]
        leaf = self.leaves.get(name)
        argument = self.arguments[name] if name in self.arguments else leaf and leaf.value
        if leaf and leaf.kind == Kind.CONSTANT and type(argument) is int and marks_constants:
            return Term.argument(name, argument, varies=False)
        return argument if name in self.rules.supplied else stand_in_for(name, argument, self.leaves)

    def stand_ins(self, marks_constants: bool = False) -> dict[str, Any]:
        return self.launch.keywords | {name: self.stand_in(name, marks_constants) for name in self.arguments}

    def _follow_heuristic(self, name: str, heuristic: Any) -> None:
        if name not in self.arguments:
            return  # an option, such as `num_warps`
        try:
            self._translate_heuristic(name, heuristic)
        except Untranslatable as reason:
            if self._reads_configuration(heuristic):
                raise NeedsPython(f"the heuristic for `{name}` depends on the configuration, and {reason}") from None
            self.rules.supplied.discard(name)
            self.rules.untranslated[name] = str(reason)
        self._pending.discard(name)

    def _translate_heuristic(self, name: str, heuristic: Any) -> None:
        leaf, actual = self.leaves.get(name), self.launch.arguments[name]
        if leaf is None or leaf.tensor:
            raise Untranslatable("it is not a number or a constant")
        if type(actual) in (int, bool):
            (term,) = explore(lambda: (heuristic(self.stand_ins()),))
            value = self.changes.get(name, term.value if self.changes else actual)
            is_right = value is not None and (bool(self.changes) or term.value == actual)
            condition = apply("eq", term, value or 0)
        else:
            (condition,) = explore(lambda: (_is_same(heuristic(self.stand_ins()), actual),))
            term, value, is_right = condition, actual, bool(condition.value)
        if not is_right:
            raise Untranslatable("it depends on more than the arguments")
        self.arguments[name] = type(actual)(value) if type(actual) in (int, bool) else value
        if term.varies and leaf.kind in (Kind.INTEGER, Kind.FLAG):
            self.rules.formulas[name] = term
        elif term.varies:
            self.rules.conditions.append((condition, f"its heuristic gives another value of '{name}'"))
            if type(actual) is bool:
                self.rules.switches.append(name)
        else:
            self.rules.fixed.add(name)

    def _reads_configuration(self, heuristic: Any) -> bool:
        read: set[str] = set()

        class Watched(dict[str, Any]):
            def __getitem__(self, name: str) -> Any:
                read.add(name)
                return super().__getitem__(name)

            def get(self, name: str, default: Any = None) -> Any:
                return self[name] if name in self else default

        heuristic(Watched(self.launch.keywords | self.launch.arguments))
        return bool(read & self._tuned)

    def _follow_tuner(self, tuner: Autotuner, config: Config) -> None:
        self.rules.configurations += map(str, tuner.configs)
        if len(tuner.configs) > 1:
            self.rules.key += [
                name for name in tuner.keys if name in self.leaves and self.leaves[name].kind in _NUMBERS
            ]
            self._tuned |= self._pending
            if tuner.early_config_prune:
                self.rules.conditions.append(
                    (self._survives_pruning(tuner, config), "its pruning may rule out every winner")
                )
        self._pending -= config.kwargs.keys()
        if config.pre_hook:
            self._follow_hook(config)

    def _survives_pruning(self, tuner: Autotuner, config: Config) -> Term:
        """Pruning may be what keeps a configuration from sizes for which it is wrong."""

        def prune() -> tuple[bool]:
            given = {name: value for name, value in self.stand_ins().items() if name not in self._pending}
            positional = {name: given[name] for name in tuner.arg_names[: self.launch.positional_count]}
            keywords = {name: given[name] for name in self.launch.keywords if name in given and name in self.arguments}
            keywords |= {"grid": Opaque("grid"), "warmup": False}
            assert tuner.early_config_prune
            return (config in list(tuner.early_config_prune(copy.deepcopy(tuner.configs), positional, **keywords)),)

        try:
            (survives,) = explore(prune)
            if survives.value:
                return survives
        except Untranslatable:
            pass
        # A launch from Python, too, keeps the winner for as long as the key is the same.
        is_same_key = term_of(True)
        for name in self.rules.key:
            is_same_key = apply("and", is_same_key, explore(partial(self._has_own_value, name))[0])
        return is_same_key

    def _has_own_value(self, name: str) -> tuple[Any]:
        return (self.stand_in(name) == self.leaves[name].value,)

    def _follow_hook(self, config: Config) -> None:
        """C can do without a hook only if all that it does is to set the block shapes of tensor descriptors."""
        arguments = self.launch.keywords | self.arguments
        for name, argument in self.arguments.items():
            kind = self.leaves[name].kind if name in self.leaves else None
            if kind == Kind.DESCRIPTOR:
                hidden = arguments[name] = copy.copy(argument)
                for part in ("base", "shape", "strides", "block_shape"):
                    setattr(hidden, part, Opaque(f"{name}.{part}", getattr(argument, part)))
            elif kind not in (Kind.CONSTANT, Kind.NONE):
                arguments[name] = Opaque(name, argument)
        try:
            Sandbox().stand_in("pre_hook", config.pre_hook)(arguments)
        except (Exception, Untranslatable) as reason:
            raise NeedsPython(f"C cannot run its configuration's `pre_hook`: {reason}") from None
        for leaf in self.leaves.values():
            if leaf.kind == Kind.DESCRIPTOR and leaf.name in arguments:
                hidden = arguments[leaf.name]
                if any(type(part) is not Opaque for part in (hidden.base, hidden.shape, hidden.strides)):
                    raise NeedsPython(f"its configuration's `pre_hook` changes `{leaf.name}`")
                if type(hidden.block_shape) is not Opaque:
                    self.rules.hooked_descriptors.add(leaf.name)


_NUMBERS = (Kind.INTEGER, Kind.REAL)


def _leads_to(decorator: Any, kernel: Any) -> bool:
    while decorator is not kernel and hasattr(decorator, "fn"):
        decorator = decorator.fn
    return decorator is kernel


def _is_same(result: Any, actual: Any) -> bool:
    return result is actual or (type(result) is type(actual) and bool(result == actual))
