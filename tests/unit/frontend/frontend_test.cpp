#include "frontend/frontend.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "frontend/file_host.h"
#include "frontend/integer.h"
#include "frontend/prelude.h"
#include "ir/verifier.h"

namespace despina::frontend {
namespace {

constexpr std::string_view kImports = "import triton, triton.language as tl\n";

/// The operations of the kernel `k` that are among `wanted`, in order.
std::string operationsOf(const KernelFile& file, std::string_view signature, std::string_view wanted) {
  const ir::Function fn = translate(file.kernel("k"), parseArguments(signature), {}).function;
  ir::verify(fn);
  std::vector<std::string> found;
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::Op& op = fn.op(id);
    const std::string_view spelling = ir::info(op.kind).spelling;
    if (wanted.find(spelling) == std::string_view::npos) return;
    const auto stored = op.kind == ir::OpKind::Store ? fn.constantInteger(op.operands[2]) : std::nullopt;
    found.push_back(format("{}:{}", spelling, stored.value_or(std::ssize(op.results))));
  });
  return join(found, " ");
}

KernelFile fileOf(std::string_view text) { return KernelFile({"k.py", std::string(kImports) + std::string(text)}); }

template <typename Work>
std::string errorOf(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return format("[{}] {}", error.diagnostic().name, error.diagnostic().message);
  }
  return "no error";
}

TEST(Frontend, AnEarlyReturnIsOnePlainBranch) {
  const KernelFile file = fileOf(R"(
@triton.jit
def k(X, n, CHECK: tl.constexpr):
    if CHECK:
        if n < 0:
            return
    total = tl.load(X)
    tl.store(X, total + 1)
)");
  EXPECT_EQ(operationsOf(file, "*i32, i32, True", "if while load"), "if:0 load:1");
}

TEST(Frontend, ALoopCarriesOnlyWhatChanges) {
  const KernelFile file = fileOf(R"(
@triton.jit
def k(X, n, STOP: tl.constexpr):
    block = tl.make_block_ptr(X, (n, n), (n, 1), (0, 0), (8, 8), (1, 0))
    for i in range(n):
        if STOP:
            n += 1
            break
        tl.store(block, 1.0)
        block = tl.advance(block, (0, 8))
)");
  EXPECT_EQ(operationsOf(file, "*fp32, i32, False", "if while for"), "for:1");
}

TEST(Frontend, ADeadBranchMayHoldAnythingThatParses) {
  const KernelFile file = fileOf(R"(
@triton.jit
def k(X, MODE: tl.constexpr):
    if MODE == "fast":
        tl.store(X, 1)
    else:
        with open(undefined) as f:
            raise tl.laod(f)
)");
  EXPECT_EQ(operationsOf(file, "*i32, 'fast'", "store"), "store:1");
}

TEST(FileHost, ReadsImportsConstantsAndClasses) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / format("despina-{}", getpid());
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "sizes.py") << "import math, main\nLOW, HIGH = 2, int(math.log2(8))\nHIGH *= 100\n";
  std::ofstream(folder / "main.py") << R"(
import torch
from typing import NamedTuple
from triton import jit, next_power_of_2
from triton.language import store as write
from sizes import *
import sizes
class Pair(NamedTuple):
    first: int
    second: int = sizes.LOW
@jit
def k(X):
    write(X, HIGH + Pair(0).second + next_power_of_2(9))
if __name__ == "__main__":
    HIGH = torch.ones(1)
)";
  EXPECT_EQ(operationsOf(KernelFile::open((folder / "main.py").string()), "*i32", "store"), "store:318");
  std::filesystem::remove_all(folder);
}

/// What `tl.store(X, S)` stores after a preamble, or the error.
std::string constantAfter(std::string_view preamble) {
  std::string stored;
  const std::string error = errorOf([&] {
    stored =
        operationsOf(fileOf(format("{}\n@triton.jit\ndef k(X):\n    tl.store(X, S)\n", preamble)), "*i32", "store");
  });
  return stored.empty() ? error : stored;
}

