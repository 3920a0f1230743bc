"""`triton.runtime.interpreter`."""


class InterpretedFunction:
    """PyTorch asks whether a kernel is one. None is: under TRITON_INTERPRET a JITFunction runs on the evaluator."""
