# A development build uses the checkout's own environment, if it has one.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind (pip install nanobind). -DDESPINA_BUILD_PYTHON=OFF leaves it out.")
endif()

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(despina_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN despina ${sources})
# Every launch runs this code, so even a development build has it as fast as the wheel's.
target_compile_options(despina_python PRIVATE -O2)
target_compile_definitions(despina_python PRIVATE NDEBUG)
target_link_libraries(despina_python PRIVATE despina despina_options)
add_dependencies(despina_python despina_cli)  # which the library runs, to test a GPU

# The build folder holds a package that can be imported: the module, beside links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/despina)
set_target_properties(despina_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/despina despina/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/despina/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
