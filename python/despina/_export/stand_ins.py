"""What traced code is given in place of a launch's arguments."""

from collections.abc import Callable
from typing import Any, NoReturn

from .launches import Kind, Leaf
from .terms import Real, Term, Untranslatable


class Opaque:
    """Something that C cannot see. It has a tensor's element type, and for any other use raises Untranslatable.

    Its attributes, items and calls are opaque too, unless `resolve` knows their text, such as "x.shape[0]".
    """

    def __init__(self, text: str, real: Any = None, resolve: Callable[[str], Any] | None = None) -> None:
        vars(self).update(_text=text, _real=real, _resolve=resolve)

    def _part(self, suffix: str) -> Any:
        text = self._text + suffix
        found = self._resolve(text) if self._resolve else None
        return Opaque(text, None, self._resolve) if found is None else found

    def _refuse(self, *_: Any) -> NoReturn:
        raise Untranslatable(f"it needs `{self._text}`")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._refuse() if self._real is None else type(self._real)

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "element_size", "itemsize") and self._real is not None:
            return getattr(self._real, name)
        return self._part(f".{name}")

    def __getitem__(self, index: Any) -> Any:
        return self._part(f"[{index!r}]")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Only a question may go unanswered, since the result of an action such as `zero_()` is never looked at."""
        if keywords or self._text.rpartition(".")[2] not in ("numel", "nelement", "size", "stride", "dim"):
            self._refuse()
        return self._part(f"({', '.join(map(repr, arguments))})")


_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
_USES = ("bool", "index", "int", "float", "len", "iter", "hash", "repr", "neg", "contains", "setitem", "setattr")
for _name in (*_OPERATORS, *(f"r{name}" for name in _OPERATORS), *_USES, "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Opaque, f"__{_name}__", Opaque._refuse)


def stand_in_for(name: str, argument: Any, leaves: dict[str, Leaf]) -> Any:
    """For use inside `explore`. Constants stand for themselves, since a variant is chosen by them."""
    if name not in leaves:
        items = [stand_in_for(f"{name}[{index}]", item, leaves) for index, item in enumerate(argument)]
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    leaf = leaves[name]
    if leaf.kind in (Kind.NONE, Kind.CONSTANT):
        return argument
    if leaf.kind == Kind.INTEGER:
        return Term.argument(name, leaf.value)
    if leaf.kind == Kind.FLAG:
        return bool(Term.argument(name, leaf.value))  # a branch, since code may ask whether it `is True`
    return Real(name, leaf.value) if leaf.kind == Kind.REAL else Opaque(name, argument)
