// OpenBLAS and MKL, through CBLAS: gemm and gemv, in a loop or batched, and MKL's generated kernels.
#include <array>
#include <complex>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "cpu/peer.hpp"
#include "shared_library.hpp"

namespace bench {
namespace {

template <typename T>
struct Cblas {
    static constexpr bool kReal = std::is_floating_point_v<T>;
    using Scalar = std::conditional_t<kReal, T, const T*>;
    using Gemm = void(int, int, int, int, int, int, Scalar, const T*, int, const T*, int, Scalar, T*, int);
    using GemmBatch = void(int, int, int, int, int, int, Scalar, const T*, int, int, const T*, int, int,
                           Scalar, T*, int, int, int);
    using Gemv = void(int, int, int, int, Scalar, const T*, int, const T*, int, Scalar, T*, int);
    using GemvBatch = void(int, int, int, int, Scalar, const T*, int, int, const T*, int, int, Scalar, T*,
                           int, int, int);
    using JitCreate = int(void**, int, int, int, int, int, int, Scalar, int, int, Scalar, int);
    using JitKernel = void(void*, const T*, const T*, T*);

    static constexpr std::array<T, 2> kZeroAndOne{T(0), T(1)};
    static Scalar scalar(int value) {
        if constexpr (kReal) {
            return kZeroAndOne[value];
        } else {
            return &kZeroAndOne[value];
        }
    }
};

class BlasPeer : public Peer {
public:
    // The batched calls are used for products of more than `batched_above` terms.
    BlasPeer(const SharedLibrary& library, std::string version, double batched_above, const PeerSetup& setup)
        : library_(library),
          version_(std::move(version)),
          batched_above_(batched_above),
          team_(setup.team),
          threaded_(setup.own_threads > 1) {}

    std::string version() override { return version_; }

    std::vector<Method> methods(const Job& job) override {
        // The batched calls index with 32 bits.
        if (!job.is_plain_blas || std::max({job.a_bytes, job.b_bytes, job.c_bytes}) / 4 > INT32_MAX)
            return {};
        switch (job.call.dtype) {
            case BMM_F32: return typed_methods<float>(job, "s");
            case BMM_F64: return typed_methods<double>(job, "d");
            case BMM_C64: return typed_methods<std::complex<float>>(job, "c");
            default: return typed_methods<std::complex<double>>(job, "z");
        }
    }

private:
    template <typename T>
    std::vector<Method> typed_methods(const Job& job, const std::string& letter) {
        std::vector<Method> methods;
        add_gemm<T>(job, "cblas_" + letter + "gemm", methods);
        if (is_gemv(job.call)) add_gemv<T>(job, "cblas_" + letter + "gemv", methods);
        if (job.call.batch > 1 && !threaded_) add_jit<T>(job, letter + "gemm", methods);
        return methods;
    }

    // A team's peer is single-threaded, so its batched call would use one thread of several.
    bool wants_batched_call(const Job& job) const {
        const double terms = static_cast<double>(job.call.m * job.call.n) * job.call.k;
        return job.call.batch > 1 && team_.threads() == 1 && terms > batched_above_;
    }

    std::string loop_name(const std::string& function) const {
        return function + (threaded_ ? ", threaded" : team_.threads() > 1 ? ", spread" : "");
    }

    template <typename T>
    void add_gemm(const Job& job, const std::string& name, std::vector<Method>& methods) {
        using Blas = Cblas<T>;
        methods.push_back({loop_name(name), [this, job, gemm = library_.get<typename Blas::Gemm>(name)] {
                               const BlasCall& call = job.call;
                               for_each_product<T>(team_, job, [&](const T* a, const T* b, T* c) {
                                   gemm(BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n, call.k,
                                        Blas::scalar(1), a, call.lda, b, call.ldb, Blas::scalar(0), c,
                                        call.ldc);
                               });
                           }});
        auto* batched = library_.find<typename Blas::GemmBatch>(name + "_batch_strided");
        if (batched == nullptr || !wants_batched_call(job)) return;
        methods.push_back({name + "_batch_strided", [job, batched] {
                               const BlasCall& call = job.call;
                               batched(BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n, call.k,
                                       Blas::scalar(1), reinterpret_cast<T*>(job.a), call.lda, call.stride_a,
                                       reinterpret_cast<T*>(job.b), call.ldb, call.stride_b, Blas::scalar(0),
                                       reinterpret_cast<T*>(job.c), call.ldc, call.stride_c, call.batch);
                           }});
    }

