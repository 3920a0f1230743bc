#include "code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "fault.h"
#include "global_memory.h"

namespace amdsim {
namespace {

void demand(bool condition, const char* problem) {
  if (!condition) sim::fail("%s", problem);
}

/// HIP is given no size. Like ROCm, this takes the file to end with its last section, or with the table of them.
class ElfFile {
 public:
  explicit ElfFile(const void* image) : start_(static_cast<const char*>(image)) {
    demand(std::memcmp(start_, ELFMAG, SELFMAG) == 0, "it is not an ELF file");
    header = read<Elf64_Ehdr>(0, sizeof header)[0];
    checkHeader();
    sections = read<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto last = std::ranges::max(sections, {}, &Elf64_Shdr::sh_offset);
    size_ = last.sh_offset > header.e_shoff ? last.sh_offset + (last.sh_type == SHT_NOBITS ? 0 : last.sh_size)
                                            : header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr));
    segments = read<Elf64_Phdr>(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    for (const Elf64_Shdr& section : sections) {
      if (section.sh_type != SHT_NULL) stringAt(header.e_shstrndx, section.sh_name);
    }
  }

  std::string_view bytes(uint64_t offset, uint64_t size) const {
    demand(offset <= size_ && size <= size_ - offset, "a part of it lies past its last section");
    return {start_ + offset, size};
  }

  template <typename Entry>
  std::vector<Entry> read(uint64_t offset, uint64_t size) const {
    const std::string_view table = bytes(offset, size);
    std::vector<Entry> entries(size / sizeof(Entry));
    table.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
    return entries;
  }

  const Elf64_Shdr& section(size_t index) const {
    demand(index > 0 && index < sections.size(), "it refers to a section that it lacks");
    return sections[index];
  }

  template <typename Entry>
  std::vector<Entry> entriesOf(const Elf64_Shdr& table) const {
    demand(table.sh_entsize == sizeof(Entry), "a table's entries have the wrong size");
    return read<Entry>(table.sh_offset, table.sh_size);
  }

  std::string_view stringAt(size_t table, size_t offset) const {
    const std::string_view strings = bytes(section(table).sh_offset, section(table).sh_size);
    demand(section(table).sh_type == SHT_STRTAB && offset < strings.size() && strings.back() == '\0',
           "a name is not in a string table");
    return strings.data() + offset;
  }

  Elf64_Ehdr header;
  std::vector<Elf64_Shdr> sections;
  std::vector<Elf64_Phdr> segments;

 private:
  void checkHeader() const {
    constexpr int kHsa = 64, kVersion5 = 3, kGfx942 = 0x4c, kAny = 1, kOff = 2, kOn = 3;
    demand(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
               header.e_ident[EI_VERSION] == EV_CURRENT && header.e_version == EV_CURRENT,
           "it is not little-endian ELF64");
    demand(header.e_machine == EM_AMDGPU && header.e_ident[EI_OSABI] == kHsa, "it is not for the AMDHSA ABI");
    demand(header.e_ident[EI_ABIVERSION] == kVersion5, "its ABI version is not 5");
    demand(header.e_type == ET_DYN, "it is not a shared object");
    const int xnack = bitField(header.e_flags, 8, 2), sramecc = bitField(header.e_flags, 10, 2);
    demand(bitField(header.e_flags, 0, 8) == kGfx942 && (xnack == kAny || xnack == kOff) &&
               (sramecc == kAny || sramecc == kOn),
           "its flags do not allow gfx942:sramecc+:xnack-");
    demand(header.e_ehsize == sizeof header && header.e_phentsize == sizeof(Elf64_Phdr) &&
               header.e_shentsize == sizeof(Elf64_Shdr) && header.e_shnum > 0 && header.e_shoff % 8 == 0,
           "its tables of sections and segments are malformed");
  }

