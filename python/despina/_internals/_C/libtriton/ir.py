"""PyTorch makes a context for MLIR, and hands it to `ASTSource.make_ir`, which has no use for one."""


class context:
    pass


def load_dialects(context: context) -> None:
    pass
