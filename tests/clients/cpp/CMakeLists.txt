# Tests of <bmm/bmm.hpp>, on the CPU.
add_executable(bmm-cpp-tests wrapper.cpp)
target_link_libraries(bmm-cpp-tests PRIVATE bmm::bmm bmm_test_main)
# The header is compiled with its users' warnings, which may be stricter than the library's.
target_compile_options(bmm-cpp-tests PRIVATE -O0 -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast)
add_test(NAME clients.cpp COMMAND bmm-cpp-tests)
set_tests_properties(clients.cpp PROPERTIES LABELS clients)
