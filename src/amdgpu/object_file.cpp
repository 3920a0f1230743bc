#include "amdgpu/object_file.h"

namespace despina::amdgpu {

ObjectFile::ObjectFile(std::string_view bytes) : header(readAs<elf::Elf64_Ehdr>(bytes)) {
  const std::string_view table = bytes.substr(header.e_shoff, header.e_shnum * sizeof(elf::Elf64_Shdr));
  for (const elf::Elf64_Shdr& section : readTable<elf::Elf64_Shdr>(table)) {
    const size_t size = section.sh_type == elf::SHT_NOBITS ? 0 : section.sh_size;
    sections.push_back({.header = section, .contents = std::string(bytes.substr(section.sh_offset, size))});
  }
  for (Section& section : sections) {
    section.name = &sections.at(header.e_shstrndx).contents.at(section.header.sh_name);
    if (section.header.sh_type != elf::SHT_SYMTAB) continue;
    for (const elf::Elf64_Sym& entry : readTable<elf::Elf64_Sym>(section.contents))
      symbols.push_back({&sections.at(section.header.sh_link).contents.at(entry.st_name), entry});
  }
}

std::optional<std::string_view> ObjectFile::contentsOf(std::string_view symbol) const {
  for (const auto& [name, entry] : symbols) {
    if (name == symbol && entry.st_shndx != elf::SHN_UNDEF)
      return std::string_view(sections.at(entry.st_shndx).contents).substr(entry.st_value, entry.st_size);
  }
  return std::nullopt;
}

}  // namespace despina::amdgpu
