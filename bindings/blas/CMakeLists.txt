# libbmm_blas, which gives libbmm's CPU backend the names of BLAS. It uses only the C ABI.

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/bmm_blas.map)
add_library(bmm_blas SHARED exports.cpp failures.cpp stream.cpp)
add_library(bmm::bmm_blas ALIAS bmm_blas)
target_link_libraries(bmm_blas PRIVATE bmm)
target_link_options(bmm_blas PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete LINKER:--as-needed)
# A preloaded library has to find libbmm by itself.
set_target_properties(bmm_blas PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN"
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${version_script})
