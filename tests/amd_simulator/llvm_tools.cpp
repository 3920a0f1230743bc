#include "llvm_tools.h"

#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>
#include <llvm/BinaryFormat/AMDGPUMetadataVerifier.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>

#include "fault.h"

namespace amdsim {
namespace {

LLVMDisasmContextRef createDisassembler() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  return LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", "gfx942", nullptr, 0, nullptr, nullptr);
}

uint64_t numberIn(llvm::msgpack::DocNode node) {
  return node.getKind() == llvm::msgpack::Type::UInt ? node.getUInt() : node.getInt();
}

KernelMetadata readKernel(llvm::msgpack::MapDocNode& entry) {
  KernelMetadata kernel{.name = entry[".name"].getString().str(),
                        .symbol = entry[".symbol"].getString().str(),
                        .argumentBytes = numberIn(entry[".kernarg_segment_size"]),
                        .ldsBytes = numberIn(entry[".group_segment_fixed_size"]),
                        .scratchBytes = numberIn(entry[".private_segment_fixed_size"]),
                        .maxThreads = numberIn(entry[".max_flat_workgroup_size"])};
  for (auto& node : entry[".args"].getArray(true)) {
    auto& argument = node.getMap();
    kernel.arguments.push_back(
        {argument[".value_kind"].getString().str(), numberIn(argument[".offset"]), numberIn(argument[".size"])});
  }
  for (auto& extent : entry[".reqd_workgroup_size"].getArray(true)) kernel.requiredBlock.push_back(numberIn(extent));
  return kernel;
}

}  // namespace

Disassembly disassemble(std::span<const std::byte> code) {
  static const LLVMDisasmContextRef kContext = createDisassembler();
  char text[256] = {};
  auto* bytes = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(code.data()));
  const size_t size = LLVMDisasmInstruction(kContext, bytes, code.size(), 0, text, sizeof text);
  return {text + strspn(text, "\t "), size};
}

std::vector<KernelMetadata> readMetadata(std::string_view note) {
  llvm::msgpack::Document document;
  const bool isValid =
      document.readFromBlob(note, false) && llvm::AMDGPU::HSAMD::V3::MetadataVerifier(true).verify(document.getRoot());
  if (!isValid) sim::fail("its metadata is not valid");
  auto& root = document.getRoot().getMap();
  const auto target = root["amdhsa.target"];
  if (target.isEmpty() || !target.isString() || !target.getString().starts_with("amdgcn-amd-amdhsa--gfx942")) {
    sim::fail("its metadata names another target");
  }
  std::vector<KernelMetadata> kernels;
  for (auto& entry : root["amdhsa.kernels"].getArray()) kernels.push_back(readKernel(entry.getMap()));
  return kernels;
}

}  // namespace amdsim
