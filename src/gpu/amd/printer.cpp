#include "gpu/amd/printer.h"

#include <array>

#include "gpu/amd/arithmetic.h"
#include "gpu/amd/llvm_text.h"
#include "support/check.h"

namespace despina::gpu::amd {

using namespace ir;

namespace {

/// Metadata nodes. Each loop that stays rolled has one more, after these.
constexpr std::string_view kMetadata =
    "!0 = !{}\n"
    "!1 = !{i32 1}\n"
    "!2 = !{!\"branch_weights\", i32 2000, i32 1}\n"
    "!3 = !{!\"llvm.loop.unroll.disable\"}\n";
constexpr int kFirstLoopNode = 4;

std::string_view syncScope(Scope scope) {
  constexpr std::array<std::string_view, 3> kScopes = {" syncscope(\"agent\")", " syncscope(\"workgroup\")", ""};
  return kScopes[static_cast<size_t>(scope)];
}

std::string_view orderingName(Ordering ordering) {
  constexpr std::array<std::string_view, 4> kOrderings = {"acq_rel", "acquire", "release", "monotonic"};
  return kOrderings[static_cast<size_t>(ordering)];
}

std::string_view atomicName(const inst::Atomic& op) {
  constexpr std::array<std::string_view, 7> kOnSigned = {"add", "min", "max", "and", "or", "xor", "xchg"};
  constexpr std::array<std::string_view, 7> kOnUnsigned = {"add", "umin", "umax", "and", "or", "xor", "xchg"};
  if (isFloat(op.type) && op.kind == AtomicKind::Add) return "fadd";
  return (isSigned(op.type) ? kOnSigned : kOnUnsigned)[static_cast<size_t>(op.kind)];
}

/// LLVM makes a volatile access pass all caches that are not coherent.
std::string_view volatility(const AccessHints& hints) {
  const bool passesCaches = hints.cache == CacheMode::Uncached || hints.cache == CacheMode::WriteThrough;
  return hints.isVolatile || passesCaches ? "volatile " : "";
}

std::string_view temporality(const AccessHints& hints) {
  return hints.cache == CacheMode::Streaming || hints.cache == CacheMode::Global ? ", !nontemporal !1" : "";
}

std::string memoryType(int bytes) { return bytes > 4 ? llvmType(DType::I32, bytes / 4) : format("i{}", 8 * bytes); }

/// Whether it needs no branch round it.
bool takesItsGuard(const Operation& operation) {
  if (const auto* load = std::get_if<inst::Load>(&operation)) return load->fill.has_value();
  return std::holds_alternative<inst::Jump>(operation) || std::holds_alternative<inst::Move>(operation);
}

class LlvmPrinter {
 public:
  LlvmPrinter(const std::vector<Instruction>& instructions, size_t registerCount, const std::vector<DType>& parameters)
      : out_(instructions, registerCount), parameters_(parameters) {}

  void print(const Instruction& instruction) {
    results_ = instruction.results;
    inputs_ = instruction.inputs;
    guard_ = instruction.guard;
    runOnlyIf(takesItsGuard(instruction.operation) ? truth(true) : guard_);
    std::visit([&](const auto& op) { print(op); }, instruction.operation);
  }

  PrintedBody finish() {
    runOnlyIf(truth(true));
    out_.statement("ret void");
    std::string declarations = join(out_.declarations, "").append(kMetadata);
    for (const int label : rolledLoops_)
      declarations += format("!{0} = distinct !{{!{0}, !3}}\n", kFirstLoopNode + label);
    return {std::move(out_.blocks), std::move(declarations)};
  }

 private:
  /// There is no predication, so a guard is a branch. Neighbours with the same one share it.
  void runOnlyIf(Operand guard) {
    if (guard == openGuard_ && !out_.isSlot(guard)) return;
    if (!openGuard_.is(1)) fallInto(afterGuard_);
    openGuard_ = guard;
    if (guard.is(1)) return;
    const std::string guarded = out_.newBlock();
    afterGuard_ = out_.newBlock();
    out_.statement(format("br {}, label %{}, label %{}", out_.read(guard).typed(), guarded, afterGuard_));
    out_.start(guarded);
  }

  void fallInto(const std::string& block) {
    out_.statement("br label %" + block);
    out_.start(block);
  }

  void give(const Value& value) { out_.write(results_, value); }
  std::span<const Operand> values() const { return std::span(inputs_).subspan(1); }

  // ---- Registers and computing

  void print(const inst::Move&) {
    const Value source = out_.read(inputs_[0]);
    give(guard_.is(1) ? source : out_.select(out_.read(guard_), source, out_.read(results_[0])));
  }

  void print(const inst::Select&) {
    give(out_.select(out_.read(inputs_[2]), out_.read(inputs_[0]), out_.read(inputs_[1])));
  }
  void print(const inst::Join&) { give(out_.read(inputs_, llvmType(results_[0].kind))); }
  void print(const inst::Split&) { give(out_.read(inputs_[0])); }

