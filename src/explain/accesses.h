#pragma once

#include "analysis/structure.h"
#include "explain/explanation.h"

// How to speak of an access in its author's terms, whatever the target.

namespace despina::explain {

/// "load from `X`, fp16[64, 32], a box"
std::string describeAccess(const ir::Function& fn, const analysis::Structure& structure, const ir::Op& access);

/// Why no axis of an access is known to be contiguous, and what to change.
std::string adviseOnScatter(const ir::Function& fn, const analysis::Structure& structure, const ir::Op& access);

/// The parameters that a value is computed from, without passing through memory: "`M` and `stride`".
std::string nameSources(const ir::Function& fn, const analysis::Structure& structure, ir::ValueId value,
                        const std::function<bool(ir::ValueId parameter)>& isWanted);

/// The arguments that a pointer may come from.
std::string nameTensors(const ir::Function& fn, const analysis::Structure& structure, ir::ValueId pointer);

}  // namespace despina::explain
