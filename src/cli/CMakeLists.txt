despina_find_header(DESPINA_CLI11_INCLUDE CLI/CLI.hpp libcli11-dev)
add_executable(despina_cli main.cpp)
target_include_directories(despina_cli SYSTEM PRIVATE ${DESPINA_CLI11_INCLUDE})
target_link_libraries(despina_cli PRIVATE despina despina_options)
target_compile_definitions(despina_cli PRIVATE DESPINA_VERSION="${PROJECT_VERSION}")
target_compile_options(despina_cli PRIVATE -O0)  # it only reads options, and the library for that is slow to optimise
set_target_properties(despina_cli PROPERTIES OUTPUT_NAME despina EXPORT_NAME cli RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                      INSTALL_RPATH $ORIGIN/../lib)
