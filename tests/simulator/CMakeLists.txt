# A stand-in for libcuda.so that interprets PTX. It shares no code with the compiler whose output it judges.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(despina_simulator SHARED ${sources})
target_include_directories(despina_simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(despina_simulator PRIVATE despina_options)
target_compile_options(despina_simulator PRIVATE -O2 -frounding-math)
set_target_properties(despina_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
