#include "gpu/amd/debugging.h"

#include <cstddef>

#include "gpu/lower/debugging.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::amd {

using namespace ir;

namespace {

void record(LlvmModule& module, Operand condition, int site, Operand position, Operands bits) {
  Code& code = module.code;
  const auto write = [&] {
    const Operand buffer = module.printBuffer();
    const Operand number = code.fresh(Kind::B32);
    const Operand capacity = code.fresh(Kind::B32);
    code.append(
        {inst::Atomic{AtomicKind::Add, DType::U32, 1, Ordering::Relaxed, Scope::System, offsetof(PrintBuffer, count)},
         {number},
         {buffer, imm(1)}});
    code.append({inst::Load{Space::Global, 4, offsetof(PrintBuffer, capacity)}, {capacity}, {buffer}});
    const Operand fits = code.compare(Relation::Less, DType::U32, number, capacity);
    const Operand address = code.add(buffer, code.mul(code.widen(number, false), imm64(sizeof(PrintRecord))));
    const auto store = [&](size_t field, const Operands& words) {
      const inst::Store store{Space::Global, kVectorBytes, static_cast<int64_t>(sizeof(PrintBuffer) + field)};
      code.append({store, {}, withAddress(code, {address}, words), fits});
    };
    const auto program = [&](int axis) { return module.read(inst::Read::Source::Block, axis); };
    bits.resize(2, imm(0));
    store(offsetof(PrintRecord, site), {imm(site), program(0), program(1), program(2)});
    store(offsetof(PrintRecord, position), {position, imm(0), bits[0], bits[1]});
  };
  code.when(condition, write, false);
}

}  // namespace

void lowerPrint(LlvmModule& module, Role& role, const Op& op) {
  Code& code = role.code;
  const std::string& text = op.print().text;
  if (op.operands.empty())
    return record(module, code.equal(role.threads.id(), imm(0)), module.addPrintSite({text}), imm(0), {});
  std::vector<int> sites;
  forEachPrintedElement(role, op, [&](const PrintedElement& element) {
    if (element.operand == sites.size()) {
      sites.push_back(module.addPrintSite(
          {text, true, element.dtype, element.shape, op.print().hex, op.operands.size() > 1 ? element.operand : -1}));
    }
    Operand position = imm(0);
    for (size_t axis = 0; axis < element.shape.size(); ++axis)
      position = code.add(code.mul(position, imm(element.shape[axis])), element.coordinates[axis]);
    record(module, element.isShown, sites.back(), position, pack(code, element.dtype, {&element.value, 1}));
  });
}

}  // namespace despina::gpu::amd
