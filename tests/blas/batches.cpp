// Each batched routine of the drop-in, in both spellings, against a loop of its single products, which the
// reference testers check. Values are small integers, so every order of summation gives the same result.
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <array>
#include <complex>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int kRowMajor = 101, kColumnMajor = 102, kNoTranspose = 111;
constexpr int kRoom = 64, kItems = 7;  // elements for each item

struct Complaint {
    std::string routine;
    int position;
    bool operator==(const Complaint&) const = default;
};

std::vector<Complaint>& complaints() {
    static std::vector<Complaint> list;
    return list;
}

template <class T>
constexpr const char* kLetter =
    std::is_floating_point_v<T> ? (sizeof(T) == 4 ? "s" : "d") : (sizeof(T) == 8 ? "c" : "z");

// Calls a routine as a program with no header would. `?` in the name is the type's letter.
template <class T, class... Arguments>
void call(std::string name, Arguments... arguments) {
    name.replace(name.find('?'), 1, kLetter<T>);
    void* const routine = dlsym(RTLD_DEFAULT, name.c_str());
    REQUIRE(routine != nullptr);
    reinterpret_cast<void (*)(Arguments...)>(routine)(arguments...);
}

template <class T>
auto scalar(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
        return value;
    } else {
        return &value;
    }
}

template <class T>
T any(std::mt19937& random) {
    const auto part = [&] { return static_cast<float>(random() % 5) - 2; };
    if constexpr (std::is_floating_point_v<T>) {
        return part();
    } else {
        return {part(), part()};
    }
}

// Two groups, of three items and of four, with the arrays that the routines take.
template <class T>
struct Batch {
    Batch(std::mt19937& random, bool is_gemv) : a(kRoom * kItems), b(a), c(a) {
        for (std::vector<T>* values : {&a, &b, &c}) {
            for (T& value : *values) value = any<T>(random);
        }
        for (int g = 0; g < 2; ++g) {
            for (int* size : {&m[g], &n[g], &k[g]}) *size = static_cast<int>(random() % 6);
            for (int* ld : {&lda[g], &ldb[g], &ldc[g]}) *ld = 5 + static_cast<int>(random() % 3);
            if (is_gemv && random() % 2 == 0) ldb[g] = -ldb[g], ldc[g] = -1;
            for (int side = 0; side < 2; ++side) {
                const int kind = static_cast<int>(random() % 6);
                trans[side][g] = kNoTranspose + kind % 3;
                letters[side][g] = "NTCntc"[kind];
            }
            alpha[g] = any<T>(random);
            beta[g] = any<T>(random);
        }
    }

    // The pointers go backwards through memory.
    std::array<T*, kItems> list(std::vector<T>& values) const {
        std::array<T*, kItems> pointers{};
        for (int i = 0; i < kItems; ++i) pointers[i] = &values[(kItems - 1 - i) * kRoom];
        return pointers;
    }

    void run_one(bool is_gemv, int layout, int g, const T* of_a, const T* of_b, T* of_c) const {
        is_gemv ? call<T>("cblas_?gemv", layout, trans[0][g], m[g], n[g], scalar(alpha[g]), of_a, lda[g],
                          of_b, ldb[g], scalar(beta[g]), of_c, ldc[g])
                : call<T>("cblas_?gemm", layout, trans[0][g], trans[1][g], m[g], n[g], k[g], scalar(alpha[g]),
                          of_a, lda[g], of_b, ldb[g], scalar(beta[g]), of_c, ldc[g]);
    }

