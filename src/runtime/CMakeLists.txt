despina_stage(runtime frontend eval passes cpu gpu amdgpu explain)
despina_find_header(DESPINA_XXHASH_INCLUDE xxhash.h libxxhash-dev)
target_include_directories(despina_runtime SYSTEM PRIVATE ${DESPINA_XXHASH_INCLUDE})
find_package(Threads REQUIRED)
target_link_libraries(despina_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# The build id is the compiler's version in every cache key.
target_link_options(despina_runtime INTERFACE LINKER:--build-id)

# The C runtime of exported kernels becomes string literals.
set(literals "")
foreach(part IN ITEMS Interface.h Variants.c Cpu.c Driver.c Gpu.c)
  get_filename_component(name ${part} NAME_WE)
  string(TOLOWER export/c/${part} path)
  file(READ ${path} text)
  string(APPEND literals "constexpr std::string_view k${name}InC = R\"c(${text})c\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT c_runtime.inc CONTENT "@literals@" @ONLY)
# So do the kernels of the self-test.
file(READ selftest/kernels.py text)
file(CONFIGURE OUTPUT selftest_kernels.inc CONTENT "constexpr std::string_view kKernels = R\"py(@text@)py\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS selftest/kernels.py)
target_include_directories(despina_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The product. It exports only include/despina, so it can share a process with other copies of LLVM.
add_library(despina SHARED)
add_library(despina::despina ALIAS despina)
target_link_libraries(despina PRIVATE despina_runtime)
target_link_options(despina PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Most of the time that it takes to load goes to relocating LLVM's tables. Packing the relocations needs a linker and a
# C library that agree on them, and others make a library that links but cannot be loaded.
if(NOT CMAKE_CROSSCOMPILING)
  include(CheckSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:-z,pack-relative-relocs)
  check_source_runs(C "int main(void) { return 0; }" DESPINA_PACKS_RELOCATIONS)
  target_link_options(despina PRIVATE $<$<BOOL:${DESPINA_PACKS_RELOCATIONS}>:LINKER:-z,pack-relative-relocs>)
endif()
target_include_directories(despina PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(despina PUBLIC cxx_std_20)
set_target_properties(despina PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
