despina_stage(frontend syntax ir)

# The prelude's files become string literals. Only prelude.cpp is compiled again when one of them changes.
file(GLOB prelude CONFIGURE_DEPENDS prelude/*.py)
add_custom_command(
  OUTPUT prelude_files.inc
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/prelude -DOUTPUT=prelude_files.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_prelude.cmake
  DEPENDS ${prelude} embed_prelude.cmake
  COMMENT "Embedding the prelude")
add_custom_target(despina_prelude DEPENDS prelude_files.inc)
add_dependencies(despina_frontend despina_prelude)
target_include_directories(despina_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
