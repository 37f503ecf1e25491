# Tests of the library as other programs meet it: installed, linked and loaded.

if(BMM_BENCH)
    set(installed_bench ${CMAKE_INSTALL_BINDIR}/bmm-bench)
    set(programs $<TARGET_FILE:bmm-bench>)
endif()
if(BMM_CUDA_RUNTIME STREQUAL "CUDA::cudart")
    set(also_needed cudart)
endif()

add_test(NAME clients.installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-installed
         ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${PROJECT_VERSION} ${installed_bench})
add_test(NAME clients.linkage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-linkage
         ${PROJECT_SOURCE_DIR}/include/bmm/bmm.h $<TARGET_FILE:bmm> ${programs})
set_tests_properties(clients.installed clients.linkage PROPERTIES LABELS clients
                     ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${CMAKE_C_FLAGS};ALSO_NEEDED=${also_needed}")

add_subdirectory(cpp)

add_test(NAME docs.current COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-docs)
add_test(NAME docs.stale COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-docs stale_page.md
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(docs.current docs.stale PROPERTIES LABELS docs)
set_tests_properties(docs.stale PROPERTIES PASS_REGULAR_EXPRESSION
                     "^stale_page.md:9: the code differs.*:15: there is no file.*:20: no fenced code")

add_test(NAME docs.layers COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-layers)
add_test(NAME docs.tangled COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-layers ${CMAKE_CURRENT_SOURCE_DIR}/tangled)
set_tests_properties(docs.layers docs.tangled PROPERTIES LABELS docs)
set_tests_properties(docs.tangled PROPERTIES PASS_REGULAR_EXPRESSION
                     "^src/stray: is not in[^\n]*\nsrc/low/low.hpp:1: may not.*low.hpp:2: may not.*src/gone: is in the table")
