# Tests check_coverage.cmake: it fails until, between them, the processes have run every kernel.
# Takes TESTS, the test program, and FOLDER.
cmake_minimum_required(VERSION 3.25)

function(expect verdict)
    execute_process(COMMAND ${CMAKE_COMMAND} -DFOLDER=${FOLDER} -P ${CMAKE_CURRENT_LIST_DIR}/../check_coverage.cmake
                    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
    if(NOT "status ${status}: ${output}" MATCHES "${verdict}")
        message(FATAL_ERROR "Expected \"${verdict}\", but got status ${status}: ${output}")
    endif()
endfunction()

function(run filter)
    execute_process(COMMAND ${TESTS} ${filter} OUTPUT_QUIET ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${FOLDER})
set(ENV{BMM_SIM_COVERAGE} ${FOLDER})
expect("^status 1.*No process")
run(--test-suite=coverage)
expect("^status 1.*never ran.*turnstile")
run(--source-file=*checks.cpp)
expect("^status 1.*never ran.*math_kernel")
run(--test-case=ordinary*)
expect("^status 0.*kernels ran")
