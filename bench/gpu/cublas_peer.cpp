// cuBLAS's own calls: strided, pointer-array and grouped gemm, and gemv.
#include "gpu/cublas_peer.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "shapes/element.hpp"
#include "variable.hpp"

namespace bench {
namespace {

// The header overloads these two names for C++, so decltype cannot give their types.
using StridedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                   const void*, const void*, cudaDataType, int, long long, const void*,
                                   cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                   long long, int, cublasComputeType_t, cublasGemmAlgo_t);
using PointerArrayGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                        const void*, const void* const*, cudaDataType, int,
                                        const void* const*, cudaDataType, int, const void*, void* const*,
                                        cudaDataType, int, int, cublasComputeType_t, cublasGemmAlgo_t);
// That of every type's gemv.
using StridedGemv = cublasStatus_t(cublasHandle_t, cublasOperation_t, int, int, const void*, const void*, int,
                                   long long, const void*, int, long long, const void*, void*, int, long long,
                                   int);

cudaDataType cuda_type(bmm_dtype dtype) {
    switch (dtype) {
        case BMM_F64: return CUDA_R_64F;
        case BMM_F16: return CUDA_R_16F;
        case BMM_BF16: return CUDA_R_16BF;
        case BMM_I8: return CUDA_R_8I;
        case BMM_I32: return CUDA_R_32I;
        case BMM_C64: return CUDA_C_32F;
        case BMM_C128: return CUDA_C_64F;
        case BMM_F8E4M3: return CUDA_R_8F_E4M3;
        case BMM_F8E5M2: return CUDA_R_8F_E5M2;
        default: return CUDA_R_32F;
    }
}

const char* gemv_name(const Shape& shape) {
    if (shape.c_type != shape.a_type) return nullptr;
    switch (shape.a_type) {
        case BMM_F32: return "cublasSgemvStridedBatched";
        case BMM_F64: return "cublasDgemvStridedBatched";
        case BMM_C64: return "cublasCgemvStridedBatched";
        case BMM_C128: return "cublasZgemvStridedBatched";
        case BMM_F16: return "cublasHSHgemvStridedBatched";
        case BMM_BF16: return "cublasTSTgemvStridedBatched";
        default: return nullptr;
    }
}

// BMM_CUBLAS may give libbmm a path; turning libbmm's use of cuBLAS off leaves the peer on.
std::string library_path() {
    std::string setting = variable("BMM_CUBLAS");
    if (setting.find('/') != std::string::npos) return setting;
    return fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
}

// Whether cuBLAS or cuBLASLt has a call with these types and this epilogue.
bool has_call_for(const Shape& shape) {
    if (shape.a_type == BMM_U8 || shape.b_type == BMM_U8) return false;
    const bool both_fp8 = is_fp8(shape.a_type) && is_fp8(shape.b_type);
    if ((shape.a_type != shape.b_type && !both_fp8) || shape.products() > INT32_MAX || shape.bias_c)
        return false;
    if (shape.activation == BMM_ACTIVATION_GELU || shape.activation == BMM_ACTIVATION_SILU) return false;
    if (!shape.has_scales()) return true;
    // Vectors and blocks of scales belong to one product, and come for both inputs or for neither.
    return both_fp8 && (shape.scale_tensor || (shape.products() == 1 && shape.scale_a == shape.scale_b));
}

std::string loop_label(const std::vector<PlacedCall>& calls) {
    return calls.size() > 1 ? fmt::format(", {} calls", calls.size()) : "";
}

}  // namespace

void check_cublas(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) throw Refusal("cuBLAS does not support it");
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(fmt::format("cuBLAS status {}", static_cast<int>(status)));
}

// TF32X3 is compared with true f32, which is what it stands in for.
CublasTypes::CublasTypes(const Shape& shape)
    : a(cuda_type(shape.a_type)), b(cuda_type(shape.b_type)), c(cuda_type(shape.c_type)) {
    // Each is also a complex one, and the zeros serve every type.
    alignas(16) static constexpr std::array<float, 2> kSingleOne{1, 0};
    alignas(16) static constexpr std::array<double, 2> kDoubleOne{1, 0}, kZero{0, 0};
    static constexpr int32_t kIntegerOne = 1;
    if (is_double(shape.a_type)) {
        compute = CUBLAS_COMPUTE_64F;
        scalar = a;
        one = kDoubleOne.data();
    } else if (shape.c_type == BMM_I32) {
        compute = CUBLAS_COMPUTE_32I;
        scalar = c;
        one = &kIntegerOne;
    } else {
        compute = shape.precision == BMM_PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
        scalar = shape.a_type == BMM_C64 ? CUDA_C_32F : CUDA_R_32F;
        one = kSingleOne.data();
    }
    beta = shape.addend || shape.addend_c ? one : kZero.data();
}

