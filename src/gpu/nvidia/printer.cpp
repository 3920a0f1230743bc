#include "gpu/nvidia/printer.h"

#include <array>

#include "gpu/nvidia/ptx.h"
#include "support/check.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

/// All kinds share one numbering, so a register is known by its number alone.
constexpr std::array<std::string_view, 4> kPrefixes = {"%p", "%h", "%r", "%d"};

template <typename Enum>
std::string_view pick(Enum choice, std::initializer_list<std::string_view> spellings) {
  return std::data(spellings)[static_cast<size_t>(choice)];
}

std::string_view spell(Scope scope) { return pick(scope, {"gpu", "cta", "sys"}); }
std::string_view spell(Ordering ordering) { return pick(ordering, {"acq_rel", "acquire", "release", "relaxed"}); }

std::string spell(Operand operand) {
  const std::string number = std::to_string(operand.value);
  return operand.isImmediate ? number : std::string(kPrefixes[static_cast<size_t>(operand.kind)]) + number;
}

std::string listed(std::span<const Operand> operands) {
  return join(operands, ", ", [](Operand operand) { return spell(operand); });
}

std::string braced(std::span<const Operand> operands) { return "{" + listed(operands) + "}"; }
std::string bracedIfSeveral(std::span<const Operand> words) {
  return words.size() == 1 ? spell(words[0]) : braced(words);
}

std::string floatOpcode(const inst::Arithmetic& op) {
  const auto with = [&](std::string_view stem) {
    return format("{}.{}{}", stem, suffixOf(op.type), op.isPair ? "x2" : "");
  };
  // The assembler fuses a multiplication and an addition unless they name their rounding.
  const auto rounded = [&](std::string_view stem) {
    return op.mayContract ? with(stem) : with(format("{}.{}", stem, modeOf(op.rounding)));
  };
  switch (op.alu) {
    case Alu::Add: return rounded("add");
    case Alu::Sub: return rounded("sub");
    case Alu::Mul: return rounded("mul");
    case Alu::Fma: return rounded("fma");
    case Alu::Div: return op.isApproximate ? with("div.full") : rounded("div");
    case Alu::Sqrt: return op.isApproximate ? with("sqrt.approx.ftz") : rounded("sqrt");
    case Alu::Min: return with(op.keepsNan ? "min.NaN" : "min");
    case Alu::Max: return with(op.keepsNan ? "max.NaN" : "max");
    case Alu::Neg: return with("neg");
    case Alu::Abs: return with("abs");
    case Alu::Round: return with(format("cvt.{}i.{}", modeOf(op.rounding), suffixOf(op.type)));
    case Alu::CopySign: return with("copysign");
    case Alu::Exp2: return with("ex2.approx.ftz");
    case Alu::Log2: return with("lg2.approx");
    case Alu::Rsqrt: return with("rsqrt.approx.ftz");
    case Alu::Rcp: return with("rcp.approx.ftz");
    case Alu::Sin: return with("sin.approx");
    case Alu::Cos: return with("cos.approx");
    case Alu::Tanh: return with("tanh.approx");
    case DESPINA_INTEGER_ALUS: break;
  }
  internalError("not an operation on floats");
}

std::string integerOpcode(const inst::Arithmetic& op) {
  const auto onNumbers = [&](std::string_view stem) { return format("{}.{}", stem, suffixOf(op.type)); };
  const auto onBits = [&](std::string_view stem) { return format("{}.{}", stem, nameOf(kindOf(op.type))); };
  switch (op.alu) {
    case Alu::Add: return onNumbers("add");
    case Alu::Sub: return onNumbers("sub");
    case Alu::Mul: return onNumbers("mul.lo");
    case Alu::MulHigh: return onNumbers("mul.hi");
    case Alu::MulWide: return onNumbers("mul.wide");
    case Alu::MadWide: return onNumbers("mad.wide");
    case Alu::Div: return onNumbers("div");
    case Alu::Min: return onNumbers("min");
    case Alu::Max: return onNumbers("max");
    case Alu::Abs: return onNumbers("abs");
    case Alu::Shr: return onNumbers("shr");
    case Alu::ExtractBits: return onNumbers("bfe");
    case Alu::And: return onBits("and");
    case Alu::Or: return onBits("or");
    case Alu::Xor: return onBits("xor");
    case Alu::Not: return onBits("not");
    case Alu::Shl: return onBits("shl");
    case Alu::FunnelLeft: return onBits("shf.l.wrap");
    case Alu::FunnelRight: return onBits("shf.r.wrap");
    case Alu::InsertBits: return onBits("bfi");
    case Alu::PermuteBytes: return onBits("prmt");
    case Alu::PopCount: return onBits("popc");
    case Alu::LeadingZeros: return onBits("clz");
    case Alu::Neg:
    case DESPINA_FLOAT_ALUS: break;
  }
  internalError("not an operation on integers");
}

