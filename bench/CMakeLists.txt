# bmm-bench, which uses only libbmm's public header. Its peers are loaded at run time.

find_package(CLI11 REQUIRED)

add_library(bmm_bench_objects OBJECT calibrate/calibrate.cpp calibrate/probe.cpp cliffs/bound.cpp cliffs/cliffs.cpp
    arguments.cpp build.cpp checker.cpp device.cpp libbmm_call.cpp main.cpp measure.cpp race.cpp report_json.cpp
    report_table.cpp result_file.cpp workload.cpp sweep/sweep.cpp sweep/sweep_file.cpp sweep/trials.cpp
    cpu/blas_peers.cpp cpu/ceilings.cpp cpu/child_process.cpp cpu/cpu_platform.cpp cpu/libxsmm_peer.cpp
    cpu/peer_process.cpp
    layers/contest.cpp layers/decode.cpp layers/ggml_peer.cpp layers/kinds.cpp layers/layers.cpp layers/libbmm_stack.cpp
    layers/limits.cpp layers/mkl_peer.cpp layers/onednn_peer.cpp layers/onnx_model.cpp layers/onnx_peer.cpp
    layers/regimes.cpp layers/report_json.cpp layers/report_table.cpp layers/rivals.cpp layers/stack.cpp
    layers/summary.cpp layers/weights.cpp)
target_link_libraries(bmm_bench_objects
    PUBLIC bmm_bench_fit Threads::Threads ${CMAKE_DL_LIBS}
    PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(bmm_bench_objects PRIVATE BMM_BENCH_CUDA=$<BOOL:${BMM_WITH_CUDA}>)
if(BMM_WITH_CUDA)
    target_sources(bmm_bench_objects PRIVATE
        gpu/cublas_lt.cpp gpu/cublas_peer.cpp gpu/cublas_plan.cpp gpu/gpu_platform.cpp gpu/kernels.cu)
    target_include_directories(bmm_bench_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# Only the timed loops repay the optimiser's time, and the ceilings need it in every build type.
set_source_files_properties(gpu/cublas_lt.cpp gpu/cublas_peer.cpp gpu/gpu_platform.cpp sweep/trials.cpp
                            layers/ggml_peer.cpp layers/libbmm_stack.cpp layers/mkl_peer.cpp layers/onednn_peer.cpp
                            layers/onnx_model.cpp layers/onnx_peer.cpp layers/rivals.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(arguments.cpp build.cpp device.cpp main.cpp measure.cpp report_json.cpp report_table.cpp
                            cliffs/bound.cpp cliffs/cliffs.cpp
                            layers/contest.cpp layers/layers.cpp layers/regimes.cpp layers/report_json.cpp
                            layers/report_table.cpp layers/summary.cpp
                            sweep/sweep.cpp sweep/sweep_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(cpu/ceilings.cpp layers/limits.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

add_executable(bmm-bench)
target_link_libraries(bmm-bench PRIVATE bmm_bench_objects bmm::bmm ${BMM_CUDA_RUNTIME})

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    add_subdirectory(tests)
endif()
