# Runs bmm-bench as a user would. The tests look at results and messages, never at times.

find_package(Python3 3.9 COMPONENTS Interpreter)

add_library(bmm_bench_faulty SHARED faulty.c)
target_include_directories(bmm_bench_faulty PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(bmm_bench_faulty PRIVATE -Wno-unused-parameter)
set_target_properties(bmm_bench_faulty PROPERTIES OUTPUT_NAME openblas SUFFIX .so.0 LIBRARY_OUTPUT_DIRECTORY faulty/lib)

add_library(bmm_bench_faulty_layers SHARED faulty_layers.c)
target_include_directories(bmm_bench_faulty_layers PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(bmm_bench_faulty_layers PRIVATE -Wno-unused-parameter)
target_link_libraries(bmm_bench_faulty_layers PRIVATE bmm::bmm)
set_target_properties(bmm_bench_faulty_layers PROPERTIES OUTPUT_NAME mkl_rt LIBRARY_OUTPUT_DIRECTORY faulty/layers/lib)

function(bmm_add_bench_test name script class program library)
    add_test(NAME bench.${name} COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${class})
    set_tests_properties(bench.${name} PROPERTIES LABELS "bench;${name}" ENVIRONMENT
        "BENCH=$<TARGET_FILE:${program}>;LIBRARY=$<TARGET_FILE:${library}>;FAULTY_PREFIX=${CMAKE_CURRENT_BINARY_DIR}/faulty;${ARGN}")
    if(NOT Python3_FOUND)
        set_tests_properties(bench.${name} PROPERTIES DISABLED ON)
    endif()
endfunction()

bmm_add_bench_test(cpu test_bench.py OnCpu bmm-bench bmm)
bmm_add_bench_test(layers test_layers.py OnCpu bmm-bench bmm)

if(TARGET bmm_sim_cudart AND CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)(7.|8.|90)")
    # The simulator stands in for the shared runtime, so this copy links that one.
    add_executable(bmm-bench-sim)
    target_link_libraries(bmm-bench-sim PRIVATE bmm_bench_objects bmm::bmm CUDA::cudart)
    bmm_add_bench_test(sim test_bench.py OnSimulator bmm-bench-sim bmm_on_simulator
                       LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
    bmm_add_bench_test(layers_sim test_layers.py OnSimulator bmm-bench-sim bmm_on_simulator
                       LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
    set_tests_properties(bench.layers_sim PROPERTIES LABELS "bench;sim")

    add_test(NAME bench.gpu_check COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu_check.py)
    set_tests_properties(bench.gpu_check PROPERTIES LABELS "bench;sim" ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
    if(NOT Python3_FOUND)
        set_tests_properties(bench.gpu_check PROPERTIES DISABLED ON)
    endif()
endif()
