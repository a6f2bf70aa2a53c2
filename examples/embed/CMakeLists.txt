cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

find_package(entomb REQUIRED)
add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE entomb::entomb)
add_executable(steps steps.cpp)
target_link_libraries(steps PRIVATE entomb::entomb)
