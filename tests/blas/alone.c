/* A program with no xerbla. It multiplies with the lda that it is given, and prints how many threads that
 * started. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

void cblas_sgemm(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha, const float* a,
                 int lda, const float* b, int ldb, float beta, float* c, int ldc);

enum { kSide = 600, kRowMajor = 101, kNoTranspose = 111 };

static int thread_count(void) {
    DIR* const tasks = opendir("/proc/self/task");
    if (tasks == NULL) exit(EXIT_FAILURE);
    int count = 0;
    for (const struct dirent* task = readdir(tasks); task != NULL; task = readdir(tasks))
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(int count, char** arguments) {
    static float a[kSide * kSide], c[kSide * kSide];
    const int lda = count > 1 ? (int)strtol(arguments[1], NULL, 10) : kSide, before = thread_count();
    cblas_sgemm(kRowMajor, kNoTranspose, kNoTranspose, kSide, kSide, kSide, 1, a, lda, a, kSide, 0, c, kSide);
    printf("%d\n", thread_count() - before);
    return 0;
}
