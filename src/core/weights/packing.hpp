// Packing weights and decoding them again, defined a small piece at a time so that every device shares it.
#pragma once

#include "core/backend/elementwise.hpp"
#include "core/weights/formats.hpp"

namespace bmm {

// The offset, in elements, of the matrix with this index in a view whose last two dimensions are a matrix.
BMM_INLINE int64_t matrix_offset(const View& view, int64_t index) {
    int64_t offset = 0;
    BMM_KEEP_LOOP
    for (int d = view.rank - 3; d >= 0; --d) {
        offset += index % view.shape[d] * view.strides[d];
        index /= view.shape[d];
    }
    return offset;
}

// It is plain data, so that it can be a GPU kernel's parameter. Nothing in it is empty.
struct Packing {
    WeightLayout layout;
    char* to;  // zeroed
    int64_t matrices;
    bmm_weight_format format;
    int64_t piece_terms;  // of one column, which are packed together: a run, or a GGUF block
    View data;            // unless it is dense, its bytes are adjacent along k
    View scale, zero;     // broadcast to the data's batch; their type is kNoType if they are absent

    BMM_INLINE int64_t pieces() const { return ceil_div(layout.k, piece_terms); }
    BMM_INLINE const View& source_of(PlaneRole role) const { return role == kScalePlane ? scale : zero; }
};

// Where one matrix comes from and goes to.
struct MatrixToPack {
    const uint8_t* from;
    char* to;
    int64_t column_bytes, term_bytes;  // in the source

    BMM_INLINE MatrixToPack(const Packing& packing, int64_t matrix) {
        const View& data = packing.data;
        from = static_cast<const uint8_t*>(advance(data.data, data.type, matrix_offset(data, matrix)));
        to = packing.to + matrix * packing.layout.matrix_bytes;
        column_bytes = data.strides[data.rank - 2] * size_of(data.type);
        term_bytes = data.strides[data.rank - 1] * size_of(data.type);
    }
};

namespace packing {

template <class T>
BMM_INLINE void write(char* aligned, T value) {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<T*>(aligned) = value;
#else
    memcpy(aligned, &value, sizeof value);
#endif
}

constexpr int kLineBytes = 4 * kPanelColumns;

// Of a column's first cell, if cells have four bytes.
BMM_INLINE char* first_cell(const WeightLayout& layout, char* matrix, uint64_t column) {
    return matrix + column / kPanelColumns * layout.panel_bytes + column % kPanelColumns * 4;
}

template <int kBits>
BMM_INLINE void write_run(char* cells, int64_t run, const format::RunOfCodes& codes) {
    cells += run * kBits * kLineBytes;
    for (int line = 0; line < kBits; ++line) {
        write(cells + line * kLineBytes,
              kBits == 4 ? codes.words[2 * line % 8] | codes.words[(2 * line + 1) % 8] << 4
                         : codes.words[line]);
    }
}

// Takes what a reader finds in one GGUF block.
template <class Format>
struct BlockSink {
    const WeightLayout& layout;
    char* matrix;
    uint64_t column;
    int64_t block;

    BMM_INLINE void codes(int run, const format::RunOfCodes& codes) const {
        constexpr int kRuns = Format::kFacts.terms / kTermsInRun, kBits = bits_of(Format::kFacts.codes);
        write_run<kBits>(first_cell(layout, matrix, column), block * kRuns + run, codes);
    }

    template <class T>
    BMM_INLINE void number(PlaneRole role, int index, T value) const {
        constexpr int kShared = Format::kFacts.plane[kScaleFactors].terms,
                      kFactors = kShared == 0 ? 0 : Format::kFacts.terms / kShared;
        const Plane& plane = layout.plane[role];
        const int64_t along_k =
            role == kScaleFactors || role == kOffsetFactors ? block * kFactors + index : block;
        const int64_t at =
            (column / kPanelColumns * plane.blocks + along_k) * kPanelColumns + column % kPanelColumns;
        write(matrix + plane.start + at * sizeof value, value);
    }
};

template <class Format>
struct GgufPacker {
    static BMM_INLINE void pack(const WeightLayout& layout, const MatrixToPack& matrix, int64_t column,
                                int64_t block) {
        constexpr int kBytes = Format::kFacts.bytes;
        Format::read_block(matrix.from + column * matrix.column_bytes + block * kBytes,
                           BlockSink<Format>{layout, matrix.to, static_cast<uint64_t>(column), block});
    }
};

// Byte j has terms 2j and 2j + 1.
struct PairsPacker {
    // From nibbles in the order 0 1 2 3 4 5 6 7 to the order 0 4 1 5 2 6 3 7.
    static BMM_INLINE uint32_t interleaved(uint32_t word) {
        const uint32_t bytes = (word ^ word >> 8) & 0x0000ff00U;
        word ^= bytes | bytes << 8;
        const uint32_t nibbles = (word ^ word >> 4) & 0x00f000f0U;
        return word ^ (nibbles | nibbles << 4);
    }

