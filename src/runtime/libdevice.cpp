#include "runtime/libdevice.h"

#include "despina/error.h"

namespace despina::runtime {

std::string withLibdevice(const gpu::Program& program, int) {
  if (!program.externals.empty())
    throw Error("not-built", "libdevice." + program.externals[0].name + " is not built yet");
  return program.ptx;
}

}  // namespace despina::runtime
