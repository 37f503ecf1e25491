find_package(doctest REQUIRED)
add_library(bmm_test_main STATIC main.cpp)
target_link_libraries(bmm_test_main PUBLIC doctest::doctest)
target_compile_options(bmm_test_main PRIVATE -O0)

set(BMM_WITH_SIMULATOR OFF)

add_subdirectory(unit)
