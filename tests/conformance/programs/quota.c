/* Prints a CPU context's default thread count in a container with a quota of one CPU, by standing in for the
 * function through which C++ streams open files. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <bmm/bmm.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char* const files[][2] = {{"/proc/self/mountinfo", "1 1 0:1 / /quota rw - cgroup2 cgroup2 rw\n"},
                                       {"/proc/self/cgroup", "0::/\n"},
                                       {"/quota/cpu.max", "100000 100000\n"}};

FILE* fopen64(const char* path, const char* mode) {
    for (size_t i = 0; i < sizeof files / sizeof files[0]; ++i) {
        if (strcmp(path, files[i][0]) != 0) continue;
        const int file = memfd_create(path, 0);
        return pwrite(file, files[i][1], strlen(files[i][1]), 0) > 0 ? fdopen(file, mode) : NULL;
    }
    FILE* (*original)(const char*, const char*) = NULL;
    *(void**)&original = dlsym(RTLD_NEXT, "fopen64");
    return original(path, mode);
}

int main(void) {
    bmm_context* context = NULL;
    if (bmm_context_create("cpu", NULL, &context) != BMM_OK) return 1;
    printf("%d\n", (int)bmm_context_threads(context));
    bmm_context_release(context);
    return 0;
}