TEST(FileHost, IsNotPutOffByCodeThatLeavesAConstantAlone) {
  for (const std::string_view preamble : {
           "import torch\nT = (22, 1)\nx = torch.ones(T)\nS = T[0]",
           "import torch\nD = {'s': 22}\nx = torch.ones(D['s'])\nprint(D)\nS = D['s']",
           "import torch\nclass C:\n    s = 22\n    t = torch.half\nx = torch.ones(C.s)\nS = C.s",
           "S = 22\ndef never():\n    global S\n    S = 11",
           "S = 22\nimport torch\nclass Op(torch.autograd.Function):\n    def forward(x):\n        S = k[(1,)](x)",
           "try:\n    import torch, triton\n    S = 22\nexcept ImportError:\n    triton = tl = None",
           "BITS = 8\nif BITS == 4:\n    S = 11\nelif BITS == 8:\n    S = 22",
           "from triton.language.standard import _log2\nS = _log2(1 << 22)",
           "def slow(n):\n    while True:\n        pass\nslow(1)\nS = 22",
       }) {
    EXPECT_EQ(constantAfter(preamble), "store:22") << preamble;
  }
}

TEST(FileHost, NamesTheLineThatItCannotFollow) {
  for (const std::string_view preamble : {
           "D = {'s': 11}\nE = D\nE['s'] = 22\nS = 11\nfor _ in D: S = 22",
           "S = 11\ndef setup():\n    global S; S = 22\n\nsetup()",
           "import os\nS = 11\n\n\nif os.environ.get('S'):\n    S = 22",
           "S = 11\n\n\n\nfrom outside import *",
       }) {
    EXPECT_EQ(constantAfter(preamble), "[unknown-value] the value of `S` depends on running line 6 of k.py")
        << preamble;
  }
}

TEST(FileHost, ReadsAnnotationsAndDefaultsAsALaunchDoes) {
  const KernelFile file = fileOf(R"(
import torch
index_t, Known = tl.int64, tl.constexpr
@triton.jit
def k(X: torch.Tensor, Y: tl.const, n: index_t = 1, d: "double" = 0.1, s=256.0, N: Known = 2):
    tl.static_assert(n.dtype == tl.int64 and d.dtype == tl.float64 and (tl.load(X) * s).dtype == tl.float32)
    tl.store(X, (tl.load(X) * N).to(tl.int16, bitcast=True))
)");
  EXPECT_TRUE(parametersOf(file.kernel("k"))[1].readOnly);
  EXPECT_EQ(operationsOf(file, "*fp16, *kfp16", "load"), "load:1 load:1");
}

TEST(FileHost, ExplainsWhatItCannotDo) {
  EXPECT_EQ(errorOf([] { KernelFile::open("/no/such.py"); }),
            "[unreadable-file] cannot read /no/such.py: No such file or directory");
  EXPECT_EQ(errorOf([] { fileOf("").kernel("k"); }), "[unknown-kernel] k.py has no kernel `k`");
  EXPECT_EQ(errorOf([] { parseArguments("*fp33"); }),
            "[invalid-signature] `*fp33` is not a pointer type such as `*fp32`");
}

TEST(Signature, HoldsTypesAndConstants) {
  const auto arguments = parseArguments("*kfp16, (i32, 4), 'a,b', tl.float16, 1 << 70, tensordesc<bf16[64, 32]>");
  EXPECT_EQ(toString(Constant{Sequence{arguments}}),
            "(*kfp16, (i32, 4), 'a,b', fp16, 1180591620717411303424, tensordesc<bf16[64, 32]>)");
}

TEST(Prelude, EveryDeclarationIsDocumentedAndImplemented) {
  for (const Declaration& declaration : declarations()) {
    const prelude::Entry& entry = *prelude::find(declaration.space, declaration.name);
    if (!declaration.isFunction) continue;
    const syntax::Suite& body = entry.statement().body;
    EXPECT_EQ(entry.intrinsic() != nullptr, body.size() == 1 && !declaration.documentation.empty())
        << entry.qualifiedName;
    EXPECT_TRUE(declaration.space != "language" || !declaration.documentation.empty()) << entry.qualifiedName;
  }
}

TEST(Integer, DividesAndShiftsAsPythonDoes) {
  std::mt19937_64 random(1);
  const auto draw = [&] {
    return Integer(static_cast<int64_t>(random())) * static_cast<int64_t>(random()) >> static_cast<int>(random() % 120);
  };
  for (int i = 0; i < 500; ++i) {
    const Integer a = draw();
    const Integer b = draw() | 1;
    const auto [quotient, remainder] = a.divide(b);
    EXPECT_EQ(quotient * b + remainder, a);
    EXPECT_TRUE(b.isNegative() ? b < remainder && remainder <= 0 : remainder >= 0 && remainder < b);
    EXPECT_EQ(a >> i % 100, a.divide(Integer(1) << i % 100).first);
    EXPECT_EQ(Integer::parse(a.toString()), a);
  }
}

}  // namespace
}  // namespace despina::frontend
