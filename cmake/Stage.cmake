# Options shared by every target that is built from the project's own sources.
add_library(despina_options INTERFACE)
target_compile_options(despina_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  -ffp-contract=off  # the evaluator and constant folding must round each operation separately
  -fno-trapping-math  # as Clang assumes anyway; without it GCC leaves the evaluator's conversions scalar
  -fsigned-char  # as on x86, where most testing is done
  $<$<BOOL:${DESPINA_WARNINGS_AS_ERRORS}>:-Werror>)

# despina_find_header(<variable> <header> <Debian package>): locates a header-only dependency, or says what to install.
function(despina_find_header variable header package)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "Despina needs <${header}>. On Debian or Ubuntu: apt-get install ${package}")
  endif()
endfunction()

# despina_stage(<name> [<stage it stands on>...]): the object library despina_<name>, from this folder's sources.
function(despina_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(despina_${name} OBJECT ${sources})
  target_include_directories(despina_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  # Object files do not travel through object libraries by themselves, so each stage passes on its own.
  target_link_libraries(despina_${name} PUBLIC despina_options)
  target_sources(despina_${name} INTERFACE $<TARGET_OBJECTS:despina_${name}>)
  foreach(stage IN LISTS ARGN)
    target_link_libraries(despina_${name} PUBLIC despina_${stage})
  endforeach()
endfunction()
