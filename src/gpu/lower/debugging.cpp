#include "gpu/lower/debugging.h"

#include <algorithm>

#include "gpu/ptx/cast.h"
#include "gpu/ptx/pack.h"
#include "support/round_up.h"

namespace despina::gpu {

using namespace ir;

namespace {

std::string escaped(const std::string& text) {
  return join(text, "", [](char character) { return std::string(character == '%' ? 2 : 1, character); });
}

/// Prints one line that starts with the program's id, in the threads where `condition` holds.
void printLine(Role& role, Operand condition, const std::string& pattern, const Operands& values) {
  Code& code = role.code;
  Module& module = role.threads.module;
  const auto call = [&] {
    Operands all;
    for (const char axis : {'x', 'y', 'z'}) {
      all.push_back(code.fresh(Kind::B32));
      code.define({all.back()}, format("mov.u32 {}, %ctaid.{}", all.back(), axis));
    }
    all.insert(all.end(), values.begin(), values.end());
    const Operand buffer = code.fresh(Kind::B64);
    code.verbatim(format("  {{\n  .local .align 8 .b8 values[{}];", all.size() * 8));
    code.emit("mov.b64 {}, values", buffer);
    int offset = 0;
    for (const Operand value : all) {
      const int bytes = value.kind == Kind::B64 ? 8 : 4;
      offset = roundUp(offset, bytes);
      code.emit("st.local.{} [{}+{}], {}", toString(value.kind), buffer, offset, value);
      offset += bytes;
    }
    module.call(
        "vprintf", Kind::B32,
        {module.string("pid (%d, %d, %d) " + pattern + "\n"), code.compute(Kind::B64, "cvta.local.u64", {buffer})});
    code.verbatim("  }");
  };
  code.when(condition, call, false);
}

/// The conversion specifier for an element, and the element as it wants it.
std::pair<std::string, Operand> printable(Role& role, DType type, Operand element, bool hex) {
  const auto as = [&](DType wide) { return cast(role.code, role.threads.module.target, type, wide, {element})[0]; };
  if (hex || type == DType::Pointer) {
    const DType bits = type == DType::I1     ? type
                       : byteSize(type) == 1 ? DType::U8
                       : byteSize(type) == 2 ? DType::U16
                                             : DType::U32;
    if (bitWidth(type) < 64)
      element =
          cast(role.code, role.threads.module.target, bits, DType::U64, {bitcast(role.code, type, bits, element)})[0];
    return {format("0x%0{}llx", 2 * byteSize(type)), element};
  }
  if (isFloat(type)) return {"%f", as(DType::F64)};
  return {isSigned(type) ? "%lld" : "%llu", as(isSigned(type) ? DType::I64 : DType::U64)};
}

}  // namespace

void lowerPrint(Role& role, const Op& op) {
  Code& code = role.code;
  const std::string text = escaped(op.attributes.text);
  if (op.operands.empty()) return printLine(role, code.equal(role.threads.id(), imm(0)), text, {});
  auto trueSize = op.attributes.axes.begin();  // the sizes before padding, one operand after another
  for (size_t n = 0; n < op.operands.size(); ++n) {
    const Type& type = role.fn.type(op.operands[n]);
    const Tile tile = role.get(op.operands[n], role.layouts.of(op.operands[n]));
    const std::vector<int> sizes(trueSize, trueSize + type.rank());
    trueSize += type.rank();
    const std::string index =
        join(sizes, ", ", [](int size) { return format("%{}d", std::to_string(size - 1).size()); });
    for (int reg = 0; reg < tile.elements.size(); ++reg) {
      Operand isShown = role.threads.isFirstCopy(tile.layout);
      Operands values;
      for (int axis = 0; axis < type.rank(); ++axis) {
        values.push_back(code.add(role.threads.coordinate(tile.layout, type.shape, axis),
                                  imm(coordinate(type.shape, axis, tile.layout.indexOf(reg)))));
        isShown = code.bitAnd(isShown, code.less(values.back(), imm(sizes[axis])));
      }
      const auto [specifier, value] = printable(role, type.dtype, tile.elements[reg], op.attributes.hex);
      values.push_back(value);
      printLine(
          role, isShown,
          format("idx ({}) {}{}{}", index, text, op.operands.size() > 1 ? format("(operand {}) ", n) : "", specifier),
          values);
    }
  }
}

void lowerAssert(Role& role, const Op& op) {
  Code& code = role.code;
  Module& module = role.threads.module;
  const Tile tile = role.get(op.condition(), role.layouts.of(op.condition()));
  Operand holds = truth(true);
  for (const Operand element : tile.elements) holds = code.bitAnd(holds, element);
  const Operand fails = code.bitAnd(code.invert(holds), role.threads.isFirstCopy(tile.layout));
  // A call anywhere in the kernel makes the assembler serialise all its `wgmma`s, so those kernels stop without a word.
  // `brkpt` assembles to the same instruction as `trap`, which would hold the thread to the registers it started with.
  if (role.plan.usesWgmma()) return code.emit("{}brkpt", code.guard(fails));
  const SourceExcerpt where = role.fn.diagnose(op.location, "", "").where;
  code.when(
      fails,
      [&] {
        module.call("__assertfail", std::nullopt,
                    {module.string(op.attributes.text), module.string(where.file), imm(where.line),
                     module.string(role.fn.name), imm64(1)});
      },
      false);
}

}  // namespace despina::gpu