CublasPlan::Pointers CublasPlan::place(const Operands& operands, const PlacedCall& placed) const {
    const Shape& shape = workload->layout().shape;
    const auto at = [](void* base, int64_t offset, bmm_dtype dtype) {
        return static_cast<char*>(base) + offset * element(dtype).bytes;
    };
    return {at(swapped ? operands.b_data : operands.a_data, placed.a_offset, shape.a_type),
            at(swapped ? operands.a_data : operands.b_data, placed.b_offset, shape.b_type),
            at(operands.c_data, placed.c_offset, shape.c_type),
            at(shape.addend ? operands.addend_data : operands.c_data, placed.c_offset, shape.c_type)};
}

CublasPeer::CublasPeer(bmm_stream* stream)
    : library_(library_path()),
      stream_(static_cast<cudaStream_t>(bmm_stream_native_handle(stream))),
      workspace_(make_vector(stream, BMM_I8, kWorkspaceBytes)) {
    cublasHandle_t handle = nullptr;
    check_cublas(BENCH_FUNCTION(library_, cublasCreate_v2)(&handle));
    handle_.reset(handle, BENCH_FUNCTION(library_, cublasDestroy_v2));
    check_cublas(BENCH_FUNCTION(library_, cublasSetStream_v2)(handle, stream_));
    check_cublas(BENCH_FUNCTION(library_, cublasSetWorkspace_v2)(handle, bmm_tensor_data(workspace_.get()),
                                                                 kWorkspaceBytes));
    cublasLtHandle_t lt_handle = nullptr;
    check_cublas(BENCH_FUNCTION(library_, cublasLtCreate)(&lt_handle));
    lt_handle_.reset(lt_handle, BENCH_FUNCTION(library_, cublasLtDestroy));
}

