if(NOT BMM_WITH_CUDA)
    bmm_add_part(bmm_cuda without_toolkit.cpp)
    return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
bmm_add_part(bmm_cuda ${kernels} cost.cpp cublas_library.cpp cublas_row.cpp cuda_device.cpp cuda_queue.cpp gpu.cpp
             kernel_table.cpp launch.cpp notifier.cpp refusals.cpp tiling.cpp)

set(built_for_sm90a 0)
if("90a" IN_LIST CMAKE_CUDA_ARCHITECTURES OR "90a-real" IN_LIST CMAKE_CUDA_ARCHITECTURES)
    set(built_for_sm90a 1)
endif()

add_library(bmm_cuda_settings INTERFACE)
target_include_directories(bmm_cuda_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(bmm_cuda_settings INTERFACE BMM_BUILT_FOR_SM90A=${built_for_sm90a})
target_compile_options(bmm_cuda_settings INTERFACE
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;-Xptxas=-warn-spills,-warn-lmem-usage>")
target_link_libraries(bmm_cuda PUBLIC bmm_cuda_settings ${CMAKE_DL_LIBS})
