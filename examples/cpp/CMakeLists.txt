# cmake -S examples/cpp -B build/example -Ddespina_DIR="$(python -m despina --cmake-dir)" [-DGPU=sm_90]
cmake_minimum_required(VERSION 3.22)
project(despina_example LANGUAGES C CXX)

set(GPU "" CACHE STRING "Run on a GPU of this architecture, such as sm_90, in place of the CPU")
find_package(despina REQUIRED)
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels.py)

add_library(buffers STATIC buffers.c)
target_link_libraries(buffers PUBLIC m)
if(GPU)
  find_library(CUDA_DRIVER NAMES cuda libcuda.so.1 REQUIRED)
  target_compile_definitions(buffers PUBLIC ON_GPU)
  target_link_libraries(buffers PUBLIC ${CUDA_DRIVER})
  set(target ${GPU})
else()
  set(target cpu)
endif()

# Compiles its kernels as it runs.
add_executable(just_in_time just_in_time.cpp)
target_link_libraries(just_in_time PRIVATE despina::despina buffers)
target_compile_definitions(just_in_time PRIVATE KERNELS="${kernels}")

# Has its kernels compiled now, and needs nothing of Despina to run.
function(compile_kernel name signature)
  add_custom_command(OUTPUT ${name}.c ${name}.h DEPENDS ${kernels} VERBATIM
    COMMAND despina::cli compile ${kernels} --kernel ${name} --signature ${signature} --target ${target} --emit c -o ${name})
endfunction()
compile_kernel(softmax "*fp32:16, *fp32:16, i32, 256")
compile_kernel(matmul "*fp32:16, *fp32:16, *fp32:16:restrict, i32:4, i32:4, i32:4, 64, 64")
add_executable(ahead_of_time ahead_of_time.c softmax.c matmul.c)
target_include_directories(ahead_of_time PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ahead_of_time PRIVATE buffers)
