# The same layout under an installation prefix and inside the wheel's package folder.
include(CMakePackageConfigHelpers)

install(TARGETS despina EXPORT despina LIBRARY DESTINATION lib)
install(TARGETS despina_cli EXPORT despina RUNTIME DESTINATION bin)
install(DIRECTORY include/despina DESTINATION include)
install(EXPORT despina NAMESPACE despina:: FILE despinaConfig.cmake DESTINATION lib/cmake/despina)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/despinaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/despinaConfigVersion.cmake DESTINATION lib/cmake/despina)

if(SKBUILD)
  install(TARGETS despina_python LIBRARY DESTINATION .)
endif()
