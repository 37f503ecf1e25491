#include "cpu/driver/weight_packing.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace bmm::cpu {
namespace {

constexpr double kSecondsPerByte = 4e-10;

// Huge pages are quicker to fill, and to read in every product, and one call maps the rest sooner than a
// fault for each would. Both are only advice, so they may fail. With several nodes, each page is left to
// the thread that fills it, and so lies on that thread's node.
void prepare_pages(char* memory, int64_t bytes, const Pool& pool) {
    const auto advise = [=](int64_t page, int advice) {
        const int64_t skipped = -reinterpret_cast<intptr_t>(memory) & (page - 1);
        if (bytes >= skipped + page) madvise(memory + skipped, (bytes - skipped) / page * page, advice);
    };
    advise(2 << 20, MADV_HUGEPAGE);
    if (!pool.has_several_nodes()) advise(sysconf(_SC_PAGESIZE), MADV_POPULATE_WRITE);
}

// Calls action(matrix, columns) for each panel, with `columns` as a first and an end.
template <class Action>
void for_each_panel(int64_t matrices, int64_t n, double seconds, Pool& pool, const Action& action) {
    const int64_t panels = ceil_div(n, kPanelColumns);
    pool.run(pool.team_by_node(seconds), matrices * panels, seconds, [&](int64_t first, int64_t end) {
        for (int64_t index = first; index < end; ++index) {
            const int64_t column = index % panels * kPanelColumns;
            action(index / panels, column, std::min(n, column + kPanelColumns));
        }
    });
}

// Calls action(Bits{}) with an integer as wide as the type.
template <class Action>
void with_bits_of(bmm_dtype type, const Action& action) {
    switch (size_of(type)) {
        case 1: return action(uint8_t{});
        case 2: return action(uint16_t{});
        case 4: return action(uint32_t{});
        default: return action(uint64_t{});
    }
}

// Strides are in bytes. The inner loop is over columns.
void copy_elements(bmm_dtype type, const void* from, int64_t from_row, int64_t from_column, void* to,
                   int64_t to_row, int64_t to_column, int64_t rows, int64_t columns) {
    with_bits_of(type, [=]<class Bits>(Bits) {
        for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column)
                memcpy(static_cast<char*>(to) + row * to_row + column * to_column,
                       static_cast<const char*>(from) + row * from_row + column * from_column, sizeof(Bits));
        }
    });
}

// The columns take turns, a few cache lines of each at a time, so that both sides stay in L1. Terms that are
// not adjacent are first gathered, across the columns.
template <class Packer>
void pack_panel(const Packing& packing, int64_t index, int64_t first_column, int64_t end_column) {
    constexpr int64_t kTermsInTurn = 256, kGatheredBytes = kTermsInTurn * sizeof(float) + 64;
    alignas(64) uint8_t gathered[kPanelColumns * kGatheredBytes];
    WeightLayout layout = packing.layout;
    const MatrixToPack matrix(packing, index);
    const int64_t size = size_of(packing.data.type), columns = end_column - first_column;
    const bool gathers = packing.format == BMM_WEIGHTS_DENSE && matrix.term_bytes != size;
    const int64_t pieces = packing.pieces(), in_turn = kTermsInTurn / packing.piece_terms;
    for (int64_t first = 0; first < pieces; first += in_turn) {
        const int64_t end = std::min(pieces, first + in_turn);
        if (!gathers) {
            for (int64_t column = first_column; column < end_column; ++column) {
                for (int64_t piece = first; piece < end; ++piece) Packer::pack(layout, matrix, column, piece);
            }
            continue;
        }
        // The turn is packed as if it were a whole small matrix.
        const int64_t term = first * kTermsInRun;
        layout.k = std::min(kTermsInTurn, packing.layout.k - term);
        copy_elements(
            packing.data.type, matrix.from + first_column * matrix.column_bytes + term * matrix.term_bytes,
            matrix.term_bytes, matrix.column_bytes, gathered, size, kGatheredBytes, layout.k, columns);
        MatrixToPack turn = matrix;
        turn.from = gathered;
        turn.to += first_column / kPanelColumns * layout.panel_bytes + term * size * kPanelColumns;
        turn.column_bytes = kGatheredBytes;
        turn.term_bytes = size;
        for (int64_t column = 0; column < columns; ++column) {
            for (int64_t piece = 0; piece < end - first; ++piece) Packer::pack(layout, turn, column, piece);
        }
    }
}

// On the CPU, a plane has its source's type.
void pack_plane(const Packing& packing, PlaneRole role, Pool& pool) {
    const Plane& plane = packing.layout.plane[role];
    const View& source = packing.source_of(role);
    const int64_t lines = ceil_div(packing.layout.n, plane.column_block), size = size_of(plane.type);
    const int64_t line_stride = source.strides[source.rank - 2],
                  block_stride = source.strides[source.rank - 1];
    const double seconds = 5e-10 * static_cast<double>(packing.matrices * lines * plane.blocks);
    for_each_panel(packing.matrices, lines, seconds, pool, [&](int64_t matrix, int64_t first, int64_t end) {
        char* const to = packing.to + matrix * packing.layout.matrix_bytes + plane.start +
                         plane.index_of_block(first, 0) * size;
        copy_elements(plane.type,
                      advance(source.data, plane.type, matrix_offset(source, matrix) + first * line_stride),
                      line_stride * size, block_stride * size, to, plane.index_of_block(1, 0) * size,
                      plane.lanes * size, end - first, plane.blocks);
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
    prepare_pages(packing.to, bytes, pool);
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
