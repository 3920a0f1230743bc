#include "amdgpu/linker.h"

#include <llvm/Object/ELF.h>

#include <algorithm>
#include <map>
#include <span>

#include "despina/error.h"
#include "support/format.h"

namespace despina::amdgpu {
namespace {

constexpr uint64_t kPageBytes = 4096;
/// The headers themselves, three that are loaded, the dynamic section, the stack and the note.
constexpr size_t kSegmentCount = 7;

template <typename T>
std::string bytesOf(const std::vector<T>& entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(T)};
}

/// Gives the name's offset in the string table.
uint32_t addName(std::string& table, const std::string& name) {
  if (table.empty()) table.push_back('\0');
  if (name.empty()) return 0;
  table.append(name).push_back('\0');
  return table.size() - name.size() - 1;
}

[[noreturn]] void refuse(const std::string& problem) {
  throw Error("assembler-failed", format("cannot link the code object: {}", problem));
}

uint32_t permissionsOf(const elf::Elf64_Shdr& section) {
  if ((section.sh_flags & elf::SHF_ALLOC) == 0) return 0;
  return elf::PF_R | ((section.sh_flags & elf::SHF_EXECINSTR) != 0 ? elf::PF_X : 0) |
         ((section.sh_flags & elf::SHF_WRITE) != 0 ? elf::PF_W : 0);
}

elf::Elf64_Phdr segmentAround(const elf::Elf64_Shdr& section, uint32_t type, uint64_t alignment) {
  return {type,
          permissionsOf(section),
          section.sh_offset,
          section.sh_addr,
          section.sh_addr,
          section.sh_size,
          section.sh_size,
          alignment};
}

/// System V's: the counts of buckets and of symbols, the first symbol of each bucket, and the next of each symbol.
std::string hashTableOf(const std::vector<Symbol>& symbols) {
  const auto count = static_cast<uint32_t>(symbols.size());
  std::vector<uint32_t> words = {count, count};
  words.resize(2 + (2 * size_t{count}));
  for (uint32_t i = 1; i < count; ++i)
    words[2 + count + i] = std::exchange(words[2 + (llvm::object::hashSysV(symbols[i].name) % count)], i);
  return bytesOf(words);
}

class Linker {
 public:
  explicit Linker(const ObjectFile& object) : object_(object) {}

  std::string run() {
    chooseSections();
    // The tables' sizes decide the addresses, which then go into the tables.
    fillTables();
    layOut();
    fillTables();
    for (const Section& section : object_.sections) {
      if (section.header.sh_type != elf::SHT_RELA || !moved_.contains(section.header.sh_info)) continue;
      for (const elf::Elf64_Rela& relocation : readTable<elf::Elf64_Rela>(section.contents))
        apply(relocation, sections_[moved_.at(section.header.sh_info)]);
    }
    return write();
  }

 private:
  uint32_t add(const char* name, uint32_t type, uint64_t flags, uint64_t alignment, uint64_t entryBytes = 0) {
    sections_.push_back(
        {name, {.sh_type = type, .sh_flags = flags, .sh_addralign = alignment, .sh_entsize = entryBytes}});
    return sections_.size() - 1;
  }

  void take(uint32_t type, uint32_t permissions) {
    for (size_t i = 0; i < object_.sections.size(); ++i) {
      const Section& section = object_.sections[i];
      if (section.header.sh_type != type || permissionsOf(section.header) != permissions) continue;
      moved_[i] = sections_.size();
      sections_.push_back(section);
    }
  }

  void chooseSections() {
    take(elf::SHT_NOTE, elf::PF_R);
    if (sections_.size() != 2) refuse("it needs one note, for the kernel's metadata");
    dynsym_ = add(".dynsym", elf::SHT_DYNSYM, elf::SHF_ALLOC, 8, sizeof(elf::Elf64_Sym));
    hash_ = add(".hash", elf::SHT_HASH, elf::SHF_ALLOC, 4, 4);
    dynstr_ = add(".dynstr", elf::SHT_STRTAB, elf::SHF_ALLOC, 1);
    take(elf::SHT_PROGBITS, elf::PF_R);
    take(elf::SHT_PROGBITS, elf::PF_R | elf::PF_X);
    dynamic_ = add(".dynamic", elf::SHT_DYNAMIC, elf::SHF_ALLOC | elf::SHF_WRITE, 8, sizeof(elf::Elf64_Dyn));
    symtab_ = add(".symtab", elf::SHT_SYMTAB, 0, 8, sizeof(elf::Elf64_Sym));
    strtab_ = add(".strtab", elf::SHT_STRTAB, 0, 1);
    add(".shstrtab", elf::SHT_STRTAB, 0, 1);
    sections_[hash_].header.sh_link = dynsym_;
    sections_[dynamic_].header.sh_link = dynstr_;
    for (Section& section : sections_) section.header.sh_name = addName(sections_.back().contents, section.name);

    for (size_t i = 0; i < object_.sections.size(); ++i) {
      const Section& section = object_.sections[i];
      if (permissionsOf(section.header) != 0 && section.header.sh_size > 0 && !moved_.contains(i))
        refuse(format("it has variables, in {}", section.name));
    }
  }

  Symbol placed(Symbol symbol) const {
    if (!moved_.contains(symbol.entry.st_shndx)) refuse(format("it does not define {}", symbol.name));
    symbol.entry.st_shndx = moved_.at(symbol.entry.st_shndx);
    symbol.entry.st_value += sections_[symbol.entry.st_shndx].header.sh_addr;
    return symbol;
  }

