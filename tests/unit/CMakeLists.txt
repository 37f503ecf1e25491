# Tests of the library's insides, linked to its objects.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bmm-unit ${sources})
bmm_link_parts(bmm-unit)
target_link_libraries(bmm-unit PRIVATE bmm_test_main ${BMM_CUDA_RUNTIME})
target_compile_options(bmm-unit PRIVATE -O1)
add_test(NAME unit COMMAND bmm-unit)
set_tests_properties(unit PROPERTIES LABELS cpu)
