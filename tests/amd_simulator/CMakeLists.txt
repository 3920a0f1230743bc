# A stand-in for libamdhip64.so that interprets code objects for gfx942. It shares no code with the compiler.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(despina_amd_simulator SHARED ${sources} ../simulator/fault.cpp ../simulator/global_memory.cpp)
target_include_directories(despina_amd_simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ../simulator)
target_link_libraries(despina_amd_simulator PRIVATE despina_options)
despina_link_llvm(despina_amd_simulator PRIVATE amdgpudisassembler amdgpudesc amdgpuinfo mcdisassembler binaryformat)
target_compile_options(despina_amd_simulator PRIVATE -O2 -fno-math-errno)
# A process may hold Despina's LLVM and Triton's besides this one.
target_link_options(despina_amd_simulator PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
set_target_properties(despina_amd_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
