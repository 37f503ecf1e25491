cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)

find_package(bmm 1.0 REQUIRED)

add_executable(from_c quick_start.c)
target_link_libraries(from_c PRIVATE bmm::bmm)

add_executable(from_cpp quick_start.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_20)
target_link_libraries(from_cpp PRIVATE bmm::bmm)
