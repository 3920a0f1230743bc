add_executable(kernel_ir kernel_ir.cpp)
target_link_libraries(kernel_ir PRIVATE despina_frontend)

add_executable(parse_files parse_files.cpp)
target_link_libraries(parse_files PRIVATE despina_syntax)