  void print(const inst::Resize& op) {
    const Kind to = results_[0].kind;
    give(out_.convert(to < inputs_[0].kind ? "trunc"
                      : op.isSigned        ? "sext"
                                           : "zext",
                      out_.read(inputs_[0]), llvmType(to)));
  }

  void print(const inst::Arithmetic& op) { give(printArithmetic(out_, op, inputs_)); }
  void print(const inst::Compare& op) { give(printComparison(out_, op, inputs_)); }
  void print(const inst::Convert& op) { give(printConversion(out_, op, inputs_)); }

  void print(const inst::Read& op) {
    using enum inst::Read::Source;
    switch (op.source) {
      case Parameter: return give(parameter(op.index));
      case Thread: return give(threadId());
      case Block: return give(out_.call("i32", format("llvm.amdgcn.workgroup.id.{}", "xyz"[op.index]), {}));
      case BlockCount: {
        // The first three hidden arguments, in version 5 of the code object.
        const Value hidden = out_.call("ptr addrspace(4)", "llvm.amdgcn.implicitarg.ptr", {});
        return give(
            out_.define("i32", format("load i32, {}, !invariant.load !0", advance(hidden, i32(4 * op.index)).typed())));
      }
      case SharedBase: return give(i32(0));  // the kernel has no static LDS to come first
      case ClusterRank:
      case ClusterSize:
      case Symbol: lacking();
    }
  }

  Value parameter(int index) {
    const DType type = parameters_[index];
    const std::string name = format("%arg{}", index);
    if (type == DType::Pointer) return out_.convert("ptrtoint", {"ptr addrspace(1)", name}, "i64");
    return out_.convert("zext", {format("i{}", 8 * byteSize(type)), name}, llvmType(results_[0].kind));
  }

  Value threadId() { return out_.call("i32", "llvm.amdgcn.workitem.id.x", {}); }

  void print(const inst::Shuffle& op) {
    const Value word = out_.read(inputs_[0]);
    const Operand lane = inputs_[1];
    if (op.isButterfly) return give(butterfly(word, static_cast<int>(lane.value)));
    give(lane.isImmediate ? out_.intrinsic("amdgcn.readlane", {word, out_.read(lane)})
                          : permuteLanes(word, out_.read(lane)));
  }

  /// DPP costs next to nothing, but has only some patterns, in rows of 16 lanes. A swizzle reaches across 32.
  Value butterfly(const Value& word, int mask) {
    constexpr int kSwapNeighbours = 0xB1;  // quad_perm:[1,0,3,2]
    constexpr int kSwapPairs = 0x4E;       // quad_perm:[2,3,0,1]
    constexpr int kRotateHalfRow = 0x128;  // row_ror:8
    if (const int control = mask == 1 ? kSwapNeighbours : mask == 2 ? kSwapPairs : mask == 8 ? kRotateHalfRow : 0)
      return out_.intrinsic("amdgcn.update.dpp", {i32(0), word, i32(control), i32(0xF), i32(0xF), i1(true)});
    if (mask < 32) return out_.call("i32", "llvm.amdgcn.ds.swizzle", {word, i32(mask << 10 | 0x1F)});
    return permuteLanes(word, out_.binary("xor", threadId(), i32(mask)));
  }

  Value permuteLanes(const Value& word, const Value& lane) {
    return out_.call("i32", "llvm.amdgcn.ds.bpermute",
                     {out_.binary("shl", out_.binary("and", lane, i32(63)), i32(2)), word});
  }

  void print(const inst::Intrinsic& op) {
    std::vector<Value> arguments;
    std::span<const Operand> rest = inputs_;
    for (const auto& [type, count] : std::span(op.signature).subspan(1)) {
      const size_t taken = std::max(count * bitWidth(type) / bitsIn(rest[0].kind), 1);
      arguments.push_back(out_.read(rest.first(taken), llvmType(type, count)));
      rest = rest.subspan(taken);
    }
    give(out_.call(llvmType(op.signature[0].type, op.signature[0].count), op.name, arguments));
  }

  // ---- Memory

  Value advance(const Value& pointer, const Value& bytes) {
    return out_.define(pointer.type, format("getelementptr i8, {}, {}", pointer.typed(), bytes.typed()));
  }

  Value pointer(Space space, int64_t offset) {
    const Value base = out_.read(inputs_[0]);
    const Value start =
        out_.convert("inttoptr", base, space == Space::Shared ? "ptr addrspace(3)" : "ptr addrspace(1)");
    return advance(start, {base.type, std::to_string(offset)});
  }

  std::string address(Space space, int64_t offset) { return pointer(space, offset).typed(); }