  const char* start_;
  uint64_t size_ = UINT64_MAX;
};

bool holds(const Elf64_Phdr& segment, uint64_t address, uint64_t size) {
  return address >= segment.p_vaddr && address + size <= segment.p_vaddr + segment.p_memsz;
}

std::vector<Elf64_Phdr> loadSegments(const ElfFile& file) {
  std::vector<Elf64_Phdr> loads;
  uint64_t end = 0;
  for (const Elf64_Phdr& segment : file.segments) {
    if (segment.p_type != PT_LOAD) continue;
    demand(segment.p_vaddr >= end && segment.p_filesz <= segment.p_memsz, "its segments overlap or are out of order");
    demand((segment.p_vaddr - segment.p_offset) % std::max<uint64_t>(segment.p_align, 1) == 0,
           "a segment is misaligned");
    end = segment.p_vaddr + segment.p_memsz;
    loads.push_back(segment);
  }
  demand(!loads.empty() && loads[0].p_vaddr == 0, "it has no segment to load at address 0");
  for (const Elf64_Shdr& section : file.sections) {
    if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_size == 0) continue;
    demand(section.sh_addr % std::max<uint64_t>(section.sh_addralign, 1) == 0, "a section is misaligned");
    const auto loadsIt = [&](const Elf64_Phdr& segment) {
      return holds(segment, section.sh_addr, section.sh_size) &&
             (section.sh_type == SHT_NOBITS ||
              section.sh_addr - segment.p_vaddr == section.sh_offset - segment.p_offset);
    };
    demand(std::ranges::any_of(loads, loadsIt), "no segment loads a section at its address");
  }
  return loads;
}

void relocate(const ElfFile& file, const Elf64_Shdr& table, std::span<std::byte> memory) {
  enum : uint8_t { Low32 = 1, High32 = 2, Absolute64 = 3, Absolute32 = 6, Relative64 = 13 };
  // ROCm skips such a section in silence.
  demand(table.sh_type == SHT_RELA && table.sh_info == 0, "it still has static relocations");
  const auto symbols = file.entriesOf<Elf64_Sym>(file.section(table.sh_link));
  for (const auto& [offset, info, addend] : file.entriesOf<Elf64_Rela>(table)) {
    const auto store = [&](auto value) {
      demand(offset + sizeof value <= memory.size(), "a relocation lies outside its segments");
      std::memcpy(&memory[offset], &value, sizeof value);
    };
    const uint64_t relative = reinterpret_cast<uint64_t>(memory.data()) + addend;
    const uint64_t absolute = relative + symbols.at(ELF64_R_SYM(info)).st_value;
    switch (ELF64_R_TYPE(info)) {
      case Low32:
      case Absolute32: store(static_cast<uint32_t>(absolute)); break;
      case High32: store(static_cast<uint32_t>(absolute >> 32)); break;
      case Absolute64: store(absolute); break;
      case Relative64: store(relative); break;
      default: sim::fail("the loader applies no relocation of type %lu", ELF64_R_TYPE(info));
    }
  }
}

std::string_view metadataAmong(std::string_view notes) {
  constexpr int kMetadata = 32;
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (Elf64_Nhdr note; notes.copy(reinterpret_cast<char*>(&note), sizeof note) == sizeof note;) {
    const size_t start = sizeof note + padded(note.n_namesz);
    demand(start + padded(note.n_descsz) <= notes.size(), "a note is cut short");
    if (note.n_type == kMetadata && notes.substr(sizeof note, note.n_namesz) == std::string_view("AMDGPU\0", 7)) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(start + padded(note.n_descsz));
  }
  return {};
}

std::string_view metadataOf(const ElfFile& file) {
  std::string_view inSegment, inSection;
  for (const Elf64_Phdr& segment : file.segments) {
    if (segment.p_type != PT_NOTE || !inSegment.empty()) continue;
    inSegment = metadataAmong(file.bytes(segment.p_offset, segment.p_filesz));
  }
  for (const Elf64_Shdr& section : file.sections) {
    if (section.sh_type != SHT_NOTE || !inSection.empty()) continue;
    inSection = metadataAmong(file.bytes(section.sh_offset, section.sh_size));
  }
  demand(!inSegment.empty() && inSegment == inSection, "its metadata is not in both a note segment and a note section");
  return inSegment;
}