std::string accessQualifiers(Space space, const AccessHints& hints) {
  if (space == Space::Shared) return ".shared";
  if (hints.isVolatile) return ".volatile.global";
  // PTX takes a cache mode or an eviction priority, but not both.
  const std::string_view cache = pick(hints.cache, {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"});
  if (!cache.empty()) return format(".global{}", cache);
  return format(".global{}{}", hints.isReadOnly ? ".nc" : "",
                pick(hints.eviction, {"", ".L1::evict_first", ".L1::evict_last"}));
}

std::string widthSuffix(int bytes, size_t registers) {
  return registers > 1 ? format(".v{}.b32", registers) : format(".b{}", bytes * 8);
}

std::string atomicOperation(const inst::Atomic& op, size_t words) {
  const std::string_view name = pick(op.kind, {"add", "min", "max", "and", "or", "xor", "exch"});
  if (op.kind == AtomicKind::Min || op.kind == AtomicKind::Max) return format("{}.{}", name, suffixOf(op.type));
  if (op.kind != AtomicKind::Add) return format("{}.b{}", name, bitWidth(op.type));
  if (!isFloat(op.type)) return format("add.u{}", bitWidth(op.type));
  const bool isHalf = kindOf(op.type) == Kind::B16;
  return format("add{}{}.{}{}", isHalf ? ".noftz" : "", words > 1 ? format(".v{}", words) : "", suffixOf(op.type),
                isHalf && op.count > 1 ? "x2" : "");
}

/// Gives an instruction's text, without its guard.
class Speller {
 public:
  Speller(const Function& fn, const Instruction& instruction)
      : fn_(fn), results_(instruction.results), inputs_(instruction.inputs) {}

  std::string operator()(const inst::Move&) const {
    if (resultKind() == Kind::Pred && inputs_[0].isImmediate) return plain("setp.ne.b32") + ", 0";
    return plain(format("mov.{}", nameOf(resultKind())));
  }

  std::string operator()(const inst::Select&) const { return plain(format("selp.{}", nameOf(resultKind()))); }

  std::string operator()(const inst::Join&) const {
    return format("mov.{} {}, {}", nameOf(resultKind()), listed(results_), braced(inputs_));
  }

  std::string operator()(const inst::Split&) const {
    return format("mov.{} {}, {}", nameOf(inputs_[0].kind), braced(results_), listed(inputs_));
  }

  std::string operator()(const inst::Resize& op) const {
    return plain(format("cvt.{0}{1}.{0}{2}", op.isSigned ? 's' : 'u', bitsIn(resultKind()), bitsIn(inputs_[0].kind)));
  }

  std::string operator()(const inst::Arithmetic& op) const {
    return plain(isFloat(op.type) ? floatOpcode(op) : integerOpcode(op));
  }

  std::string operator()(const inst::Compare& op) const {
    return plain(format("setp.{}.{}",
                        pick(op.relation, {"eq", "eq", "ne", "lt", "le", "gt", "ge", "num", "neu", "nan"}),
                        op.relation == Relation::Identical ? nameOf(inputs_[0].kind) : suffixOf(op.type)));
  }

  std::string operator()(const inst::Convert& op) const {
    const bool isExact = isFloat(op.from) && bitWidth(op.to) > bitWidth(op.from);
    const std::string mode = isInteger(op.to) ? ".rzi" : isExact ? "" : format(".{}", modeOf(op.rounding));
    return plain(format("cvt{}.{}.{}", mode, suffixOf(op.to), suffixOf(op.from)));
  }

  std::string operator()(const inst::Read& op) const {
    using enum inst::Read::Source;
    const std::string result = listed(results_);
    switch (op.source) {
      case Parameter: {
        const DType type = fn_.dtype(fn_.block(Function::body()).arguments[op.index]);
        return format("ld.param.b{} {}, [arg${}]", byteSize(type) * 8, result, op.index);
      }
      case Thread: return format("mov.u32 {}, %tid.x", result);
      case Block: return format("mov.u32 {}, %ctaid.{}", result, "xyz"[op.index]);
      case BlockCount: return format("mov.u32 {}, %nctaid.{}", result, "xyz"[op.index]);
      case ClusterRank: return format("mov.u32 {}, %cluster_ctarank", result);
      case ClusterSize: return format("mov.u32 {}, %cluster_nctarank", result);
      case SharedBase: return format("mov.b32 {}, {}", result, kSharedSymbol);
      case Symbol: break;
    }
    return format("mov.b64 {}, {}", result, op.symbol);
  }

  std::string operator()(const inst::Shuffle& op) const {
    return plain(op.isButterfly ? "shfl.sync.bfly.b32" : "shfl.sync.idx.b32") + ", 31, -1";
  }

  std::string operator()(const inst::Load& op) const {
    const bool hasPolicy = !values().empty();
    return format("ld{}{}{} {}, {}{}{}", accessQualifiers(op.space, op.hints), hasPolicy ? ".L2::cache_hint" : "",
                  widthSuffix(op.bytes, results_.size()), bracedIfSeveral(results_), address(op.offset),
                  hasPolicy ? ", " : "", listed(values()));
  }

  std::string operator()(const inst::Store& op) const {
    return format("st{}{} {}, {}", accessQualifiers(op.space, op.hints), widthSuffix(op.bytes, values().size()),
                  address(op.offset), bracedIfSeveral(values()));
  }

  std::string operator()(const inst::MoveMatrices& op) const {
    const std::span<const Operand> words = op.isStore ? values() : results_;
    const std::string suffix =
        format(".sync.aligned.m8n8.x{}{}.shared.b16", words.size(), op.transposes ? ".trans" : "");
    return op.isStore ? format("stmatrix{} {}, {}", suffix, address(op.offset), braced(words))
                      : format("ldmatrix{} {}, {}", suffix, braced(words), address(op.offset));
  }

  std::string operator()(const inst::Prefetch& op) const { return "prefetch.global.L2 " + address(op.offset); }

  std::string operator()(const inst::CachePolicy& op) const {
    return plain(format("createpolicy.fractional.L2::evict_{}.b64", op.eviction == Eviction::First ? "first" : "last"));
  }

  /// These two have their qualifiers in the orders that Triton writes, for those who search the text.
  std::string operator()(const inst::Atomic& op) const {
    const std::string modifiers = format("{}.{}.{}.{}", op.space == Space::Shared ? "shared" : "global",
                                         spell(op.scope), spell(op.ordering), atomicOperation(op, values().size()));
    const std::string operands = format("{}, {}", address(op.offset), bracedIfSeveral(values()));
    return results_.empty() ? format("red.{} {}", modifiers, operands)
                            : format("atom.{} {}, {}", modifiers, bracedIfSeveral(results_), operands);
  }

  std::string operator()(const inst::CompareSwap& op) const {
    return format("atom.global.{}.{}.cas.{} {}, {}, {}", spell(op.ordering), spell(op.scope), nameOf(resultKind()),
                  listed(results_), address(op.offset), listed(values()));
  }

  std::string operator()(const inst::Fence& op) const { return format("fence.acq_rel.{}", spell(op.scope)); }
  std::string operator()(const inst::Barrier& op) const { return format("bar.sync {}, {}", op.number, op.threads); }
  std::string operator()(const inst::WarpBarrier&) const { return "bar.warp.sync -1"; }
  std::string operator()(const inst::Label& op) const { return format("$L{}:", op.number); }
  std::string operator()(const inst::Jump& op) const {
    return format("bra{} $L{}", op.isUniform ? ".uni" : "", op.label);
  }
  std::string operator()(const inst::KeepRolled&) const { return ".pragma \"nounroll\""; }
  /// It assembles to the same instruction as `trap`, which would hold the thread to the registers it started with.
  std::string operator()(const inst::Trap&) const { return "brkpt"; }
  std::string operator()(const inst::Intrinsic& op) const { return plain(op.name); }

  std::string operator()(const inst::Native& op) const {
    std::string text;
    size_t done = 0;
    for (size_t i = 0; i < op.holes.size(); done = op.holes[i++])
      text.append(op.text, done, op.holes[i] - done).append(spell(inputs_[i]));
    return text.append(op.text, done);
  }

 private:
  Kind resultKind() const { return results_[0].kind; }
  /// The inputs after the address.
  std::span<const Operand> values() const { return inputs_.subspan(1); }
  std::string address(int64_t offset) const { return format("[{}+{}]", spell(inputs_[0]), offset); }

  std::string plain(std::string opcode) const {
    opcode.append(" ").append(spell(results_[0]));
    for (const Operand input : inputs_) opcode.append(", ").append(spell(input));
    return opcode;
  }

  const Function& fn_;
  std::span<const Operand> results_;
  std::span<const Operand> inputs_;
};

}  // namespace

std::string declareRegisters(size_t count) {
  std::string text;
  for (const Kind kind : {Kind::Pred, Kind::B16, Kind::B32, Kind::B64})
    text += format("  .reg .{} {}<{}>;\n", nameOf(kind), kPrefixes[static_cast<size_t>(kind)], count + 1);
  return text;
}

void printPtx(std::string& out, const Function& fn, const Instruction& instruction) {
  const auto* native = std::get_if<inst::Native>(&instruction.operation);
  const bool isBare = std::holds_alternative<inst::Label>(instruction.operation) || (native && native->isVerbatim);
  if (!isBare) out += "  ";
  if (!instruction.guard.is(1)) out += format("@{} ", spell(instruction.guard));
  out += std::visit(Speller(fn, instruction), instruction.operation);
  out += isBare ? "\n" : ";\n";
}

}  // namespace despina::gpu::nvidia
