#include "gpu/nvidia/inline_asm.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "despina/error.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

class InlineAsm {
 public:
  InlineAsm(Code& code, const Function& fn, const Op& op)
      : code_(code), fn_(fn), op_(op), pack_(std::max(op.assembly().pack, 1)) {
    for (const char letter : op.assembly().constraints.substr(0, op.assembly().constraints.find('~'))) {
      const size_t which = std::string_view("bchrfld").find(letter);
      constexpr std::array kKinds = {Kind::Pred, Kind::B16, Kind::B16, Kind::B32, Kind::B32, Kind::B64, Kind::B64};
      if (which != std::string_view::npos) kinds_.push_back(kKinds[which]);
    }
  }

  /// Runs on one pack of each operand, and gives one of each result.
  std::vector<Operands> apply(const std::vector<Operands>& inputs) {
    registers_.clear();
    std::vector<Operands> outputs;
    for (const ValueId result : op_.results) {
      Operands& own = outputs.emplace_back();
      while (own.size() < registerCount(fn_.dtype(result)))
        own.push_back(registers_.emplace_back(code_.fresh(nextKind())));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const DType dtype = fn_.dtype(op_.operands[i]);
      for (const Operand input : isPacked(dtype) ? pack(code_, dtype, inputs[i]) : inputs[i]) {
        registers_.push_back(resized(code_.inRegister(input), nextKind()));
      }
    }
    code_.append(Ptx("  {  // inline PTX\n{}\n  }", substituted()).lines());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = fn_.dtype(op_.results[i]);
      for (Operand& output : outputs[i]) output = resized(output, isPacked(dtype) ? Kind::B32 : kindOf(dtype));
      if (isPacked(dtype)) outputs[i] = unpack(code_, dtype, outputs[i], pack_);
    }
    return outputs;
  }

 private:
  static bool isPacked(DType dtype) { return dtype != DType::I1 && byteSize(dtype) < 4; }
  size_t registerCount(DType dtype) const { return isPacked(dtype) ? (pack_ * byteSize(dtype) + 3) / 4 : pack_; }

  [[noreturn]] void refuse(const std::string& message) const {
    throw Error(fn_.diagnose(op_.location, "bad-inline-asm", message));
  }

  Kind nextKind() const {
    if (registers_.size() >= kinds_.size())
      refuse("the constraints name fewer registers than the results and arguments fill");
    return kinds_[registers_.size()];
  }

  Operand resized(Operand value, Kind kind) {
    if (value.kind == kind) return value;
    if (value.kind == Kind::Pred) return code_.select(value, immediate(kind, 1), immediate(kind, 0));
    if (kind == Kind::Pred) return code_.invert(code_.equal(value, immediate(value.kind, 0)));
    return code_.resize(kind, value);
  }

  Ptx substituted() const {
    const std::string& text = op_.assembly().text;
    Ptx result;
    for (const char *at = text.data(), *end = at + text.size(); at != end;) {
      size_t number = 0;
      const auto parsed = std::from_chars(at + 1, end, number);
      if (*at != '$' || parsed.ec != std::errc()) {
        result.append(std::string_view(at, 1));
        at += *at == '$' && at + 1 != end && at[1] == '$' ? 2 : 1;
        continue;
      }
      if (number >= registers_.size())
        refuse(format("the text uses ${}, but there are only {} registers", number, registers_.size()));
      result.append(registers_[number]);
      at = parsed.ptr;
    }
    return result;
  }

  Code& code_;
  const Function& fn_;
  const Op& op_;
  int pack_;
  std::vector<Kind> kinds_;
  Operands registers_;
};

}  // namespace

std::vector<Operands> applyInlinePtx(Code& code, const Function& fn, const Op& op,
                                     const std::vector<Operands>& operands, int count) {
  std::vector<Operands> results(op.results.size());
  const int pack = std::max(op.assembly().pack, 1);
  InlineAsm text(code, fn, op);
  for (int first = 0; first < count; first += pack) {
    std::vector<Operands> inputs(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      for (int reg = first; reg < first + pack; ++reg) inputs[i].push_back(operands[i][reg % count]);
    }
    const std::vector<Operands> outputs = text.apply(inputs);
    for (size_t i = 0; i < results.size(); ++i) std::ranges::copy(outputs[i], std::back_inserter(results[i]));
  }
  for (Operands& result : results) result.resize(count);
  return results;
}

}  // namespace despina::gpu::nvidia
