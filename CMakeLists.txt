cmake_minimum_required(VERSION 3.25)
project(entomb VERSION 0.1.0 LANGUAGES CXX)

option(ENTOMB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ENTOMB_DEVELOP "Build the tests and benchmarks, and treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${ENTOMB_DEVELOP})
add_compile_options(-Wall -Wextra -Wconversion -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,--gc-sections)
include_directories(${PROJECT_SOURCE_DIR})

find_package(Boost 1.81 CONFIG REQUIRED)
find_package(Threads REQUIRED)
# Static, because loading shared libraries takes longer than a whole job.
find_library(NETTLE_LIBRARY libnettle.a REQUIRED)
find_library(CARES_LIBRARY NAMES libcares.a libcares_static.a REQUIRED)
find_library(SQLITE_LIBRARY libsqlite3.a REQUIRED)
find_library(URING_LIBRARY liburing.a REQUIRED)
find_library(ARCHIVE_LIBRARY libarchive.a REQUIRED)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)
find_library(ZLIB_LIBRARY libz.a REQUIRED)
find_library(LZMA_LIBRARY liblzma.a REQUIRED)
find_library(BZIP2_LIBRARY libbz2.a REQUIRED)
# These three run only during the build.
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(NFTNL_LIBRARY nftnl REQUIRED)
find_library(MNL_LIBRARY mnl REQUIRED)

# Compiles the sources in these folders as one unit, since most of the time of a build and of clang-tidy goes
# into the libraries' headers. Names in anonymous namespaces must differ within a unit.
function(add_unit target first_folder)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  string(MAKE_C_IDENTIFIER ${first_folder} group)
  foreach(folder IN LISTS first_folder ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(link_statically target)
  target_link_options(${target} PRIVATE -static-pie -Wl,-z,pack-relative-relocs)
  # The libraries refer to these in parts that are never used, and a static link would warn of each.
  foreach(unused dlopen getservbyname_r getservbyport_r getservbyname getaddrinfo gethostbyname)
    target_link_options(${target} PRIVATE -Wl,--wrap=${unused},--defsym=__wrap_${unused}=abort)
  endforeach()
endfunction()

# The launcher has sanitizer flags of its own: it is static, and it runs under seccomp in a root without libraries.
add_subdirectory(sandbox)

if(ENTOMB_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize=fuzzer-no-link>)
endif()

add_library(entomb_core STATIC)
add_unit(entomb_core core/base core/text core/net core/job)
add_unit(entomb_core core/store core/policy)
add_unit(entomb_core core/layers core/dockerfile)
set_source_files_properties(core/base/format.cpp core/text/json_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(entomb_core PUBLIC Boost::headers PRIVATE $<BUILD_INTERFACE:${NETTLE_LIBRARY}> $<BUILD_INTERFACE:${SQLITE_LIBRARY}>
                      $<INSTALL_INTERFACE:entomb::dependencies>)

# The program of the helpers for images and caches. With sanitizers it uses the libraries of the host's /usr.
add_executable(entomb-layers)
add_unit(entomb-layers sandbox/layer_tool)
target_link_libraries(entomb-layers PRIVATE entomb_core ${ARCHIVE_LIBRARY} ${ZSTD_LIBRARY} ${ZLIB_LIBRARY} ${LZMA_LIBRARY}
                      ${BZIP2_LIBRARY})
if(NOT ENTOMB_SANITIZE)
  target_link_options(entomb-layers PRIVATE -s)
  link_statically(entomb-layers)
endif()

add_library(entomb_sandbox STATIC)
add_unit(entomb_sandbox sandbox/supervisor/cgroups sandbox/supervisor/spawn sandbox/supervisor/probes
         sandbox/supervisor/specs sandbox/supervisor/reports sandbox/helper sandbox/git sandbox/warm sandbox/image)
target_link_libraries(entomb_sandbox PUBLIC entomb_core)
set(launcher_file ${PROJECT_BINARY_DIR}/sandbox/entomb-launcher)
set(layers_file ${PROJECT_BINARY_DIR}/entomb-layers)
add_dependencies(entomb_sandbox entomb-launcher entomb-layers)
set_source_files_properties(sandbox/supervisor/spawn/programs.cpp PROPERTIES OBJECT_DEPENDS "${launcher_file};${layers_file}"
                            COMPILE_DEFINITIONS "ENTOMB_LAUNCHER_FILE=\"${launcher_file}\";ENTOMB_LAYERS_FILE=\"${layers_file}\"")
target_include_directories(entomb_sandbox SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/sandbox)
foreach(helper helper git)
  file(READ sandbox/${helper}/${helper}.sh text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sandbox/${helper}/${helper}.sh)
  file(CONFIGURE OUTPUT generated/${helper}_script.inc CONTENT "R\"script(@text@)script\"" @ONLY)
endforeach()
if(TARGET entomb-thaw)
  set(thaw_file ${PROJECT_BINARY_DIR}/sandbox/entomb-thaw)
  add_dependencies(entomb_sandbox entomb-thaw)
else()
  set(thaw_file ${PROJECT_BINARY_DIR}/sandbox/no-thaw)
endif()
set_source_files_properties(sandbox/warm/template_job.cpp PROPERTIES OBJECT_DEPENDS ${thaw_file}
                            COMPILE_DEFINITIONS ENTOMB_THAW_FILE="${thaw_file}")
file(GLOB freezer_paths CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/sandbox/warm sandbox/warm/*/*.py)
foreach(path IN LISTS freezer_paths)
  file(READ sandbox/warm/${path} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sandbox/warm/${path})
  string(APPEND freezer_files "{\"${path}\", R\"script(${text})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/freezer_files.inc CONTENT "@freezer_files@" @ONLY)
target_include_directories(entomb_sandbox PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_library(entomb_ring STATIC)
set(supervisor_parts commands harvest helpers partner pool prepare sandboxes steps)
list(TRANSFORM supervisor_parts PREPEND ring/supervisor/)
add_unit(entomb_ring ring/loop ring/proxy ring/supervisor ${supervisor_parts} ring/embed)
add_unit(entomb_ring ring/server ring/build)
target_link_libraries(entomb_ring PUBLIC entomb_sandbox Threads::Threads PRIVATE $<BUILD_INTERFACE:${URING_LIBRARY}>
                      $<BUILD_INTERFACE:${CARES_LIBRARY}>)

add_executable(entomb)
add_unit(entomb cli cli/tools cli/operator)
add_unit(entomb cli/job cli/server cli/doctor cli/measure)
target_compile_definitions(entomb PRIVATE ENTOMB_VERSION="${PROJECT_VERSION}")
target_link_libraries(entomb PRIVATE entomb_ring ${ARCHIVE_LIBRARY})
if(NOT ENTOMB_SANITIZE)
  link_statically(entomb)
  # The linker writes in small pieces, and the page cache keeps them so. Written anew, the program is mapped faster.
  add_custom_command(TARGET entomb POST_BUILD COMMAND cp entomb entomb.new COMMAND mv entomb.new entomb)
endif()

include(packaging/install.cmake)
include(packaging/operations.cmake)

if(ENTOMB_DEVELOP)
  # Built here too, so that it is linted. A test builds it against the installed package.
  add_library(embed_example OBJECT EXCLUDE_FROM_ALL examples/embed/embed.cpp examples/embed/steps.cpp
              examples/embed/build.cpp)
  target_include_directories(embed_example SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
