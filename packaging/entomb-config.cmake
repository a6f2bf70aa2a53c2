include(CMakeFindDependencyMacro)
find_dependency(Boost 1.81 CONFIG)
find_dependency(Threads)

# They are looked for on the machine that uses the package. The shared ones come first, since a distribution's static
# ones may not go into a shared object.
if(NOT TARGET entomb::dependencies)
  foreach(name nettle sqlite3 uring cares)
    find_library(entomb_${name}_library ${name})
    if(NOT entomb_${name}_library)
      set(entomb_FOUND FALSE)
      set(entomb_NOT_FOUND_MESSAGE "Entomb needs the development files of lib${name}")
      return()
    endif()
  endforeach()
  add_library(entomb::dependencies INTERFACE IMPORTED)
  target_link_libraries(entomb::dependencies INTERFACE ${entomb_nettle_library} ${entomb_sqlite3_library}
                        ${entomb_uring_library} ${entomb_cares_library})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/entomb-targets.cmake)
