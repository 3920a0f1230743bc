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

find_library(DESPINA_ZLIB z)
find_library(DESPINA_ZSTD zstd)
if(NOT DESPINA_ZLIB OR NOT DESPINA_ZSTD)
  message(FATAL_ERROR "LLVM needs zlib and zstd. ${advice}")
endif()
find_package(Threads REQUIRED)

# despina_link_llvm(<target> <PUBLIC|PRIVATE> <component>...): links these parts of LLVM statically.
function(despina_link_llvm target scope)
  despina_ask_llvm(headers --includedir)
  despina_ask_llvm(libraries --link-static --libfiles ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} ${scope} ${libraries} ${DESPINA_ZLIB} ${DESPINA_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} ${scope} LINKER:--gc-sections)
endfunction()
