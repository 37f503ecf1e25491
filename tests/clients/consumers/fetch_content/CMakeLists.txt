cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

include(FetchContent)
FetchContent_Declare(bmm GIT_REPOSITORY ${BMM_URL} GIT_TAG main)
FetchContent_MakeAvailable(bmm)

add_executable(from_c quick_start.c)
target_link_libraries(from_c PRIVATE bmm::bmm)

add_executable(from_cpp quick_start.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_20)
target_link_libraries(from_cpp PRIVATE bmm::bmm)

# As a part of another project, libbmm builds the library and changes none of that project's settings.
if(TARGET bmm-bench OR TARGET demo OR CMAKE_BUILD_TYPE OR CMAKE_CXX_STANDARD OR EXISTS ${CMAKE_BINARY_DIR}/CPackConfig.cmake)
    message(FATAL_ERROR "libbmm did more than add its library")
endif()
