/* Lets a test question and steer the simulator. The functions live in the stand-in CUDA runtime, so find
 * them with BMM_SIM_FIND, which gives NULL on a real GPU:
 *
 *     if (auto last_launch = BMM_SIM_FIND(bmm_sim_last_launch)) { ... }
 *
 * None of them runs queued work: synchronise first. Returned strings last until the same thread calls the
 * same function again. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define BMM_SIM_FIND(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

#ifdef __cplusplus
extern "C" {
#endif

/* The latest violation's report, or "" if there has been none since the last reset. */
const char* bmm_sim_last_report(void);

/* Clears the sticky error, the report, this thread's last error and any planned failure. */
void bmm_sim_reset(void);

typedef struct bmm_sim_launch {
    const char* kernel; /* demangled; lasts as long as the process */
    unsigned grid[3], block[3], cluster[3];
    int ptx_target;                      /* 90 for sm_90 and sm_90a */
    uint64_t shared_bytes;               /* static and dynamic, per block */
    uint64_t instructions;               /* executed, counted once per warp */
    uint64_t load_bytes, load_sectors;   /* global: bytes that threads asked for, 32-byte sectors moved */
    uint64_t store_bytes, store_sectors; /* likewise */
    uint64_t bank_conflicts;             /* extra passes through shared memory */
    int starts_early;                    /* 1 if it may start before the kernel ahead of it has finished */
} bmm_sim_launch;

/* Describes the kernel that ran last. Returns 0 if none has. */
int bmm_sim_last_launch(bmm_sim_launch* launch);

typedef struct bmm_sim_instruction {
    const char* text; /* PTX, not terminated */
    int text_length;
    uint64_t executions; /* by warps: those of a main loop have the highest counts */
    uint64_t bank_conflicts;
} bmm_sim_instruction;

/* Lists up to `capacity` of the instructions that the last kernel executed, in program order. Returns how
 * many there are. */
size_t bmm_sim_last_instructions(bmm_sim_instruction* instructions, size_t capacity);

/* How often the last kernel's warps executed opcodes that start with `prefix`, such as "ld.global". */
uint64_t bmm_sim_opcode_count(const char* prefix);

typedef struct bmm_sim_usage {
    uint64_t launches;         /* kernels that have run */
    uint64_t cublas_products;  /* cuBLAS products that have run */
    uint64_t synchronizations; /* calls that made the host wait for a stream, an event or a device */
    uint64_t allocations;      /* allocation calls that succeeded */
    uint64_t live_bytes;       /* device, managed and pinned */
    uint64_t live_streams, live_events, live_pools, live_cublas_handles;
    uint64_t context_retains; /* of primary contexts */
    uint64_t thread_contexts; /* the height of this thread's stack of contexts */
} bmm_sim_usage;

void bmm_sim_get_usage(bmm_sim_usage* usage);

/* Makes the nth call from now (1 is the next) of the runtime, driver or cuBLAS function `name` do nothing and
 * return `error`; 0 picks that interface's out-of-memory error. A null name counts every call except those
 * that release or restore something, and BMM_SIM_RELEASES counts only those. cudaErrorIllegalAddress stands
 * for a fault on the device just before that call, and so is sticky. */
void bmm_sim_fail_call(const char* name, int nth, int error);
#define BMM_SIM_RELEASES "releases"

/* What is left of the `nth` given to bmm_sim_fail_call: 0 once the failure has happened. */
int bmm_sim_failure_pending(void);

/* The registered kernels that have not run in this process, one name a line. */
const char* bmm_sim_unrun_kernels(void);

/* Decodes every registered kernel for every PTX target that it was built for. Returns how many decoded, or -1
 * after reporting each that did not. */
int bmm_sim_decode_all(void);

#ifdef __cplusplus
}
#endif