  /// A lane that is masked off reads its fill from a constant. After a branch, LLVM would wait for earlier loads.
  Value source(const inst::Load& op) {
    const Value live = pointer(op.space, op.offset);
    if (!op.fill || guard_.is(1)) return live;
    const Value fill{live.type, format("@fill.{:x}", *op.fill)};
    out_.declarations.insert(format("{0} = internal addrspace(1) constant [2 x i64] [i64 {1}, i64 {1}], align 16\n",
                                    fill.name, static_cast<int64_t>(*op.fill)));
    return out_.select(out_.read(guard_), live, fill);
  }

  void print(const inst::Load& op) {
    const std::string type = memoryType(op.bytes);
    const bool isInvariant = op.hints.isReadOnly && volatility(op.hints).empty();
    const Value loaded =
        out_.define(type, format("load {}{}, {}, align {}{}{}", volatility(op.hints), type, source(op).typed(),
                                 op.bytes, temporality(op.hints), isInvariant ? ", !invariant.load !0" : ""));
    give(op.bytes < 4 ? out_.convert("zext", loaded, llvmType(results_[0].kind)) : loaded);
  }

  void print(const inst::Store& op) {
    const std::string type = memoryType(op.bytes);
    const Value stored = op.bytes < 4 ? out_.convert("trunc", out_.read(values()[0]), type) : out_.read(values(), type);
    out_.statement(format("store {}{}, {}, align {}{}", volatility(op.hints), stored.typed(),
                          address(op.space, op.offset), op.bytes, temporality(op.hints)));
  }

  void print(const inst::Atomic& op) {
    const Value value = out_.read(values(), llvmType(op.type, op.count));
    const Value old =
        out_.define(value.type, format("atomicrmw {} {}, {}{} {}", atomicName(op), address(op.space, op.offset),
                                       value.typed(), syncScope(op.scope), orderingName(op.ordering)));
    if (!results_.empty()) give(old);
  }

  void print(const inst::CompareSwap& op) {
    const bool acquires = op.ordering == Ordering::Acquire || op.ordering == Ordering::AcquireRelease;
    const Value expected = out_.read(values()[0]);
    const Value outcome = out_.define(format("{{{}, i1}}", expected.type),
                                      format("cmpxchg {}, {}, {}{} {} {}", address(Space::Global, op.offset),
                                             expected.typed(), out_.read(values()[1]).typed(), syncScope(op.scope),
                                             orderingName(op.ordering), acquires ? "acquire" : "monotonic"));
    give(out_.define(expected.type, format("extractvalue {}, 0", outcome.typed())));
  }

  void print(const inst::Fence& op) { out_.statement(format("fence{} acq_rel", syncScope(op.scope))); }

  // ---- Control

  /// The hardware's barrier waits for no access; the fences do.
  void synchronize(std::string_view scope, const std::string& barrier) {
    out_.statement(format("fence syncscope(\"{}\") release", scope));
    out_.call("void", barrier, {});
    out_.statement(format("fence syncscope(\"{}\") acquire", scope));
  }

  void print(const inst::Barrier&) { synchronize("workgroup", "llvm.amdgcn.s.barrier"); }
  void print(const inst::WarpBarrier&) { synchronize("wavefront", "llvm.amdgcn.wave.barrier"); }

  void print(const inst::Label& op) {
    fallInto(format("L{}", op.number));
    lastLabel_ = op.number;
  }

  void print(const inst::KeepRolled&) { rolledLoops_.insert(lastLabel_); }

  void print(const inst::Jump& op) {
    const std::string next = out_.newBlock();
    const std::string loop =
        rolledLoops_.contains(op.label) ? format(", !llvm.loop !{}", kFirstLoopNode + op.label) : "";
    out_.statement(format("br {}, label %L{}, label %{}{}{}", out_.read(guard_).typed(), op.label, next,
                          op.isLikely ? ", !prof !2" : "", loop));
    out_.start(next);
  }

  void print(const inst::Trap&) { out_.call("void", "llvm.trap", {}); }

  // ---- What `TargetInfo` says that the chip lacks

  [[noreturn]] static void lacking() { internalError("gfx942 has no such instruction"); }
  static void print(const inst::MoveMatrices&) { lacking(); }
  static void print(const inst::Prefetch&) { lacking(); }
  static void print(const inst::CachePolicy&) { lacking(); }
  static void print(const inst::Native&) { lacking(); }

  LlvmText out_;
  const std::vector<DType>& parameters_;
  /// Of the instruction that is being printed.
  Operands results_;
  Operands inputs_;
  Operand guard_;
  /// The guard whose branch we are in, and the block after it.
  Operand openGuard_ = truth(true);
  std::string afterGuard_;
  int lastLabel_ = 0;
  std::set<int> rolledLoops_;
};

}  // namespace

PrintedBody printLlvm(const std::vector<Instruction>& instructions, size_t registerCount,
                      const std::vector<DType>& parameters) {
  LlvmPrinter printer(instructions, registerCount, parameters);
  for (const Instruction& instruction : instructions) printer.print(instruction);
  return printer.finish();
}

}  // namespace despina::gpu::amd
