"""Triton's own front end, as an oracle. It needs no GPU."""

import linecache

import pytest

triton = pytest.importorskip("triton")


def run(text, scope):
    path = f"<generated {hash(text)}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    exec(compile(text, path, "exec"), scope)


class FrontEnd:
    def __init__(self):
        self.target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        self.backend = triton.compiler.make_backend(self.target)
        self.options = self.backend.parse_options({"sanitize_overflow": False})
        self.context = triton._C.libtriton.ir.context()
        triton._C.libtriton.ir.load_dialects(self.context)
        self.backend.load_dialects(self.context)

    def complaint(self, kernel, signature, constants=None):
        """None if it accepts the kernel."""
        source = triton.compiler.ASTSource(kernel, signature, constants)
        hooks = self.backend.get_codegen_implementation(self.options), self.backend.get_module_map()
        try:
            module = source.make_ir(self.target, self.options, *hooks, self.context)
        except (triton.CompilationError, RuntimeError) as error:
            return str(error)
        return None if module.verify() else "its IR does not verify"
