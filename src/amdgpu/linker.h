#pragma once

#include <string>

#include "amdgpu/object_file.h"

namespace despina::amdgpu {

/// Makes the shared object that ROCm's loader wants from one relocatable object, laid out as by `ld.lld -shared`:
///
///     segment      sections
///     read-only    the headers, .note, .dynsym, .hash, .dynstr, .rodata
///     executable   .text
///     writable     .dynamic
///     not loaded   .symtab, .strtab, .shstrtab
///
/// The object may have constants but no variables, and must define all that it uses. Every reference is then relative,
/// so the loader has nothing to relocate. Throws the Error "assembler-failed" for any other.
std::string link(const ObjectFile& object);

}  // namespace despina::amdgpu