    static BMM_INLINE void pack(const WeightLayout& layout, const MatrixToPack& matrix, int64_t column,
                                int64_t run) {
        const uint8_t* const from = matrix.from + column * matrix.column_bytes + run * (kTermsInRun / 2);
        char* const cells = first_cell(layout, matrix.to, column) + run * 4 * kLineBytes;
        const int64_t terms = layout.k - run * kTermsInRun;
        for (int line = 0; line < 4; ++line) {
            uint32_t word = 0;
            if (terms >= kTermsInRun) {
                word = format::read<uint32_t>(from + 4 * line);
            } else {
                BMM_KEEP_LOOP
                for (int term = 8 * line; term < 8 * line + 8 && term < terms; ++term)
                    word |= (from[term / 2] >> (term % 2 * 4) & 15U) << (term % 8 * 4);
            }
            write(cells + line * kLineBytes, interleaved(word));
        }
    }
};

// Elements of any type that is as wide as Bits, into cells of kTerms of them, or into rows if that is 0.
template <class Bits, int kTerms>
struct DensePacker {
    static BMM_INLINE void pack(const WeightLayout& layout, const MatrixToPack& matrix, int64_t column,
                                int64_t run) {
        const int64_t first = run * kTermsInRun, left = layout.k - first, stride = matrix.term_bytes;
        const uint8_t* const from = matrix.from + column * matrix.column_bytes + first * stride;
        const auto flip = static_cast<Bits>(layout.is_biased ? 0x80 : 0);
        constexpr int kCell = kTerms == 0 ? 1 : kTerms;
        constexpr int kStep = kTerms == 0 ? sizeof(Bits) : kPanelColumns * kCell * sizeof(Bits);
        char* const to = matrix.to +
                         (kTerms == 0 ? column * layout.panel_bytes
                                      : column / kPanelColumns * layout.panel_bytes +
                                            column % kPanelColumns * (kStep / kPanelColumns)) +
                         first / kCell * kStep;
        if (kTerms != 0 && stride == sizeof(Bits) && left >= kTermsInRun) {
            using Cell = std::conditional_t<kCell == 1, Bits, uint32_t>;
            for (int cell = 0; cell < kTermsInRun / kCell; ++cell) {
                auto terms = format::read<Cell>(from + cell * sizeof(Cell));
                if constexpr (kCell == 2) terms = terms << 16 | terms >> 16;
                if constexpr (kCell == 4) terms ^= flip * 0x01010101U;
                write(to + cell * kStep, terms);
            }
            return;
        }
        const unsigned terms = left < kTermsInRun ? static_cast<unsigned>(left) : kTermsInRun;
        BMM_KEEP_LOOP
        for (unsigned term = 0; term < terms; ++term) {
            const unsigned place = kCell == 2 ? 1 - term % 2 : term % kCell;
            write(to + term / kCell * kStep + place * sizeof(Bits),
                  static_cast<Bits>(format::read<Bits>(from + term * stride) ^ flip));
        }
    }
};

}  // namespace packing

// Calls action(Packer{}), whose pack(layout, matrix, column, piece) packs one piece of one column.
template <class Action>
BMM_INLINE void with_packer(const Packing& job, Action action) {
    using namespace packing;
    const WeightLayout& layout = job.layout;
    if (job.format >= BMM_WEIGHTS_GGUF) {
        format::for_each_gguf_format([&](auto format) {
            constexpr int kNumber = decltype(format)::kFacts.number;
            if (job.format == BMM_WEIGHTS_GGUF + kNumber) action(GgufPacker<decltype(format)>{});
        });
    } else if (job.format != BMM_WEIGHTS_DENSE) {
        action(PairsPacker{});
    } else if (bits_of(layout.codes) == 32) {
        layout.in_rows ? action(DensePacker<uint32_t, 0>{}) : action(DensePacker<uint32_t, 1>{});
    } else if (bits_of(layout.codes) == 16) {
        layout.in_rows           ? action(DensePacker<uint16_t, 0>{})
        : layout.cell_bytes == 4 ? action(DensePacker<uint16_t, 2>{})
                                 : action(DensePacker<uint16_t, 1>{});
    } else {
        layout.in_rows           ? action(DensePacker<uint8_t, 0>{})
        : layout.cell_bytes == 4 ? action(DensePacker<uint8_t, 4>{})
                                 : action(DensePacker<uint8_t, 1>{});
    }
}

// Copies one of the caller's scales or zero points. A plane has the source's type, or a wider one.
BMM_INLINE void pack_number(const Packing& job, PlaneRole role, int64_t matrix, int64_t source_matrix,
                            int64_t line, int64_t block) {
    const View& source = job.source_of(role);
    const Plane& plane = job.layout.plane[role];
    const void* const from = advance(
        source.data, source.type,
        source_matrix + line * source.strides[source.rank - 2] + block * source.strides[source.rank - 1]);
    void* const to = advance(job.to + matrix * job.layout.matrix_bytes + plane.start, plane.type,
                             plane.index_of_block(line, block));
    if (plane.type == source.type) return elementwise::move(to, from, plane.type);
    *static_cast<float*>(to) = static_cast<float>(load_real(from, source.type, 0));
}

// bmm_tensor_copy from packed weights.
struct Unpacking {
    WeightLayout layout;
    View source;       // with the destination's shape; its batch strides count bytes
    View destination;  // of rank 2 or more, and not empty
};

// The destination's k and n may be longer than a layout's extent of 1.
BMM_INLINE void unpack_element(const Unpacking& job, int64_t source_matrix, int64_t destination_matrix,
                               int64_t term, int64_t column) {
    const WeightLayout& layout = job.layout;
    const View& to = job.destination;
    const double weight = weight_at(layout, static_cast<const char*>(job.source.data) + source_matrix,
                                    layout.n == 1 ? 0 : column, layout.k == 1 ? 0 : term);
    elementwise::store(to.data, to.type,
                       destination_matrix + term * to.strides[to.rank - 2] + column * to.strides[to.rank - 1],
                       {weight, 0});
}

}  // namespace bmm
