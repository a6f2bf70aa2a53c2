add_executable(compile_filters seccomp/compile_filters.cpp)
target_link_libraries(compile_filters PRIVATE ${SECCOMP_LIBRARY})
add_custom_command(OUTPUT filters.hpp COMMAND compile_filters filters.hpp DEPENDS compile_filters)
add_executable(compile_rules netfilter/compile_rules.cpp)
target_link_libraries(compile_rules PRIVATE ${NFTNL_LIBRARY} ${MNL_LIBRARY})
add_custom_command(OUTPUT interception_messages.hpp COMMAND compile_rules interception_messages.hpp DEPENDS compile_rules)

# One small program holds the keeper, the launcher, init and the runner, since each is a fork of the one before.
add_executable(entomb-launcher filters.hpp interception_messages.hpp)
add_unit(entomb-launcher system keeper launcher init init/shutdown init/witness runner)
target_include_directories(entomb-launcher SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(entomb-launcher PRIVATE Boost::headers)

# The launcher is copied at each start and forked twice for each job, so it must be small: with musl it has a tenth of
# the size that glibc gives it. Of the C++ library it uses only headers.
find_path(MUSL_INCLUDE bits/alltypes.h PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-musl musl REQUIRED)
find_path(MUSL_LIB musl-gcc.specs PATHS /usr/lib /usr PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-musl musl/lib REQUIRED)
set(header_order ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(FILTER header_order INCLUDE REGEX "/c\\+\\+/")
list(APPEND header_order ${MUSL_INCLUDE})
list(TRANSFORM header_order PREPEND -isystem)
target_compile_options(entomb-launcher PRIVATE ${header_order} -include ${CMAKE_CURRENT_SOURCE_DIR}/system/musl.hpp -Os
                       -fno-asynchronous-unwind-tables -fno-exceptions -fno-rtti -fno-threadsafe-statics)
# No sanitizer's runtime works here, so each check traps. The library's assertions stand in for AddressSanitizer: with no
# heap, they cover the bounds of the arrays, spans and views that the launcher has. A trap shows as a lost job; the
# kernel's log has its offset, for addr2line.
if(ENTOMB_SANITIZE)
  target_compile_options(entomb-launcher PRIVATE -fsanitize=undefined -fno-sanitize=vptr -fsanitize-undefined-trap-on-error)
else()
  target_compile_options(entomb-launcher PRIVATE -U_GLIBCXX_ASSERTIONS)
  target_link_options(entomb-launcher PRIVATE -s)
endif()
target_compile_definitions(entomb-launcher PRIVATE NDEBUG)
target_link_options(entomb-launcher PRIVATE -static-pie -nostdlib ${MUSL_LIB}/rcrt1.o ${MUSL_LIB}/crti.o)
target_link_libraries(entomb-launcher PRIVATE ${MUSL_LIB}/libc.a gcc ${MUSL_LIB}/crtn.o)

# The code at the start of a warm template's dump. On another processor it is empty, and Python always starts cold.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(entomb-thaw warm/thaw/thaw.cpp)
  target_compile_options(entomb-thaw PRIVATE -Os -ffreestanding -fno-stack-protector -fcf-protection=none -fno-exceptions
                         -fno-asynchronous-unwind-tables -U_GLIBCXX_ASSERTIONS)
  target_link_options(entomb-thaw PRIVATE -static -nostdlib -Wl,--build-id=none
                      -T${CMAKE_CURRENT_SOURCE_DIR}/warm/thaw/thaw.ld)
else()
  file(CONFIGURE OUTPUT no-thaw CONTENT "")
endif()