    // A layout of 0 means Fortran's spelling.
    void run_groups(bool is_gemv, int layout, T** of_a, T** of_b, T** of_c) const {
        if (is_gemv && layout == 0)
            return call<T>("?gemv_batch_", letters[0], m, n, alpha, of_a, lda, of_b, ldb, beta, of_c, ldc,
                           &groups, sizes);
        if (is_gemv)
            return call<T>("cblas_?gemv_batch", layout, trans[0], m, n, alpha, of_a, lda, of_b, ldb, beta,
                           of_c, ldc, groups, sizes);
        if (layout == 0)
            return call<T>("?gemm_batch_", letters[0], letters[1], m, n, k, alpha, of_a, lda, of_b, ldb, beta,
                           of_c, ldc, &groups, sizes);
        call<T>("cblas_?gemm_batch", layout, trans[0], trans[1], m, n, k, alpha, of_a, lda, of_b, ldb, beta,
                of_c, ldc, groups, sizes);
    }

    // With the first group's sizes. All items share their B.
    void run_strided(bool is_gemv, int layout, T* of_c, int stride_c) const {
        const int stride_a = kRoom, stride_b = 0;
        const T *of_a = a.data(), *of_b = b.data();
        if (is_gemv && layout == 0)
            return call<T>("?gemv_batch_strided_", letters[0], m, n, alpha, of_a, lda, &stride_a, of_b, ldb,
                           &stride_b, beta, of_c, ldc, &stride_c, sizes);
        if (is_gemv)
            return call<T>("cblas_?gemv_batch_strided", layout, trans[0][0], m[0], n[0], scalar(alpha[0]),
                           of_a, lda[0], stride_a, of_b, ldb[0], stride_b, scalar(beta[0]), of_c, ldc[0],
                           stride_c, sizes[0]);
        if (layout == 0)
            return call<T>("?gemm_batch_strided_", letters[0], letters[1], m, n, k, alpha, of_a, lda,
                           &stride_a, of_b, ldb, &stride_b, beta, of_c, ldc, &stride_c, sizes);
        call<T>("cblas_?gemm_batch_strided", layout, trans[0][0], trans[1][0], m[0], n[0], k[0],
                scalar(alpha[0]), of_a, lda[0], stride_a, of_b, ldb[0], stride_b, scalar(beta[0]), of_c,
                ldc[0], stride_c, sizes[0]);
    }

