#include "cpu/driver/weight_packing.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace bmm::cpu {
namespace {

constexpr double kSecondsPerByte = 4e-10;

// Huge pages are quicker to fill, and to read in every product, and one call maps the rest sooner than a
// fault for each would. Both are only advice, so they may fail.
void prepare_pages(char* memory, int64_t bytes) {
    const auto advise = [=](int64_t page, int advice) {
        const int64_t skipped = -reinterpret_cast<intptr_t>(memory) & (page - 1);
        if (bytes >= skipped + page) madvise(memory + skipped, (bytes - skipped) / page * page, advice);
    };
    advise(2 << 20, MADV_HUGEPAGE);
    advise(sysconf(_SC_PAGESIZE), MADV_POPULATE_WRITE);
}

// Calls action(matrix, columns) for each panel, with `columns` as a first and an end.
template <class Action>
void for_each_panel(int64_t matrices, int64_t n, double seconds, Pool& pool, const Action& action) {
    const int64_t panels = ceil_div(n, kPanelColumns);
    pool.run(matrices * panels, seconds, [&](int64_t first, int64_t end) {
        for (int64_t index = first; index < end; ++index) {
            const int64_t column = index % panels * kPanelColumns;
            action(index / panels, column, std::min(n, column + kPanelColumns));
        }
    });
}

// The columns take turns, a few cache lines of each at a time, so that both sides stay in L1.
template <class Packer>
void pack_panel(const Packing& packing, int64_t index, int64_t first_column, int64_t end_column) {
    constexpr int64_t kTermsInTurn = 256;
    const WeightLayout layout = packing.layout;  // so that stores cannot seem to change it
    const MatrixToPack matrix(packing, index);
    const int64_t pieces = packing.pieces(), in_turn = kTermsInTurn / packing.piece_terms;
    for (int64_t first = 0; first < pieces; first += in_turn) {
        const int64_t end = std::min(pieces, first + in_turn);
        for (int64_t column = first_column; column < end_column; ++column) {
            for (int64_t piece = first; piece < end; ++piece) Packer::pack(layout, matrix, column, piece);
        }
    }
}

void pack_plane(const Packing& packing, PlaneRole role, Pool& pool) {
    const Plane& plane = packing.layout.plane[role];
    const View& source = packing.source_of(role);
    const int64_t lines = ceil_div(packing.layout.n, plane.column_block);
    const double seconds = 2e-9 * static_cast<double>(packing.matrices * lines * plane.blocks);
    for_each_panel(packing.matrices, lines, seconds, pool, [&](int64_t matrix, int64_t first, int64_t end) {
        const int64_t source_matrix = matrix_offset(source, matrix);
        for (int64_t line = first; line < end; ++line) {
            for (int64_t block = 0; block < plane.blocks; ++block)
                pack_number(packing, role, matrix, source_matrix, line, block);
        }
    });
}

bool has_wide_zeros(const Packing& packing) {
    const Plane& plane = packing.layout.plane[kZeroPlane];
    if (!plane.present() || widens_to_f32(plane.type)) return false;
    const int64_t count =
        round_up(ceil_div(packing.layout.n, plane.column_block), plane.lanes) * plane.blocks;
    for (int64_t index = 0; index < packing.matrices * count; ++index) {
        const double zero = load_real(packing.to + index / count * packing.layout.matrix_bytes + plane.start,
                                      plane.type, index % count);
        if (static_cast<float>(zero) != zero) return true;
    }
    return false;
}

}  // namespace

int least_exponent_of(const uint16_t* codes, int64_t count) {
    // Taking 1 off makes zero the largest.
    int16_t least = INT16_MAX;
    for (int64_t i = 0; i < count; ++i)
        least = std::min(least, static_cast<int16_t>((codes[i] - 1) & INT16_MAX));
    return (least + 1) >> 7;
}

void pack_weights(Packing& packing, Pool& pool) {
    const int64_t bytes = packing.matrices * packing.layout.matrix_bytes;
    prepare_pages(packing.to, bytes);
    with_packer(packing, [&]<class Packer>(Packer) {
        for_each_panel(packing.matrices, packing.layout.n, kSecondsPerByte * static_cast<double>(bytes), pool,
                       [&](int64_t matrix, int64_t first, int64_t end) {
                           pack_panel<Packer>(packing, matrix, first, end);
                       });
    });
    if (packing.scale.type != kNoType) pack_plane(packing, kScalePlane, pool);
    if (packing.zero.type != kNoType) pack_plane(packing, kZeroPlane, pool);
    packing.layout.has_wide_zeros = has_wide_zeros(packing);
    if (packing.layout.codes == Codes::kBF16)
        packing.layout.least_exponent =
            least_exponent_of(reinterpret_cast<const uint16_t*>(packing.to), bytes / 2);
}

void unpack_weights(const Unpacking& unpacking, Pool& pool) {
    const View& to = unpacking.destination;
    const int64_t k = to.shape[to.rank - 2], n = to.shape[to.rank - 1], count = element_count(to);
    for_each_panel(count / k / n, n, 2e-8 * static_cast<double>(count), pool,
                   [&](int64_t matrix, int64_t first, int64_t end) {
                       const int64_t source = matrix_offset(unpacking.source, matrix),
                                     destination = matrix_offset(to, matrix);
                       for (int64_t term = 0; term < k; ++term) {
                           for (int64_t column = first; column < end; ++column)
                               unpack_element(unpacking, source, destination, term, column);
                       }
                   });
}

}  // namespace bmm::cpu
