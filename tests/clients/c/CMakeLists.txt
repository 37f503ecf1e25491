# A project of its own, built by check-installed against the installed package.
cmake_minimum_required(VERSION 3.16)
project(client LANGUAGES C)

find_package(bmm 1.0 REQUIRED)
add_executable(client client.c)
target_link_libraries(client PRIVATE bmm::bmm)
