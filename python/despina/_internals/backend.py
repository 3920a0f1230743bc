"""The methods with which a back end of Triton's prepares MLIR."""

import re
from typing import Any


class MlirBackend:
    def load_dialects(self, context: Any) -> None:
        pass

    def get_codegen_implementation(self, options: Any) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def parse_attr(desc: str) -> list[list[Any]]:
        """From the second result of `native_specialize_impl` to an entry of an ASTSource's `attrs`."""
        if re.fullmatch(r"=-?\d+", desc):  # from the binder
            return [["despina.example", int(desc[1:])]]
        return [["tt.divisibility", 16]] if "D" in desc else []
