add_executable(compile_filters ../seccomp/compile_filters.cpp)
target_link_libraries(compile_filters PRIVATE ${SECCOMP_LIBRARY})
add_custom_command(OUTPUT filters.hpp COMMAND compile_filters filters.hpp DEPENDS compile_filters)

add_executable(entomb-launcher filters.hpp)
add_folders(entomb-launcher .)
target_include_directories(entomb-launcher SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(entomb-launcher PRIVATE Boost::headers)
# Small, since it is copied at each start and forked twice for each job. Assertions would pull in libstdc++.
target_compile_options(entomb-launcher PRIVATE -O2 -fno-exceptions -fno-rtti -U_GLIBCXX_ASSERTIONS)
target_compile_definitions(entomb-launcher PRIVATE NDEBUG)
target_link_options(entomb-launcher PRIVATE -static-pie -s)