    template <typename T>
    void add_gemv(Job job, const std::string& name, std::vector<Method>& methods) {
        using Blas = Cblas<T>;
        const GemvCall form = as_gemv(job.call);
        const int transpose = form.transposed ? BMM_TRANS : BMM_NO_TRANS;
        if (!form.matrix_is_a) {
            std::swap(job.a, job.b);
            std::swap(job.call.stride_a, job.call.stride_b);
        }
        methods.push_back(
            {loop_name(name), [this, job, form, transpose, gemv = library_.get<typename Blas::Gemv>(name)] {
                 for_each_product<T>(team_, job, [&](const T* matrix, const T* x, T* y) {
                     gemv(BMM_ROW_MAJOR, transpose, form.rows, form.columns, Blas::scalar(1), matrix,
                          form.leading, x, 1, Blas::scalar(0), y, form.y_step);
                 });
             }});
        auto* batched = library_.find<typename Blas::GemvBatch>(name + "_batch_strided");
        if (batched == nullptr || !wants_batched_call(job)) return;
        methods.push_back({name + "_batch_strided", [job, form, transpose, batched] {
                               batched(BMM_ROW_MAJOR, transpose, form.rows, form.columns, Blas::scalar(1),
                                       reinterpret_cast<T*>(job.a), form.leading, job.call.stride_a,
                                       reinterpret_cast<T*>(job.b), 1, job.call.stride_b, Blas::scalar(0),
                                       reinterpret_cast<T*>(job.c), form.y_step, job.call.stride_c,
                                       job.call.batch);
                           }});
    }

    // Generating the kernel is not timed.
    template <typename T>
    void add_jit(const Job& job, const std::string& gemm, std::vector<Method>& methods) {
        using Blas = Cblas<T>;
        auto* create = library_.find<typename Blas::JitCreate>("mkl_cblas_jit_create_" + gemm);
        if (create == nullptr) return;
        const BlasCall& call = job.call;
        void* handle = nullptr;
        const int status = create(&handle, BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n, call.k,
                                  Blas::scalar(1), call.lda, call.ldb, Blas::scalar(0), call.ldc);
        const std::shared_ptr<void> jitter(handle, library_.get<int(void*)>("mkl_jit_destroy"));
        if (status != 0) return;
        auto* kernel = library_.get<typename Blas::JitKernel*(void*)>("mkl_jit_get_" + gemm + "_ptr")(handle);
        methods.push_back({loop_name("jit " + gemm), [this, job, jitter, kernel] {
                               for_each_product<T>(team_, job, [&](const T* a, const T* b, T* c) {
                                   kernel(jitter.get(), a, b, c);
                               });
                           }});
    }

    SharedLibrary library_;
    std::string version_;
    double batched_above_;
    Team& team_;
    bool threaded_;
};

}  // namespace

std::unique_ptr<Peer> load_openblas(const PeerSetup& setup) {
    const SharedLibrary library(setup.folder + "libopenblas.so.0");
    // Up to here, the batched call of 0.3.34's builds for several processors crashes in its small-matrix
    // path.
    constexpr double kSmallMatrixTerms = 100 * 100 * 100;
    // The configuration names the processor whose kernels were picked.
    return std::make_unique<BlasPeer>(library, library.get<const char*()>("openblas_get_config")(),
                                      kSmallMatrixTerms, setup);
}

std::unique_ptr<Peer> load_mkl(const PeerSetup& setup) {
    if (setup.own_threads == 1) setenv("MKL_THREADING_LAYER", "SEQUENTIAL", 1);
    const SharedLibrary library(setup.folder + "libmkl_rt.so");
    std::array<char, 200> text{};
    library.get<void(char*, int)>("MKL_Get_Version_String")(text.data(), text.size() - 1);
    const std::string version = text.data();
    return std::make_unique<BlasPeer>(library, version.substr(0, version.find("-Product")), 0, setup);
}

}  // namespace bench
