"""Code that is compiled both for gfx942 and for the host must give the same bits on the simulator and natively.

Each function runs twice: with a row of operands for each lane, and with one for each wave, which uses the scalar ALU.
DESPINA_TEST_SEEDS and DESPINA_TEST_FIRST_SEED choose the random functions.
"""

import ctypes
import os
import random
import subprocess

import pytest
import torch
from amd_harness import link, run_code_object

INTEGERS = {"i8": torch.int8, "i16": torch.int16, "i32": torch.int32, "i64": torch.int64}
FLOATS = {"half": torch.float16, "bfloat": torch.bfloat16, "float": torch.float32, "double": torch.float64}
DTYPES = INTEGERS | FLOATS
ROWS, SLOTS, SLOT_BYTES = 256, 40, 32
FIRST_SEED, SEEDS = int(os.environ.get("DESPINA_TEST_FIRST_SEED", 0)), int(os.environ.get("DESPINA_TEST_SEEDS", 20))

LAUNCHES = {"lanes": {"threads": ROWS}, "waves": {"threads": 1, "grid": (ROWS,)}}
ROW_OF = {"lanes": "workitem", "waves": "workgroup"}
KERNEL = """
define amdgpu_kernel void @{name}_{manner}(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out) {{
  %row = call i32 @llvm.amdgcn.{row}.id.x()
  %flatIn = addrspacecast ptr addrspace(1) %in to ptr
  %flatOut = addrspacecast ptr addrspace(1) %out to ptr
  call void @{name}(ptr %flatIn, ptr %flatOut, i32 %row)
  ret void
}}"""


def bits_of(element):
    return 8 * DTYPES[element].itemsize


