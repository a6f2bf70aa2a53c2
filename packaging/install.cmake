# A wheel has the program on the PATH, and again where the Python module finds it.
if(SKBUILD)
  install(TARGETS entomb DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS entomb DESTINATION entomb)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The public headers. In the tree they include each other from its root; installed, they are beneath entomb/.
set(public_headers ring/embed/engine.hpp ring/supervisor/options.hpp core/base/result.hpp core/base/error_code.hpp
                   core/job/inherited.hpp core/job/request.hpp core/job/job_result.hpp core/store/store_options.hpp
                   core/text/units.hpp core/job/build_request.hpp core/job/activity.hpp)
set(staged ${PROJECT_BINARY_DIR}/include/entomb)
foreach(header IN LISTS public_headers)
  file(READ ${header} text)
  string(REPLACE "#include \"" "#include \"entomb/" text "${text}")
  file(CONFIGURE OUTPUT ${staged}/${header} CONTENT "@text@" @ONLY)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
file(CONFIGURE OUTPUT ${staged}/entomb.hpp CONTENT "#pragma once\n\n#include \"entomb/ring/embed/engine.hpp\"\n")

set_target_properties(entomb_ring PROPERTIES EXPORT_NAME entomb)
target_compile_features(entomb_ring PUBLIC cxx_std_20)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/entomb)
write_basic_package_version_file(entomb-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS entomb)
install(TARGETS entomb_ring entomb_sandbox entomb_core EXPORT entomb-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${staged} TYPE INCLUDE)
install(EXPORT entomb-targets NAMESPACE entomb:: DESTINATION ${package_folder})
install(FILES packaging/entomb-config.cmake ${PROJECT_BINARY_DIR}/entomb-config-version.cmake DESTINATION ${package_folder})
install(FILES packaging/entomb.service DESTINATION ${CMAKE_INSTALL_DATADIR}/entomb)
