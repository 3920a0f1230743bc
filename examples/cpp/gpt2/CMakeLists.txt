# python -m despina --export build/gpt2 examples/gpt2/generate.py
# cmake -S examples/cpp/gpt2 -B build/generate -DKERNELS=build/gpt2
cmake_minimum_required(VERSION 3.22)
project(gpt2_example LANGUAGES C CXX)

set(KERNELS "" CACHE PATH "The folder, named gpt2, to which examples/gpt2 was exported")
if(NOT EXISTS "${KERNELS}/gpt2_kernels.hpp")
  message(FATAL_ERROR "Export examples/gpt2 to a folder named gpt2, and name that in -DKERNELS")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_subdirectory("${KERNELS}" kernels)

add_executable(generate checkpoint.cpp device.cpp generate.cpp json.cpp model.cpp)
target_compile_features(generate PRIVATE cxx_std_20)
target_link_libraries(generate PRIVATE gpt2_kernels::gpt2_kernels ${CMAKE_DL_LIBS})