  /// Local symbols come first, as they did in the object.
  void fillSymbolTable(uint32_t table, uint32_t names, const std::vector<Symbol>& symbols) {
    std::vector<elf::Elf64_Sym> entries;
    sections_[names].contents.clear();
    for (const auto& [name, entry] : symbols)
      entries.emplace_back(entry).st_name = addName(sections_[names].contents, name);
    sections_[table].contents = bytesOf(entries);
    sections_[table].header.sh_link = names;
    sections_[table].header.sh_info = std::ranges::count(entries, elf::STB_LOCAL, &elf::Elf64_Sym::getBinding);
  }

  void fillTables() {
    std::vector<Symbol> all(1);
    std::vector<Symbol> exported(1);
    for (const Symbol& symbol : object_.symbols) {
      if (!moved_.contains(symbol.entry.st_shndx) || symbol.entry.getType() == elf::STT_SECTION) continue;
      all.push_back(placed(symbol));
      if (symbol.entry.getBinding() != elf::STB_LOCAL) exported.push_back(all.back());
    }
    fillSymbolTable(symtab_, strtab_, all);
    fillSymbolTable(dynsym_, dynstr_, exported);
    sections_[hash_].contents = hashTableOf(exported);
    sections_[dynamic_].contents = bytesOf<elf::Elf64_Dyn>({{elf::DT_SYMTAB, {sections_[dynsym_].header.sh_addr}},
                                                            {elf::DT_SYMENT, {sizeof(elf::Elf64_Sym)}},
                                                            {elf::DT_STRTAB, {sections_[dynstr_].header.sh_addr}},
                                                            {elf::DT_STRSZ, {sections_[dynstr_].contents.size()}},
                                                            {elf::DT_HASH, {sections_[hash_].header.sh_addr}},
                                                            {elf::DT_NULL, {0}}});
  }

  /// The file has no gaps. In memory, each segment lies a page further on than the last, so that they share none.
  void layOut() {
    constexpr uint64_t kStart = sizeof(elf::Elf64_Ehdr);
    constexpr uint64_t kBytes = kSegmentCount * sizeof(elf::Elf64_Phdr);
    segments_ = {{elf::PT_PHDR, elf::PF_R, kStart, kStart, kStart, kBytes, kBytes, 8},
                 {.p_type = elf::PT_LOAD, .p_flags = elf::PF_R, .p_align = kPageBytes}};
    end_ = kStart + kBytes;
    uint64_t shift = 0;
    for (auto& [name, header, contents] : std::span(sections_).subspan(1)) {
      header.sh_offset = llvm::alignTo(end_, std::max<uint64_t>(header.sh_addralign, 1));
      header.sh_size = contents.size();
      end_ = header.sh_offset + header.sh_size;
      if (permissionsOf(header) == 0) continue;
      const bool startsSegment = permissionsOf(header) != segments_.back().p_flags;
      if (startsSegment) shift += kPageBytes;
      header.sh_addr = header.sh_offset + shift;
      if (startsSegment) segments_.push_back(segmentAround(header, elf::PT_LOAD, kPageBytes));
      segments_.back().p_filesz = segments_.back().p_memsz = end_ - segments_.back().p_offset;
    }
    segments_.push_back(segmentAround(sections_[dynamic_].header, elf::PT_DYNAMIC, 8));
    segments_.push_back({.p_type = elf::PT_GNU_STACK, .p_flags = elf::PF_R | elf::PF_W});
    segments_.push_back(segmentAround(sections_[1].header, elf::PT_NOTE, 4));
    DESPINA_CHECK(segments_.size() == kSegmentCount);
  }

  void apply(const elf::Elf64_Rela& relocation, Section& section) const {
    const Symbol symbol = placed(object_.symbols.at(relocation.getSymbol()));
    const uint64_t distance =
        symbol.entry.st_value + relocation.r_addend - section.header.sh_addr - relocation.r_offset;
    const auto put = [&](auto value) {
      section.contents.replace(relocation.r_offset, sizeof value, bytesOf(std::vector{value}));
    };
    switch (relocation.getType()) {
      case elf::R_AMDGPU_REL64: return put(distance);
      case elf::R_AMDGPU_REL32:
      case elf::R_AMDGPU_REL32_LO: return put(static_cast<uint32_t>(distance));
      case elf::R_AMDGPU_REL32_HI: return put(static_cast<uint32_t>(distance >> 32));
      default: refuse(format("its reference to {} is not relative", symbol.name));
    }
  }

  std::string write() const {
    elf::Elf64_Ehdr header = object_.header;
    header.e_type = elf::ET_DYN;
    header.e_phoff = sizeof header;
    header.e_phentsize = sizeof(elf::Elf64_Phdr);
    header.e_phnum = segments_.size();
    header.e_shoff = llvm::alignTo(end_, 8);
    header.e_shnum = sections_.size();
    header.e_shstrndx = sections_.size() - 1;
    std::string file = bytesOf(std::vector{header}) + bytesOf(segments_);
    file.resize(header.e_shoff);
    for (const Section& section : sections_) {
      file.replace(section.header.sh_offset, section.contents.size(), section.contents);
      file += bytesOf(std::vector{section.header});
    }
    return file;
  }

  const ObjectFile& object_;
  std::vector<Section> sections_{1};
  /// From a section's index in the object to its index here.
  std::map<size_t, size_t> moved_;
  uint32_t dynsym_ = 0;
  uint32_t hash_ = 0;
  uint32_t dynstr_ = 0;
  uint32_t dynamic_ = 0;
  uint32_t symtab_ = 0;
  uint32_t strtab_ = 0;
  std::vector<elf::Elf64_Phdr> segments_;
  uint64_t end_ = 0;  ///< of the last section in the file
};

}  // namespace

std::string link(const ObjectFile& object) { return Linker(object).run(); }

}  // namespace despina::amdgpu
