#include "amdgpu/amdgpu.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>

#include "amdgpu/object_file.h"
#include "despina/error.h"

namespace despina::amdgpu {
namespace {

gpu::Program kernelWith(const std::string& body, const std::string& globals = "") {
  return {
      .entry = "k",
      .text = globals + "\ndefine amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {\n" + body + "\nret void }"};
}

const gpu::Program kLookUp = kernelWith(R"(
  %at = getelementptr i32, ptr addrspace(4) @table, i32 %n
  %entry = load i32, ptr addrspace(4) %at
  store i32 %entry, ptr addrspace(1) %out)",
                                        "@table = internal addrspace(4) constant [3 x i32] [i32 2, i32 3, i32 7]");

/// Memory as a loader leaves it.
std::string loaded(const std::string& file) {
  const auto header = readAs<elf::Elf64_Ehdr>(file);
  std::string memory;
  for (const auto& segment :
       readTable<elf::Elf64_Phdr>(file.substr(header.e_phoff, size_t{header.e_phnum} * header.e_phentsize))) {
    if (segment.p_type != elf::PT_LOAD) continue;
    EXPECT_EQ(segment.p_vaddr % segment.p_align, segment.p_offset % segment.p_align);
    EXPECT_GE(segment.p_vaddr, memory.size());
    memory.resize(segment.p_vaddr);
    memory += file.substr(segment.p_offset, segment.p_filesz);
  }
  return memory;
}

std::string refusalOf(const gpu::Program& program) {
  try {
    assemble(program);
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostic().name, "assembler-failed");
    return error.what();
  }
  return "";
}

TEST(Amdgpu, ReferencesReachTheirTargetsOnceLoaded) {
  const std::string file = assemble(kLookUp).binary;
  const ObjectFile object(file);
  EXPECT_EQ(object.header.e_type, elf::ET_DYN);
  EXPECT_EQ(object.header.e_ident[elf::EI_ABIVERSION], elf::ELFABIVERSION_AMDGPU_HSA_V5);
  EXPECT_EQ(object.header.e_flags & elf::EF_AMDGPU_MACH, elf::EF_AMDGPU_MACH_AMDGCN_GFX942);
  const auto addressOf = [&](const char* name) {
    return std::ranges::find(object.symbols, name, &Symbol::name)->entry.st_value;
  };
  const std::string memory = loaded(file);
  const auto wordAt = [&](uint64_t address) { return readAs<uint32_t>(memory.substr(address)); };

  constexpr int kEntryOffset = 16;  // in a kernel descriptor
  EXPECT_EQ(addressOf("k.kd") + readAs<int64_t>(memory.substr(addressOf("k.kd") + kEntryOffset)), addressOf("k"));
  EXPECT_EQ(addressOf("k") % 256, 0);
  // s_getpc_b64 gives the address of the next instruction. That and the one after add a literal each.
  uint64_t counter = addressOf("k");
  while ((wordAt(counter) & 0xff80ff00) != 0xbe801c00) counter += 4;
  counter += 4;
  const uint64_t table = counter + (uint64_t{wordAt(counter + 12)} << 32 | wordAt(counter + 4));
  EXPECT_EQ(readTable<int32_t>(memory.substr(table, 12)), std::vector({2, 3, 7}));
}

TEST(Amdgpu, CountsRegistersAndSpills) {
  EXPECT_EQ(assemble(kLookUp).registers, 8);
  EXPECT_EQ(assemble(kLookUp).spilledBytes, 0);
  // A block of 1,024 threads, which is the default, leaves each 128 registers.
  const gpu::Assembly crowded = assemble(kernelWith(R"(
    %lane = call i32 @llvm.amdgcn.workitem.id.x()
    %at = getelementptr <256 x i32>, ptr addrspace(1) %out, i32 %lane
    %all = load volatile <256 x i32>, ptr addrspace(1) %at
    store volatile <256 x i32> %all, ptr addrspace(1) %at)"));
  EXPECT_EQ(crowded.registers, 128);
  EXPECT_GE(crowded.spilledBytes, 4 * 128);
}

TEST(Amdgpu, EveryKindOfFailureIsAnError) {
  const auto expectRefusal = [](const gpu::Program& program, const char* words) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, refusalOf(program));
  };
  expectRefusal(kernelWith("nonsense"), "expected instruction opcode");
  expectRefusal(kernelWith("%a = add i32 %a, 1"), "reference their own value");
  expectRefusal(kernelWith("call void @f()", "declare void @f()"), "does not define f");
  expectRefusal(kernelWith("store i32 1, ptr addrspace(1) @v", "@v = addrspace(1) global i32 0"), "has variables");
  expectRefusal(kernelWith("store volatile i8 1, ptr addrspace(3) @v", "@v = addrspace(3) global [99999 x i8] undef"),
                "local memory");
  // An instruction of another chip is a fatal error to LLVM.
  expectRefusal(kernelWith("%v = call i32 @llvm.amdgcn.sudot4(i1 0, i32 %n, i1 0, i32 %n, i32 %n, i1 0)\n store i32 "
                           "%v, ptr addrspace(1) %out"),
                "Cannot select");
  expectRefusal({.entry = "other", .text = kLookUp.text}, "no kernel named other");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "global_store_dword", assemblyText(kLookUp));
}

TEST(Amdgpu, ThreadsGetTheSameCode) {
  std::vector<std::future<gpu::Assembly>> runs(4);
  for (auto& run : runs) run = std::async(std::launch::async, assemble, kLookUp);
  for (auto& run : runs) EXPECT_EQ(run.get().binary, assemble(kLookUp).binary);
}

}  // namespace
}  // namespace despina::amdgpu
