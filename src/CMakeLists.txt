# Each folder is an object library, so that the shared library, the unit tests and the simulator link the same code.

add_library(bmm_internal INTERFACE)
target_include_directories(bmm_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bmm_internal INTERFACE fmt::fmt-header-only Threads::Threads)

# Adds an object library to libbmm.
function(bmm_add_part name)
    add_library(${name} OBJECT ${ARGN})
    target_link_libraries(${name} PUBLIC bmm_internal)
    set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
    set_property(GLOBAL APPEND PROPERTY BMM_PARTS ${name})
endfunction()

# Links every part into `target`, which must also link a CUDA runtime if BMM_WITH_CUDA.
function(bmm_link_parts target)
    get_property(parts GLOBAL PROPERTY BMM_PARTS)
    target_link_libraries(${target} PRIVATE ${parts})
endfunction()

add_subdirectory(core)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(dispatch)
add_subdirectory(runtime)
