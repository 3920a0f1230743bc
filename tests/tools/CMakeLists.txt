add_executable(kernel_ir kernel_ir.cpp)
target_link_libraries(kernel_ir PRIVATE despina_frontend)
