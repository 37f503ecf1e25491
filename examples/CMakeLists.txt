# Each example checks its own results, so each is also a test. The `demo` target runs them all.

set(examples ones strided_batched chosen_tile attention element_matrices planned_steps quantised_layer transformer_layer)
set(demo_commands)
foreach(example IN LISTS examples)
    add_executable(example-${example} ${example}.c)
    set_target_properties(example-${example} PROPERTIES OUTPUT_NAME ${example})
    target_link_libraries(example-${example} PRIVATE bmm::bmm m)
    add_test(NAME example.${example} COMMAND example-${example})
    set_tests_properties(example.${example} PROPERTIES LABELS examples)
    list(APPEND demo_commands COMMAND example-${example})
endforeach()
add_custom_target(demo ${demo_commands} USES_TERMINAL COMMENT "Running the examples")

# The manual's examples. scripts/check-consumers builds those that need another toolchain.
foreach(source c/quick_start.c c/host_arrays.c cpp/quick_start.cpp cpp/experts.cpp)
    string(REGEX REPLACE "/(.*)\\..*" "-\\1" example ${source})
    add_executable(example-${example} ${source})
    target_link_libraries(example-${example} PRIVATE bmm::bmm m)
    add_test(NAME example.${example} COMMAND example-${example})
    set_tests_properties(example.${example} PROPERTIES LABELS examples)
endforeach()
