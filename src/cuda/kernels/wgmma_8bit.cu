// wgmma.cuh's tiles for i8 and fp8, which it can only multiply with k contiguous in both operands.
#include "cuda/kernels/wgmma_row.cuh"

namespace bmm::cuda {
namespace {

template <bmm_dtype kTypeOfA, bmm_dtype kTypeOfB = kTypeOfA>
struct WgmmaSquare : WgmmaTypes<kTypeOfA, kTypeOfB> {
    static constexpr WgmmaShape kShape{.m = 128, .n = 128, .stages = 5};
};

template <class Config>
constexpr Kernel kRow = row_of<WgmmaRow<Config, OperandOrder::kNT>>();

}  // namespace

Rows wgmma_8bit_rows() {
    static constexpr Kernel kRows[] = {
        kRow<WgmmaWide<BMM_I8, 2>>,
        kRow<WgmmaSquare<BMM_I8>>,
        kRow<WgmmaWide<BMM_F8E4M3, 2>>,
        kRow<WgmmaWide<BMM_F8E4M3, 1>>,
        kRow<WgmmaSquare<BMM_F8E4M3>>,
        kRow<WgmmaShort<BMM_F8E4M3>>,
        kRow<WgmmaSquare<BMM_F8E5M2, BMM_F8E4M3>>,
        kRow<WgmmaSquare<BMM_F8E4M3, BMM_F8E5M2>>,
    };
    return kRows;
}

}  // namespace bmm::cuda
