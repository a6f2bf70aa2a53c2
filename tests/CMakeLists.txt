find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Optimising test code only slows the build.
add_compile_options(-O0 -Wno-conversion)

add_executable(entomb_tests)
add_unit(entomb_tests unit)
add_unit(entomb_tests support system warm image)
add_unit(entomb_tests server network build release soak combinations)
target_link_libraries(entomb_tests PRIVATE entomb_ring GTest::gmock_main ${SECCOMP_LIBRARY})
target_include_directories(entomb_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/sandbox)
target_compile_definitions(entomb_tests PRIVATE ENTOMB_PROGRAM="$<TARGET_FILE:entomb>"
                           ENTOMB_BINARY_DIR="${PROJECT_BINARY_DIR}" ENTOMB_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_definitions(entomb_tests PRIVATE $<$<BOOL:${ENTOMB_SANITIZE}>:ENTOMB_SANITIZE>)
add_dependencies(entomb_tests entomb)
gtest_discover_tests(entomb_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)

# A program of its own, since it replaces the clock, io_uring and some system calls.
add_executable(entomb_simulation)
add_unit(entomb_simulation simulation)
target_link_libraries(entomb_simulation PRIVATE entomb_ring GTest::gmock_main)
add_dependencies(entomb_tests entomb_simulation)
gtest_discover_tests(entomb_simulation DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# In the other lanes the targets are only linted.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL fuzz/targets.cpp fuzz/init_targets.cpp)
if(ENTOMB_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # The parts of init that read a job's bytes, built here with glibc and AddressSanitizer.
  set(init ../sandbox/init/witness)
  add_executable(entomb_fuzz ${init}/attempts.cpp ${init}/clue_book.cpp ../sandbox/runner/missing_path.cpp
                 ../sandbox/system/system.cpp)
  target_link_libraries(entomb_fuzz PRIVATE fuzz_targets entomb_ring -fsanitize=fuzzer)
  add_dependencies(entomb_tests entomb_fuzz)
  foreach(target request message policy units glob target head report pieces screen clues image words lookup program
          dns packet dockerfile)
    add_test(NAME Fuzz.${target} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run.sh $<TARGET_FILE:entomb_fuzz> ${target})
  endforeach()
endif()
