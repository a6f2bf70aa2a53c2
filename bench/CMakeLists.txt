if(ENTOMB_SANITIZE)
  return()
endif()
find_package(benchmark CONFIG REQUIRED)
add_library(bench_rig STATIC rig.cpp)
target_link_libraries(bench_rig PUBLIC entomb_ring)

add_executable(entomb_bench)
add_unit(entomb_bench parts)
target_link_libraries(entomb_bench PRIVATE bench_rig benchmark::benchmark_main)

add_executable(use_loopback use_loopback.cpp)
add_executable(exchange exchange.cpp)
add_executable(entomb_compare)
add_unit(entomb_compare compare)
target_link_libraries(entomb_compare PRIVATE bench_rig)
target_compile_definitions(entomb_compare PRIVATE ENTOMB_PROGRAM="$<TARGET_FILE:entomb>" LOOPBACK_PROGRAM="$<TARGET_FILE:use_loopback>"
  EXCHANGE_PROGRAM="$<TARGET_FILE:exchange>" BENCH_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
  DEBIAN_ROOT="${PROJECT_BINARY_DIR}/debian-image/root.tar")
add_dependencies(entomb_compare entomb use_loopback exchange)
