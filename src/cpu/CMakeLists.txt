# The drivers are compiled once, and tiles/ once for each instruction set.

option(BMM_NATIVE_ONLY "Build only the CPU instruction sets that this machine can run" OFF)
option(BMM_EMULATE_AVX512 "For tests: build the AVX-512 kernels from plain C++ that runs on AVX2" OFF)
mark_as_advanced(BMM_EMULATE_AVX512)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB tiles CONFIGURE_DEPENDS tiles/*.cpp)
list(REMOVE_ITEM sources ${tiles})
# These tiles are for a unit that only one set has.
file(GLOB tiles_of_avx512 CONFIGURE_DEPENDS tiles/amx_*.cpp tiles/bfloat_dot.cpp)
file(GLOB tiles_of_neon CONFIGURE_DEPENDS tiles/mmla_*.cpp)
list(REMOVE_ITEM tiles ${tiles_of_avx512} ${tiles_of_neon})
bmm_add_part(bmm_cpu ${sources})
target_link_libraries(bmm_cpu PUBLIC ${CMAKE_DL_LIBS})
# Every fused multiply-add is written out, so that bits do not depend on the optimiser.
target_compile_options(bmm_cpu PRIVATE -ffp-contract=off)
# Vector loads of a struct that was just written field by field stall, which tiny products would feel.
target_compile_options(bmm_cpu PRIVATE -fno-tree-slp-vectorize)

# Compiles the kernels for the set `name`, with isa/`header`.hpp and the remaining arguments as flags.
function(bmm_add_instruction_set name header vector_bytes)
    bmm_add_part(bmm_cpu_${name} ${tiles} ${tiles_of_${name}})
    target_compile_definitions(bmm_cpu_${name} PRIVATE
        BMM_ISA=${name} BMM_ISA_NAME="${name}" BMM_ISA_SET=${name}_set BMM_ISA_HEADER="cpu/isa/${header}.hpp"
        BMM_VECTOR_BYTES=${vector_bytes})
    # No vector crosses a boundary between sets, so its calling convention does not matter.
    # A short loop that straddles a 64-byte line runs up to a third slower.
    target_compile_options(bmm_cpu_${name} PRIVATE -ffp-contract=off -Wno-psabi -falign-loops=64 ${ARGN})
    string(TOUPPER ${name} upper_name)
    target_compile_definitions(bmm_cpu PRIVATE BMM_WITH_${upper_name})
endfunction()

# Sets `result` to whether to build for a feature, named as in /proc/cpuinfo.
function(bmm_builds_for feature result)
    set(${result} ON PARENT_SCOPE)
    if(BMM_NATIVE_ONLY)
        file(STRINGS /proc/cpuinfo found REGEX "^flags.* ${feature}( |$)" LIMIT_COUNT 1)
        if(NOT found)
            set(${result} OFF PARENT_SCOPE)
        endif()
    endif()
endfunction()

bmm_add_instruction_set(portable portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set(avx2_flags -mavx2 -mfma -mf16c -mbmi2 -mtune=haswell)
    bmm_builds_for(avx2 with_avx2)
    bmm_builds_for(avx512vl with_avx512)
    if(with_avx2)
        bmm_add_instruction_set(avx2 avx2 32 ${avx2_flags})
    endif()
    if(BMM_EMULATE_AVX512)
        bmm_add_instruction_set(avx512 avx512_emulated 64 ${avx2_flags} -O1)
        target_compile_definitions(bmm_cpu PRIVATE BMM_EMULATE_AVX512)
    elseif(with_avx512)
        bmm_add_instruction_set(avx512 avx512 64 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    # Before it allocates registers, g++ would move loads so far ahead that sums spill.
    bmm_add_instruction_set(neon neon 16 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
