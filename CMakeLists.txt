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
find_library(CRYPTO_LIBRARY libcrypto.a REQUIRED)
find_library(URING_LIBRARY liburing.a REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)

function(sources_in variable)
  list(TRANSFORM ARGN APPEND "/*.cpp")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# The launcher comes before the sanitizer flags: it is static, and it runs under seccomp in a root without libraries.
add_subdirectory(sandbox/launcher)

if(ENTOMB_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

sources_in(core_sources core)
add_library(entomb_core STATIC ${core_sources})
target_link_libraries(entomb_core PUBLIC Boost::headers PRIVATE ${CRYPTO_LIBRARY})

sources_in(sandbox_sources sandbox/host)
add_library(entomb_sandbox STATIC ${sandbox_sources})
target_link_libraries(entomb_sandbox PUBLIC entomb_core)
set(launcher_file ${PROJECT_BINARY_DIR}/sandbox/launcher/entomb-launcher)
add_dependencies(entomb_sandbox entomb-launcher)
set_source_files_properties(sandbox/host/launcher_image.cpp PROPERTIES OBJECT_DEPENDS ${launcher_file}
                            COMPILE_DEFINITIONS ENTOMB_LAUNCHER_FILE="${launcher_file}")

sources_in(ring_sources ring)
add_library(entomb_ring STATIC ${ring_sources})
target_link_libraries(entomb_ring PUBLIC entomb_sandbox Threads::Threads PRIVATE ${URING_LIBRARY})

sources_in(cli_sources cli)
add_executable(entomb ${cli_sources})
set_source_files_properties(cli/arguments.cpp PROPERTIES COMPILE_DEFINITIONS ENTOMB_VERSION="${PROJECT_VERSION}")
target_link_libraries(entomb PRIVATE entomb_ring)
if(NOT ENTOMB_SANITIZE)
  target_link_options(entomb PRIVATE -static-pie)
endif()

if(ENTOMB_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
