find_package(GTest REQUIRED)

# Each folder here is named after a stage, and becomes one test program that links that stage.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(stage IN LISTS folders)
  if(TARGET despina_${stage})
    file(GLOB sources CONFIGURE_DEPENDS ${stage}/*.cpp)
    add_executable(${stage}_test ${sources})
    target_link_libraries(${stage}_test PRIVATE despina_${stage} GTest::gtest_main)
    target_compile_definitions(${stage}_test PRIVATE DESPINA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
    target_compile_options(${stage}_test PRIVATE -O0)
    add_test(NAME ${stage} COMMAND ${stage}_test)
  endif()
endforeach()
target_link_libraries(frontend_test PRIVATE despina_eval)

despina_link_llvm(amdgpu_test PRIVATE support)  # for its declarations of ELF

# Both back ends against the evaluator.
file(GLOB sources CONFIGURE_DEPENDS backends/*.cpp)
add_executable(backends_test ${sources})
target_link_libraries(backends_test PRIVATE despina_cpu despina_gpu despina_amdgpu despina_eval despina_passes despina_analysis
                      despina_simulator GTest::gtest_main)
target_compile_definitions(backends_test PRIVATE DESPINA_AMD_SIMULATOR="$<TARGET_FILE:despina_amd_simulator>")
add_dependencies(backends_test despina_amd_simulator)
target_compile_options(backends_test PRIVATE -O0)
add_test(NAME backends COMMAND backends_test)

# The runtime's tests again, with the runtime, where all the locking is, under ThreadSanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.cpp ${PROJECT_SOURCE_DIR}/src/runtime/*.cpp)
  add_executable(runtime_race_test ${sources})
  get_target_property(stages despina_runtime LINK_LIBRARIES)
  target_link_libraries(runtime_race_test PRIVATE ${stages} GTest::gtest_main)
  target_include_directories(runtime_race_test PRIVATE ${PROJECT_BINARY_DIR}/src/runtime)
  target_compile_options(runtime_race_test PRIVATE -O0 -fsanitize=thread)
  target_link_options(runtime_race_test PRIVATE -fsanitize=thread LINKER:--build-id)
  set_target_properties(runtime_race_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME runtime_races COMMAND runtime_race_test --gtest_filter=*Threads*)
endif()
