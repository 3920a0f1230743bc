despina_stage(cpu passes)

# llvm-config rather than LLVM's CMake package, which insists on finding libraries that we never link.
find_program(DESPINA_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config)
set(advice "On Debian or Ubuntu: apt-get install llvm-19-dev libzstd-dev zlib1g-dev")
if(NOT DESPINA_LLVM_CONFIG)
  message(FATAL_ERROR "Despina needs LLVM 19 or later, with its static libraries. ${advice}")
endif()

function(despina_ask_llvm variable)
  execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} ${DESPINA_LLVM_CONFIG} ${ARGN}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Despina needs LLVM's static libraries, which ${DESPINA_LLVM_CONFIG} cannot find. ${advice}")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

despina_ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Despina needs LLVM 19 or later, but ${DESPINA_LLVM_CONFIG} is ${llvm_version}. ${advice}")
endif()
despina_ask_llvm(llvm_headers --includedir)
despina_ask_llvm(llvm_libraries --link-static --libfiles orcjit passes irreader x86codegen aarch64codegen)

find_library(DESPINA_ZLIB z)
find_library(DESPINA_ZSTD zstd)
if(NOT DESPINA_ZLIB OR NOT DESPINA_ZSTD)
  message(FATAL_ERROR "LLVM needs zlib and zstd. ${advice}")
endif()
find_package(Threads REQUIRED)

target_include_directories(despina_cpu SYSTEM PRIVATE ${llvm_headers})
target_link_libraries(despina_cpu PUBLIC ${llvm_libraries} ${DESPINA_ZLIB} ${DESPINA_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(despina_cpu PUBLIC LINKER:--gc-sections)
