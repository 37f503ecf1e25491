# The drop-in's batches and failures. scripts/check-blas has other projects' tests of its single products.
add_executable(bmm-blas-tests batches.cpp)
target_link_libraries(bmm-blas-tests PRIVATE bmm::bmm_blas bmm_test_main ${CMAKE_DL_LIBS})
set_target_properties(bmm-blas-tests PROPERTIES ENABLE_EXPORTS ON)

add_executable(bmm-blas-alone alone.c)
target_link_libraries(bmm-blas-alone PRIVATE bmm::bmm_blas)

add_test(NAME clients.blas COMMAND bmm-blas-tests)
add_test(NAME clients.blas_process
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-process $<TARGET_FILE:bmm-blas-alone> $<TARGET_FILE:bmm_blas>)
set_tests_properties(clients.blas clients.blas_process PROPERTIES LABELS clients)
