cmake_minimum_required(VERSION 3.22)
project(despina VERSION 0.1.0 LANGUAGES C CXX)

option(DESPINA_BUILD_TESTS "Build the unit tests and the PTX simulator" OFF)
option(DESPINA_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Stage.cmake)

add_subdirectory(src/support)
add_subdirectory(src/syntax)
add_subdirectory(src/ir)
add_subdirectory(src/frontend)

if(DESPINA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
