#include "cpu/lower/program.h"

#include <cstddef>

#include "cpu/lower/carried.h"
#include "cpu/lower/operations.h"
#include "cpu/lower/sweep.h"
#include "cpu/run/frame.h"
#include "ir/cases.h"
#include "support/check.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// Loop steps between asking the host whether to stop.
constexpr int64_t kPollPeriod = 1024;

class ProgramWriter {
 public:
  ProgramWriter(const Function& fn, Module& module)
      : fn_(fn), context_(fn, module), code_(context_.code), steps_(code_.variable(0)) {}

  Manifest write() {
    lowerBlock(Function::body());
    code_.finish(kEntryName, true);
    context_.manifest.arenaBytes = context_.arena.size();
    return std::move(context_.manifest);
  }

 private:
  /// Ends at the `yield`, which is the caller's to lower.
  void lowerBlock(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      context_.position = context_.order.position(id);
      lowerOp(id);
      if (context_.target.ordersMemoryWeakly) keepOrderAfter(fn_.op(id));
    }
  }

  /// Kernels pass flags with volatile loads, and with a barrier before the store or the relaxed atomic. GPUs and x86
  /// keep the data in order with such a flag.
  void keepOrderAfter(const Op& op) {
    if (op.kind == OpKind::Load && op.isVolatile()) code_.emit("fence acquire");
    if (op.kind == OpKind::Barrier) code_.emit("fence acq_rel");
  }

  void lowerOp(OpId id) {
    const Op& op = fn_.op(id);
    if (op.synchronizes() && whileDepth_ > 0) context_.manifest.mayWait = true;
    if (op.isVolatile()) code_.emit(R"(fence syncscope("singlethread") seq_cst)");
    switch (op.kind) {
      case OpKind::Store: return lowerStore(context_, id);
      case OpKind::Atomic:
      case OpKind::CompareSwap: return lowerAtomic(context_, op);
      case OpKind::Reduce: return lowerReduce(context_, op);
      case OpKind::Scan: return lowerScan(context_, op);
      case OpKind::Histogram: return lowerHistogram(context_, op);
      case OpKind::Dot: return lowerDot(context_, id);
      case OpKind::If: return lowerIf(id);
      case OpKind::For: return lowerFor(id);
      case OpKind::While: return lowerWhile(id);
      case OpKind::Print: return lowerPrint(op);
      case OpKind::Assert: return lowerAssert(op);
      case OpKind::InlineAsm:
        throw Error(fn_.diagnose(op.location, "unsupported", "this inline PTX can only run on an NVIDIA GPU"));
      case DESPINA_FAMILIES(Source, Shape):
      case OpKind::Load:
        for (const ValueId result : op.results) {
          if (context_.fusion.isKept(result)) keep(result);
        }
        return;
      case OpKind::Yield:
      case OpKind::Assume:
      case OpKind::Barrier: return;
      case DESPINA_FAMILY(Schedule): internalError("the CPU does not run the tile IR");
    }
  }

  void keep(ValueId value) {
    if (fn_.type(value).isScalar()) return context_.bind(value, Step(context_).compute(value, {}));
    const Buffer home = context_.homeOf(value);
    fill(context_, home, value, context_.extents(value));
    context_.bind(value, home);
  }

  void lowerIf(OpId id) {
    const Op& op = fn_.op(id);
    Carried results(context_, id);
    const auto branch = [&](BlockId region) {
      lowerBlock(region);
      results.assign(fn_.yielded(region));
    };
    code_.when(context_.scalar(op.operands[0]), [&] { branch(op.regions[0]); }, [&] { branch(op.regions[1]); });
    results.bind(op.results);
  }

  void lowerStep(Carried& carried, BlockId body) {
    carried.beginStep(body);
    lowerBlock(body);
    carried.endStep(body);
    poll();
  }

  void lowerFor(OpId id) {
    const Op& op = fn_.op(id);
    Carried carried(context_, id);
    const Reg count = context_.scalar(op.operands[0]);
    carried.assign(std::span(op.operands).subspan(1), code_.atMost(count, 0));
    code_.loop(0, code_.resize(count, Kind::I64, true), 1, [&](const Reg& k) {
      context_.bind(fn_.block(op.regions[0]).arguments[0], code_.resize(k, count.kind, true));
      lowerStep(carried, op.regions[0]);
    });
    carried.bind(op.results);
  }

  void lowerWhile(OpId id) {
    const Op& op = fn_.op(id);
    Carried carried(context_, id);
    carried.assign(op.operands);
    const auto test = [&] {
      carried.bind(fn_.block(op.regions[0]).arguments);
      lowerBlock(op.regions[0]);
      return context_.scalar(fn_.yielded(op.regions[0])[0]);
    };
    ++whileDepth_;
    code_.repeatWhile(test, [&] { lowerStep(carried, op.regions[1]); });
    --whileDepth_;
    carried.bind(op.results);
  }

  std::string hostFunction(size_t offset) { return context_.frameMember(Kind::Pointer, offset).name; }

  void poll() {
    const Reg steps = code_.add(code_.get(steps_), 1);
    code_.set(steps_, steps);
    code_.when(code_.equal(code_.binary("and", steps, kPollPeriod - 1), 0), [&] {
      const Reg answer = code_.call(hostFunction(offsetof(Frame, poll)), Kind::I64, 1, {context_.frame});
      code_.when(code_.compare("icmp ne", answer, 0), [&] { code_.leave(); });
    });
  }

  void lowerPrint(const Op& op) {
    std::vector<Manifest::Print>& prints = context_.manifest.prints;
    const auto print = [&](const Reg& elements, Type type, int operand) {
      code_.call(hostFunction(offsetof(Frame, print)), {context_.frame, static_cast<int64_t>(prints.size()), elements});
      prints.push_back({op.print().text, std::move(type), op.print().hex, operand});
    };
    if (op.operands.empty()) print(Reg::zero(Kind::Pointer), {}, -1);
    for (int i = 0; i < op.operands.size(); ++i) {
      const ValueId operand = op.operands[i];
      const Buffer copy = context_.allocate(fn_.type(operand));
      fill(context_, copy, operand, context_.extents(operand));
      print(copy.base, fn_.type(operand), op.operands.size() > 1 ? i : -1);
    }
  }

  void lowerAssert(const Op& op) {
    const ValueId holds = op.operands[0];
    const Shape& shape = fn_.shape(holds);
    const auto site = static_cast<int64_t>(context_.manifest.assertions.size());
    context_.manifest.assertions.push_back(fn_.diagnose(op.location, "", op.message()));
    sweep(context_, Nest(context_, shape, context_.extents(holds), chooseAxis(shape, kNoAxis), op.operands),
          [&](Step& step) {
            code_.when(code_.any(code_.both(code_.negation(step.element(holds)), step.live)), [&] {
              code_.call(hostFunction(offsetof(Frame, fail)), {context_.frame, site});
              code_.leave();
            });
          });
  }

  const Function& fn_;
  Context context_;
  Code& code_;
  Variable steps_;
  int whileDepth_ = 0;
};

}  // namespace

Manifest lowerProgram(const Function& fn, Module& module) { return ProgramWriter(fn, module).write(); }

}  // namespace despina::cpu
