#include "gpu/nvidia/debugging.h"

#include "gpu/lower/debugging.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/thread/cast.h"
#include "support/round_up.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

std::string escaped(const std::string& text) {
  return join(text, "", [](char character) { return std::string(character == '%' ? 2 : 1, character); });
}

/// Prints one line that starts with the program's id, in the threads where `condition` holds.
void printLine(PtxModule& module, Operand condition, const std::string& pattern, const Operands& values) {
  Code& code = module.code;
  const auto call = [&] {
    Operands all;
    for (const int axis : {0, 1, 2}) {
      all.push_back(code.fresh(Kind::B32));
      code.append({inst::Read{inst::Read::Source::Block, axis}, {all.back()}});
    }
    all.insert(all.end(), values.begin(), values.end());
    const Operand buffer = code.fresh(Kind::B64);
    code.append(Ptx("  {\n  .local .align 8 .b8 values[{}];", all.size() * 8).lines());
    emit(code, "mov.b64 {}, values", buffer);
    int offset = 0;
    for (const Operand value : all) {
      const int bytes = value.kind == Kind::B64 ? 8 : 4;
      offset = roundUp(offset, bytes);
      emit(code, "st.local.{} [{}+{}], {}", nameOf(value.kind), buffer, offset, value);
      offset += bytes;
    }
    module.call("vprintf", Kind::B32,
                {module.string("pid (%d, %d, %d) " + pattern + "\n"),
                 code.compute(Kind::B64, inst::Intrinsic{"cvta.local.u64"}, {buffer})});
    code.append(Ptx("  }").lines());
  };
  code.when(condition, call, false);
}

/// The conversion specifier for an element, and the element as it wants it.
std::pair<std::string, Operand> printable(Role& role, DType type, Operand element, bool hex) {
  const auto as = [&](DType wide) { return cast(role.threads.module, type, wide, {element})[0]; };
  if (hex || type == DType::Pointer) {
    const DType bits = type == DType::I1     ? type
                       : byteSize(type) == 1 ? DType::U8
                       : byteSize(type) == 2 ? DType::U16
                                             : DType::U32;
    if (bitWidth(type) < 64)
      element = cast(role.threads.module, bits, DType::U64, {bitcast(role.code, type, bits, element)})[0];
    return {format("0x%0{}llx", 2 * byteSize(type)), element};
  }
  if (isFloat(type)) return {"%f", as(DType::F64)};
  return {isSigned(type) ? "%lld" : "%llu", as(isSigned(type) ? DType::I64 : DType::U64)};
}

}  // namespace

void lowerPrint(PtxModule& module, Role& role, const Op& op) {
  const std::string text = escaped(op.print().text);
  if (op.operands.empty()) return printLine(module, role.code.equal(role.threads.id(), imm(0)), text, {});
  forEachPrintedElement(role, op, [&](const PrintedElement& element) {
    const std::string index =
        join(element.shape, ", ", [](int64_t size) { return format("%{}d", std::to_string(size - 1).size()); });
    const std::string operand = op.operands.size() > 1 ? format("(operand {}) ", element.operand) : "";
    const auto [specifier, value] = printable(role, element.dtype, element.value, op.print().hex);
    Operands values = element.coordinates;
    values.push_back(value);
    printLine(module, element.isShown, format("idx ({}) {}{}{}", index, text, operand, specifier), values);
  });
}

void lowerAssert(PtxModule& module, Role& role, const Op& op) {
  Code& code = role.code;
  const Operand fails = assertionFails(role, op);
  // A call anywhere in the kernel makes the assembler serialise all its `wgmma`s, so those kernels stop without a word.
  if (role.plan.usesWgmma()) return code.append({.operation = inst::Trap{}, .guard = fails});
  const SourceExcerpt where = role.fn.diagnose(op.location, "", "").where;
  code.when(
      fails,
      [&] {
        module.call("__assertfail", std::nullopt,
                    {module.string(op.message()), module.string(where.file), imm(where.line),
                     module.string(role.fn.name), imm64(1)});
      },
      false);
}

}  // namespace despina::gpu::nvidia
