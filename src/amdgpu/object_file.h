#pragma once

#include <llvm/BinaryFormat/ELF.h>

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/check.h"

namespace despina::amdgpu {

namespace elf = llvm::ELF;

template <typename T>
T readAs(std::string_view bytes) {
  DESPINA_CHECK(sizeof(T) <= bytes.size());
  T value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <typename T>
std::vector<T> readTable(std::string_view bytes) {
  std::vector<T> entries;
  for (; !bytes.empty(); bytes.remove_prefix(sizeof(T))) entries.push_back(readAs<T>(bytes));
  return entries;
}

struct Section {
  std::string name;
  elf::Elf64_Shdr header{};
  std::string contents;
};

struct Symbol {
  std::string name;
  elf::Elf64_Sym entry{};
};

/// An ELF file that LLVM or `link` wrote, taken apart. Both lists are in the file's order, and start with a null entry.
struct ObjectFile {
  explicit ObjectFile(std::string_view bytes);

  /// What a symbol of a relocatable file stands for, if it is defined.
  std::optional<std::string_view> contentsOf(std::string_view symbol) const;

  elf::Elf64_Ehdr header;
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
};

}  // namespace despina::amdgpu
