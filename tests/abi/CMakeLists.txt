# The part of the ABI lock that needs no other tools; scripts/check-abi has the rest. See docs/api.md.

add_executable(bmm-client-1.0 v1.0/client.c)
target_link_libraries(bmm-client-1.0 PRIVATE bmm::bmm)
add_test(NAME clients.release_1.0 COMMAND bmm-client-1.0)
set_tests_properties(clients.release_1.0 PROPERTIES LABELS clients)

# It fails by not compiling.
add_library(bmm_abi_layout OBJECT layout.c)
target_include_directories(bmm_abi_layout PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(bmm_abi_layout PROPERTIES C_STANDARD 11)
