// wgmma.cuh's tiles for f16, in all four operand orders.
#include "cuda/kernels/wgmma_row.cuh"

namespace bmm::cuda {

Rows wgmma_f16_rows() {
    static constexpr auto kRows =
        rows_in_every_order<WgmmaRow, WgmmaWide<BMM_F16, 2>, WgmmaWide<BMM_F16, 1>, WgmmaShort<BMM_F16>>();
    return kRows;
}

}  // namespace bmm::cuda
