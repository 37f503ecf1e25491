cmake_minimum_required(VERSION 3.25)
project(bmm VERSION 1.0.0 DESCRIPTION "Batched matrix multiplication on CPUs and CUDA GPUs" LANGUAGES C CXX)

option(BMM_CUDA "Build the CUDA backend if there is a CUDA toolkit" ON)
option(BMM_WERROR "Treat warnings as errors" OFF)
option(BMM_BENCH "Build bmm-bench" ${PROJECT_IS_TOP_LEVEL})
option(BMM_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests" ON)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
    endif()
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(GNUInstallDirs)
include(cmake/Compilers.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(src)
add_subdirectory(capi)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(tests/clients)
endif()

# The dispatch tests use the benchmark's shapes, even where it is not built.
add_subdirectory(bench/shapes EXCLUDE_FROM_ALL)
if(BMM_BENCH)
    add_subdirectory(bench)
endif()
add_subdirectory(pkgconfig)
