# What a kernel annotates with `tl.constexpr` or `tl.tensor` takes any value, operator and method, and the names can be
# called too. Both mypy and pyright allow all that only of a name that a module makes up.

from typing import Any

def __getattr__(name: str) -> Any: ...