std::string CublasPeer::version() const {
    int version = 0;
    check_cublas(BENCH_FUNCTION(library_, cublasGetVersion_v2)(handle_.get(), &version));
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

Method CublasPeer::strided_gemm(const CublasPlan& plan) const {
    const char* name = "cublasGemmStridedBatchedEx";
    return {name + plan.label, [this, plan, gemm = library_.get<StridedGemm>(name)] {
                const Operands& operands = plan.workload->next();
                const CublasTypes& types = plan.types;
                for (const PlacedCall& placed : plan.calls) {
                    const BlasCall& call = placed.call;
                    const auto [a, b, c, addend] = plan.place(operands, placed);
                    check_cublas(gemm(handle_.get(), operation(call.trans_b), operation(call.trans_a), call.n,
                                      call.m, call.k, types.one, b, types.b, call.ldb, call.stride_b, a,
                                      types.a, call.lda, call.stride_a, types.beta, c, types.c, call.ldc,
                                      call.stride_c, call.batch, types.compute, CUBLAS_GEMM_DEFAULT));
                }
            }};
}

Method CublasPeer::pointer_array_gemm(const CublasPlan& plan) const {
    const char* name = "cublasGemmBatchedEx";
    return {name, [this, plan, gemm = library_.get<PointerArrayGemm>(name)] {
                const BlasCall& call = plan.calls.front().call;
                const CublasTypes& types = plan.types;
                const auto [a, b, c] = plan.workload->pointer_arrays(plan.workload->next());
                check_cublas(gemm(handle_.get(), operation(call.trans_b), operation(call.trans_a), call.n,
                                  call.m, call.k, types.one, b, types.b, call.ldb, a, types.a, call.lda,
                                  types.beta, c, types.c, call.ldc, plan.workload->layout().shape.products(),
                                  types.compute, CUBLAS_GEMM_DEFAULT));
            }};
}

Method CublasPeer::grouped_gemm(const CublasPlan& plan) const {
    const Shape& shape = plan.workload->layout().shape;
    const size_t groups = plan.calls.size();
    const auto each = [&](int64_t BlasCall::* field) {
        std::vector<int> values;
        values.reserve(groups);
        for (const PlacedCall& placed : plan.calls) values.push_back(placed.call.*field);
        return values;
    };
    const size_t scalar_bytes = is_double(shape.a_type) ? 8 : 4;
    std::vector<char> ones(groups * scalar_bytes);
    for (size_t i = 0; i < groups; ++i) std::memcpy(&ones[i * scalar_bytes], plan.types.one, scalar_bytes);

    return {"cublasGemmGroupedBatchedEx",
            [this, plan, ones, zeros = std::vector<char>(ones.size()), m = each(&BlasCall::m),
             n = each(&BlasCall::n), k = each(&BlasCall::k), lda = each(&BlasCall::lda),
             ldb = each(&BlasCall::ldb), ldc = each(&BlasCall::ldc), counts = each(&BlasCall::batch),
             op_a = std::vector(groups, operation(plan.calls[0].call.trans_a)),
             op_b = std::vector(groups, operation(plan.calls[0].call.trans_b)),
             gemm = BENCH_FUNCTION(library_, cublasGemmGroupedBatchedEx)] {
                const CublasTypes& types = plan.types;
                const auto [a, b, c] = plan.workload->pointer_arrays(plan.workload->next());
                check_cublas(gemm(handle_.get(), op_b.data(), op_a.data(), n.data(), m.data(), k.data(),
                                  ones.data(), b, types.b, ldb.data(), a, types.a, lda.data(), zeros.data(),
                                  c, types.c, ldc.data(), counts.size(), counts.data(), types.compute));
            }};
}

void CublasPeer::add_gemv(const CublasPlan& plan, std::vector<Method>& methods) const {
    const Shape& shape = plan.workload->layout().shape;
    const char* name = gemv_name(shape);
    if (name == nullptr || shape.has_groups() || !is_gemv(plan.calls.front().call)) return;
    methods.push_back({name + plan.label, [this, plan, gemv = library_.get<StridedGemv>(name)] {
                           const Operands& operands = plan.workload->next();
                           for (const PlacedCall& placed : plan.calls) {
                               const GemvCall form = as_gemv(placed.call);
                               const auto [a, b, c, addend] = plan.place(operands, placed);
                               check_cublas(gemv(handle_.get(), form.transposed ? CUBLAS_OP_N : CUBLAS_OP_T,
                                                 form.columns, form.rows, plan.types.one,
                                                 form.matrix_is_a ? a : b, form.leading, form.matrix_stride,
                                                 form.matrix_is_a ? b : a, 1, form.x_stride, plan.types.beta,
                                                 c, form.y_step, placed.call.stride_c, placed.call.batch));
                           }
                       }});
}

std::vector<Method> CublasPeer::methods(Workload& workload, size_t longest_loop) const {
    const Layout& layout = workload.layout();
    const Shape& shape = layout.shape;
    std::vector<Method> methods;
    if (!has_call_for(shape)) return methods;

    CublasPlan plain{&workload, CublasTypes(shape), plan_calls(layout), false, ""};
    plain.label = loop_label(plain.calls);
    CublasPlan folded = plain;
    folded.calls = plan_folded_calls(layout, folded.swapped);
    folded.label = ", folded" + loop_label(folded.calls);
    if (folded.swapped && shape.bias) folded.calls.clear();

    const bool needs_lt =
        is_fp8(shape.a_type) || shape.bias || shape.addend || shape.activation != BMM_ACTIVATION_NONE;
    if (!needs_lt && (plain.calls.size() > 1 || shape.has_pointer_arrays()) && suits_pointer_arrays(layout)) {
        workload.prepare_pointer_arrays();
        if (!shape.has_groups()) methods.push_back(pointer_array_gemm(plain));
        if (shape.has_groups() && !is_complex(shape.a_type) && !shape.addend_c)
            methods.push_back(grouped_gemm(plain));
    }
    if (shape.has_pointer_arrays()) return methods;
    const size_t most_calls = methods.empty() ? plain.calls.size() : longest_loop;
    for (CublasPlan* plan : {&plain, &folded}) {
        std::erase_if(plan->calls, [](const PlacedCall& placed) { return placed.call.m == 0; });
        if (plan->calls.empty() || plan->calls.size() > most_calls || plan->calls[0].call.m > INT32_MAX)
            continue;
        if (!needs_lt) {
            methods.push_back(strided_gemm(*plan));
            add_gemv(*plan, methods);
        }
        try {
            if (plan->calls.size() <= longest_loop) add_lt(*plan, methods);
        } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): this version lacks the epilogue
        }
    }
    return methods;
}

}  // namespace bench
