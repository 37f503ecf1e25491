add_executable(bmm-sample-tests sample.cpp)
target_link_libraries(bmm-sample-tests PRIVATE bmm_test_main)
target_compile_options(bmm-sample-tests PRIVATE -O0)
add_test(NAME runner.counts COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_counts.py $<TARGET_FILE:bmm-sample-tests>)