class RandomFunction:
    """Loads its operands from one row's slots, and stores some values in another's. It has no undefined behaviour."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name, self.width = f"seed{seed}", self.random.choice([1, 1, 2, 4])
        self.elements = self.random.sample(list(DTYPES), 3)
        self.lines, self.inputs, self.outputs = [], [], []
        for _ in range(8):
            element = self.random.choice(self.elements)
            value = self.value(element, self.random.randint(1, 3))
            self.lines.append(f"store {self.type(element)} {value}, ptr {self.slot('out', len(self.outputs))}")
            self.outputs.append(element)

    def text(self, linkage):
        body = "\n  ".join([*self.lines, "ret void"])
        return f"define {linkage} void @{self.name}(ptr %in, ptr %out, i32 %row) alwaysinline {{\n  {body}\n}}"

    def type(self, element):
        return element if self.width == 1 else f"<{self.width} x {element}>"

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def slot(self, base, index):
        return self.emit(f"getelementptr [{SLOTS} x [{SLOT_BYTES} x i8]], ptr %{base}, i32 %row, i32 {index}")

    def constant(self, element, number):
        return str(number) if self.width == 1 else f"splat ({element} {number})"

    def binary(self, opcode, element, a, b):
        return self.emit(f"{opcode} {self.type(element)} {a}, {b}")

    def intrinsic(self, name, element, *values, extra=""):
        arguments = ", ".join(f"{self.type(element)} {value}" for value in values)
        return self.emit(f"call {self.type(element)} @llvm.{name}.{self.suffix(element)}({arguments}{extra})")

    def suffix(self, element):
        scalar = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}.get(element, element)
        return scalar if self.width == 1 else f"v{self.width}{scalar}"

    def leaf(self, element, is_constant=False):
        if is_constant or len(self.inputs) == SLOTS:
            if element in FLOATS:
                return self.constant(element, self.random.choice([0.5, -1.0, 1.0, 4.0, 3.0, -0.375]))
            return self.constant(element, self.random.choice([1, -1, 3, 8, 16, 24, 100, -100, 255, 65535, -(2**31)]))
        self.inputs.append(element)
        return self.emit(f"load {self.type(element)}, ptr {self.slot('in', len(self.inputs) - 1)}")

    def value(self, element, depth):
        if depth == 0:
            return self.leaf(element, self.random.random() < 0.15)
        arithmetic = self.float_arithmetic if element in FLOATS else self.integer_arithmetic
        kinds = [arithmetic] * 6 + [self.cast, self.cast, self.select, self.shuffle]
        return self.random.choice(kinds)(element, lambda of=element: self.value(of, self.random.randrange(depth)))

    def integer_arithmetic(self, element, operand):
        def masked(opcode, value, number):
            return self.binary(opcode, element, value, self.constant(element, number))

        choose = self.random.choice
        match choose(["plain", "plain", "plain", "shift", "divide", "pair", "count", "funnel"]):
            case "plain":
                return self.binary(choose(["add", "sub", "mul", "and", "or", "xor"]), element, operand(), operand())
            case "shift":
                count = masked("and", operand(), bits_of(element) - 1)
                return self.binary(choose(["shl", "lshr", "ashr"]), element, operand(), count)
            case "divide":
                divisor = masked("or", masked("and", operand(), -2), 2)
                return self.binary(choose(["udiv", "sdiv", "urem", "srem"]), element, operand(), divisor)
            case "pair":
                name = choose("su") + choose(["min", "max", "add.sat", "sub.sat"])
                return self.intrinsic(name, element, operand(), operand())
            case "count":
                name = choose(["ctpop", "bitreverse", "ctlz", "cttz", "abs"])
                return self.intrinsic(name, element, operand(), extra=", i1 0" if len(name) < 5 else "")
        return self.intrinsic(choose(["fshl", "fshr"]), element, operand(), operand(), operand())

    def float_arithmetic(self, element, operand):
        # With 16 bits, the host rounds an FMA twice, and the GPU's quotient may be an ulp off.
        choose, is_wide = self.random.choice, bits_of(element) > 16
        match choose(["plain", "plain", "negate", "unary", "extreme", *(["fma", "divide", "root"] if is_wide else [])]):
            case "plain":
                return self.binary(choose(["fadd", "fsub", "fmul"]), element, operand(), operand())
            case "negate":
                return self.emit(f"fneg {self.type(element)} {operand()}")
            case "unary":
                return self.intrinsic(choose(["fabs", "floor", "ceil", "trunc", "rint"]), element, operand())
            case "extreme":  # either zero may win, and adding zero hides which
                extreme = self.intrinsic(choose(["minnum", "maxnum"]), element, operand(), operand())
                return self.binary("fadd", element, extreme, "zeroinitializer")
            case "fma":
                return self.intrinsic("fma", element, operand(), operand(), operand())
            case "divide":
                return self.binary("fdiv", element, operand(), operand())
        return self.intrinsic("sqrt", element, operand())

    def cast(self, element, operand):
        source = self.random.choice(self.elements)
        growth, sign = bits_of(element) - bits_of(source), self.random.choice("su")
        if source in FLOATS and element in INTEGERS:
            name = f"llvm.fpto{sign}i.sat.{self.suffix(element)}.{self.suffix(source)}"
            return self.emit(f"call {self.type(element)} @{name}({self.type(source)} {operand(source)})")
        if source in INTEGERS and element in FLOATS:
            opcode = f"{sign}itofp"
        elif growth == 0 or (source, element) == ("double", "bfloat"):  # the host's library may round that twice
            return operand()
        elif element in FLOATS:
            opcode = "fpext" if growth > 0 else "fptrunc"
        else:
            opcode = "trunc" if growth < 0 else "sext" if sign == "s" else "zext"
        return self.emit(f"{opcode} {self.type(source)} {operand(source)} to {self.type(element)}")

    def select(self, element, operand):
        choose, source = self.random.choice, self.random.choice(self.elements)
        order = choose(["lt", "le", "gt", "ge"])
        if source in FLOATS:
            predicate = "fcmp " + choose(["ord", "uno", *(choose("ou") + how for how in (order, "eq", "ne"))])
        else:
            predicate = "icmp " + choose(["eq", "ne", "s" + order, "u" + order])
        condition, kind = self.binary(predicate, source, operand(source), operand(source)), self.type(element)
        return self.emit(f"select {self.type('i1')} {condition}, {kind} {operand()}, {kind} {operand()}")

    def shuffle(self, element, operand):
        if self.width == 1:
            return operand()
        kind, order = self.type(element), (f"i32 {self.random.randrange(2 * self.width)}" for _ in range(self.width))
        return self.emit(
            f"shufflevector {kind} {operand()}, {kind} {operand()}, {self.type('i32')} <{', '.join(order)}>"
        )


def random_slots(element):
    """Any bits, moderate values and the edges of the type, mixed."""
    dtype = DTYPES[element]
    anything = torch.randint(256, (ROWS, SLOT_BYTES), dtype=torch.uint8).view(dtype)
    if element in FLOATS:
        limits = torch.finfo(dtype)
        anything[anything.isnan()] = torch.nan  # LLVM leaves open what a signalling one does
        edges = [0.0, -0.0, 1, -1, 0.5, 2.5, torch.inf, -torch.inf, torch.nan, limits.max, limits.tiny, limits.tiny / 8]
        moderate = (torch.randn(anything.shape, dtype=torch.float64) * 40).to(dtype)
    else:
        edges = [0, 1, -1, 2, torch.iinfo(dtype).min, torch.iinfo(dtype).max]
        moderate = anything >> torch.randint(bits_of(element), anything.shape, dtype=dtype)
    edge = torch.tensor(edges, dtype=dtype)[torch.randint(len(edges), anything.shape)]
    choice = torch.randint(5, anything.shape)
    return torch.where(choice < 2, anything, torch.where(choice < 4, moderate, edge)).view(torch.uint8)


def compile_both(language, for_host, for_gpu, folder):
    """Gives the host's library, and the code object."""

    def clang(source, output, *options):
        command = ["clang-19", "-x", language, "-", "-Wno-override-module", "-o", folder / output, *options]
        subprocess.run(command, input=source, text=True, check=True)
        return folder / output

    library = clang(for_host, "host.so", "-O0", "-shared", "-fPIC", "--rtlib=compiler-rt", "-lm")
    relocatable = clang(for_gpu, "gpu.o", "-O3", "-c", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib")
    return ctypes.CDLL(library), link(relocatable.read_bytes())


@pytest.mark.parametrize("first", range(FIRST_SEED, FIRST_SEED + SEEDS, 20))
def test_random_functions(first, tmp_path):
    functions = [RandomFunction(seed) for seed in range(first, first + 20)]
    for_host = [function.text("") for function in functions]
    for_gpu = [function.text("internal") for function in functions]
    for_gpu += [KERNEL.format(name=f.name, manner=manner, row=row) for f in functions for manner, row in ROW_OF.items()]
    host, image = compile_both("ir", "\n".join(for_host), "\n".join(for_gpu), tmp_path)

    for function in functions:
        operands, expected = torch.zeros(2, ROWS, SLOTS, SLOT_BYTES, dtype=torch.uint8)
        for slot, element in enumerate(function.inputs):
            operands[:, slot] = random_slots(element)
        for row in range(ROWS):
            host[function.name](ctypes.c_void_p(operands.data_ptr()), ctypes.c_void_p(expected.data_ptr()), row)
        for manner, sizes in LAUNCHES.items():
            results = torch.zeros_like(expected)
            run_code_object(image, f"{function.name}_{manner}", [operands, results], **sizes)
            for slot, element in enumerate(function.outputs):
                got, wanted = (x[:, slot].view(DTYPES[element]) for x in (results, expected))
                agree = (got == wanted) & (got.signbit() == wanted.signbit()) | got.isnan() & wanted.isnan()
                assert agree.all(), f"{function.name}_{manner}, result {slot}: {got[~agree]}, not {wanted[~agree]}"


# Tables, arrays in registers and in scratch, calls, and branches that diverge.
CONTROL_FLOW = """
static const unsigned short kTable[8] = {3, 1, 4, 1, 5, 9, 2, 6};
__attribute__((noinline)) static unsigned steps(unsigned n, const unsigned* weights) {
  unsigned count = 0;
  for (n = n % 999 + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) count += weights[n % 100];
  return count;
}
unsigned scramble(unsigned n) {
  unsigned inScratch[100];
  typedef unsigned Vector __attribute__((ext_vector_type(16)));
  Vector inRegisters = n;
  for (int i = 0; i < 100; ++i) inScratch[i] = n * i + kTable[(n + i) % 8];
  for (unsigned i = 0; i < n % 23; ++i) inRegisters[(n + 5 * i) % 16] += inRegisters[n * i % 16] ^ i;
  return inRegisters[n / 3 % 16] + (n % 5 ? steps(n, inScratch) : inScratch[n % 97]);
}
#ifdef __AMDGPU__
#define KERNEL(name, id) \\
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(unsigned* out) { out[id] = scramble(id); }
KERNEL(lanes, __builtin_amdgcn_workitem_id_x())
KERNEL(waves, __builtin_amdgcn_workgroup_id_x())
#endif
"""


def test_control_flow_and_private_memory(tmp_path):
    host, image = compile_both("c", CONTROL_FLOW, CONTROL_FLOW, tmp_path)
    for manner, sizes in LAUNCHES.items():
        results = torch.empty(ROWS, dtype=torch.int32)
        run_code_object(image, manner, [results], **sizes)
        assert results.tolist() == [host.scramble(row) for row in range(ROWS)]
