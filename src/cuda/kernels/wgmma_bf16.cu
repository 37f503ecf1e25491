// wgmma.cuh's tiles for bf16, in all four operand orders.
#include "cuda/kernels/wgmma_row.cuh"

namespace bmm::cuda {

Rows wgmma_bf16_rows() {
    static constexpr auto kRows =
        rows_in_every_order<WgmmaRow, WgmmaWide<BMM_BF16, 2>, WgmmaWide<BMM_BF16, 1>, WgmmaShort<BMM_BF16>>();
    return kRows;
}

}  // namespace bmm::cuda