/// ROCm reads the static table of symbols or the dynamic one, as its environment says.
uint64_t findDescriptor(const ElfFile& file, uint32_t tableType, const std::string& name) {
  const auto table = std::ranges::find(file.sections, tableType, &Elf64_Shdr::sh_type);
  demand(table != file.sections.end(), "it needs both .symtab and .dynsym");
  const Elf64_Sym* found = nullptr;
  const auto symbols = file.entriesOf<Elf64_Sym>(*table);
  for (const Elf64_Sym& symbol : symbols) {
    if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    const std::string_view spelling = file.stringAt(table->sh_link, symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF) sim::fail("the symbol %s is undefined", spelling.data());
    if (spelling == name) found = &symbol;
  }
  if (found == nullptr || ELF64_ST_TYPE(found->st_info) != STT_OBJECT || !name.ends_with(".kd")) {
    sim::fail("it has no global object %s", name.c_str());
  }
  const Elf64_Shdr& section = file.section(found->st_shndx);
  demand(found->st_size == 64 && found->st_value % 64 == 0 && (section.sh_flags & SHF_ALLOC) != 0 &&
             found->st_value >= section.sh_addr && found->st_value + 64 <= section.sh_addr + section.sh_size,
         "a kernel descriptor is not 64 aligned bytes of its section");
  return found->st_value;
}

void checkKernel(const KernelMetadata& metadata, const Descriptor& descriptor) {
  demand(metadata.ldsBytes == descriptor.ldsBytes && metadata.scratchBytes == descriptor.scratchBytes &&
             (descriptor.argumentBytes == 0 || metadata.argumentBytes >= descriptor.argumentBytes),
         "a kernel's metadata and its descriptor disagree");
  demand(descriptor.firstAccumulator() <= descriptor.vectorRegisters(), "a kernel's AGPRs start past its registers");
  for (const Argument& argument : metadata.arguments) {
    demand(argument.offset + argument.size <= metadata.argumentBytes, "an argument lies outside its segment");
  }
}

}  // namespace

Instruction& Kernel::instructionAt(uint64_t address) {
  if (const auto found = decoded_.find(address); found != decoded_.end()) return found->second;
  const uint64_t offset = address - reinterpret_cast<uint64_t>(text_.data());
  if (offset >= text_.size() || offset % 4 != 0) sim::fail("a jump to 0x%lx, which is not code", address);
  return decoded_[address] = decode(text_.subspan(offset), descriptor);
}

CodeObject::CodeObject(const void* image) try {
  const ElfFile file(image);
  const std::vector<Elf64_Phdr> loads = loadSegments(file);
  memory_.resize(((loads.back().p_vaddr + loads.back().p_memsz) / sizeof(Page)) + 1);
  const std::span<std::byte> memory = std::as_writable_bytes(std::span(memory_));
  for (const Elf64_Phdr& load : loads) {
    std::memcpy(&memory[load.p_vaddr], file.bytes(load.p_offset, load.p_filesz).data(), load.p_filesz);
  }
  for (const Elf64_Shdr& section : file.sections) {
    if (section.sh_type == SHT_RELA || section.sh_type == SHT_REL) relocate(file, section, memory);
  }
  for (KernelMetadata& metadata : readMetadata(metadataOf(file))) {
    const uint64_t address = findDescriptor(file, SHT_SYMTAB, metadata.symbol);
    demand(address == findDescriptor(file, SHT_DYNSYM, metadata.symbol), "its two tables of symbols disagree");
    Descriptor descriptor;
    std::memcpy(&descriptor, &memory[address], sizeof descriptor);
    checkKernel(metadata, descriptor);
    const uint64_t entry = address + descriptor.entryOffset;
    const auto text = std::ranges::find_if(loads, [&](const Elf64_Phdr& load) { return holds(load, entry, 4); });
    demand(text != loads.end() && (text->p_flags & PF_X) != 0 && entry % 256 == 0,
           "a kernel's entry is not aligned to 256 bytes in an executable segment");
    kernels.emplace_back(std::move(metadata), descriptor, memory.subspan(text->p_vaddr, text->p_filesz),
                         reinterpret_cast<uint64_t>(&memory[entry]));
  }
  sim::registerMemory(memory.data(), memory.size());
} catch (const sim::Fault& fault) {
  throw sim::Fault(std::string("bad code object: ") + fault.what(), sim::Status::InvalidImage);
}

CodeObject::~CodeObject() { sim::forgetMemory(memory_.data()); }

}  // namespace amdsim
