add_library(bmm_bench_shapes STATIC
    any_call.cpp combination.cpp cpu_regimes.cpp element.cpp gpu_regimes.cpp layout.cpp shape.cpp shapes_file.cpp varied.cpp)
target_include_directories(bmm_bench_shapes PUBLIC ${PROJECT_SOURCE_DIR}/bench ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(bmm_bench_shapes PUBLIC fmt::fmt-header-only)
set_source_files_properties(any_call.cpp combination.cpp cpu_regimes.cpp gpu_regimes.cpp shape.cpp shapes_file.cpp
                            varied.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Reads sweeps and fits records, for bmm-bench and for the tests of the built-in records.
add_library(bmm_bench_fit STATIC ../calibrate/record.cpp ../calibrate/rules.cpp ../calibrate/samples.cpp
            ../sweep/sweep_reader.cpp)
target_link_libraries(bmm_bench_fit PUBLIC bmm_bench_shapes PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(../calibrate/record.cpp ../sweep/sweep_reader.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(../calibrate/rules.cpp PROPERTIES COMPILE_OPTIONS -O2)