    std::vector<T> a, b, c;
    int groups = 2, sizes[2] = {3, 4};
    int trans[2][2]{}, m[2]{}, n[2]{}, k[2]{};
    int lda[2]{}, ldb[2]{}, ldc[2]{};  // the last two are a gemv's increments
    char letters[2][2]{};
    T alpha[2]{}, beta[2]{};
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void xerbla_(const char* routine, const int* position, size_t length) {
    complaints().push_back({{routine, length}, *position});
}

// Keeps the linker from dropping a library that is otherwise only looked up.
extern "C" void cblas_sgemv(int, int, int, int, float, const float*, int, const float*, int, float, float*,
                            int);

TEST_CASE("a gemv with an empty A leaves y alone") {
    float y[] = {1, 2};
    cblas_sgemv(kRowMajor, kNoTranspose, 2, 0, 1, nullptr, 1, nullptr, 1, 0, y, 1);
    CHECK((y[0] == 1 && y[1] == 2));
}

TEST_CASE_TEMPLATE("an input that is also the output is read as it was", T, float, std::complex<double>) {
    std::mt19937 random(3);
    for (int turn = 0; turn < 400; ++turn) {
        const bool is_gemv = turn % 2 == 0, is_a = turn % 3 != 0, is_b = turn % 3 != 1;
        const int layout = turn % 4 < 2 ? kRowMajor : kColumnMajor;
        const Batch<T> batch(random, is_gemv);
        std::vector<T> right = batch.c, result = batch.c;
        batch.run_one(is_gemv, layout, 0, (is_a ? batch.c : batch.a).data(),
                      (is_b ? batch.c : batch.b).data(), right.data());
        batch.run_one(is_gemv, layout, 0, is_a ? result.data() : batch.a.data(),
                      is_b ? result.data() : batch.b.data(), result.data());
        CHECK_MESSAGE((result == right), "turn ", turn);
    }
    CHECK(complaints().empty());
}

TEST_CASE_TEMPLATE("a batch gives what a loop would, even if its outputs are its inputs or one another", T,
                   float, double, std::complex<float>, std::complex<double>) {
    std::mt19937 random(1);
    for (int turn = 0; turn < 600; ++turn) {
        const bool is_gemv = turn % 2 == 0, overlaps = turn % 5 == 0;
        const int layout = std::array{0, kRowMajor, kColumnMajor}[turn % 3],
                  of_loop = layout == 0 ? kColumnMajor : layout;
        Batch<T> batch(random, is_gemv);
        std::vector<T> right = batch.c, result = batch.c;
        INFO("turn ", turn);

        const int stride = overlaps ? 0 : kRoom;
        for (int i = 0; i < batch.sizes[0]; ++i)
            batch.run_one(is_gemv, of_loop, 0, &batch.a[i * kRoom], batch.b.data(), &right[i * stride]);
        batch.run_strided(is_gemv, layout, result.data(), stride);
        CHECK((result == right));

        right = result = batch.c;
        auto a = batch.list(batch.a), b = batch.list(batch.b), c = batch.list(right);
        for (int i = 0; i < kItems; ++i)
            batch.run_one(is_gemv, of_loop, i < batch.sizes[0] ? 0 : 1, a[i], overlaps ? c[i] : b[i], c[i]);
        c = batch.list(result);
        batch.run_groups(is_gemv, layout, a.data(), overlaps ? c.data() : b.data(), c.data());
        CHECK((result == right));
    }
    CHECK(complaints().empty());
}

TEST_CASE("a bad argument of a batch goes to xerbla by its position, and nothing is written") {
    struct Fault {
        bool is_gemv, is_strided;
        void (*plant)(Batch<float>&);
        int position;  // in Fortran
    };
    const Fault faults[] = {
        {false, false, [](Batch<float>& batch) { batch.trans[1][1] = 0, batch.letters[1][1] = 'x'; }, 2},
        {false, false, [](Batch<float>& batch) { batch.ldc[1] = 0; }, 13},
        {false, false, [](Batch<float>& batch) { batch.groups = -1; }, 14},
        {false, false, [](Batch<float>& batch) { batch.sizes[1] = -1; }, 15},
        {true, false, [](Batch<float>& batch) { batch.ldb[1] = 0; }, 8},
        {true, false, [](Batch<float>& batch) { batch.sizes[1] = -1; }, 13},
        {false, true, [](Batch<float>& batch) { batch.ldb[0] = 0; }, 11},
        {false, true, [](Batch<float>& batch) { batch.sizes[0] = -1; }, 17},
        {true, true, [](Batch<float>& batch) { batch.ldc[0] = 0; }, 13}};
    std::mt19937 random(2);
    for (const Fault& fault : faults) {
        for (const int layout : {0, kRowMajor}) {
            Batch<float> batch(random, fault.is_gemv);
            fault.plant(batch);
            std::vector<float> result = batch.c;
            fault.is_strided ? batch.run_strided(fault.is_gemv, layout, result.data(), kRoom)
                             : batch.run_groups(fault.is_gemv, layout, batch.list(batch.a).data(),
                                                batch.list(batch.b).data(), batch.list(result).data());
            const std::string name = layout == 0
                                         ? std::string(fault.is_gemv ? "SGEMV" : "SGEMM") +
                                               (fault.is_strided ? "_BATCH_STRIDED" : "_BATCH")
                                         : std::string(fault.is_gemv ? "cblas_sgemv" : "cblas_sgemm") +
                                               (fault.is_strided ? "_batch_strided" : "_batch");
            INFO(name, " ", fault.position);
            CHECK((complaints() == std::vector<Complaint>{{name, fault.position + (layout == 0 ? 0 : 1)}}));
            CHECK((result == batch.c));
            complaints().clear();
        }
    }
}
