// A tiny kernel's tile, and its copies to and from shared memory.
#pragma once

#include "cuda/tile/epilogue.cuh"
#include "cuda/tiny_plan.hpp"

namespace bmm::cuda {

struct TinyParams {
    Problem problem;
    TinyPlan plan;
};

template <class T, int kThreads>
class TinyStaging {
    using Sum = SumOf<T>;
    static constexpr int kRun = kPer16Bytes<T>;

public:
    BMM_DEVICE explicit TinyStaging(const TinyParams& params) : problem_(params.problem), plan_(params.plan) {
        const uint32_t group = blockIdx.x / plan_.bands, band = blockIdx.x % plan_.bands;
        item_ = int64_t{group} * plan_.tile.items;
        row_ = plan_.cuts_rows ? int64_t{band} * plan_.tile.rows : 0;
        column_ = plan_.cuts_rows ? 0 : int64_t{band} * plan_.tile.columns;
        tile_ = {clamp_count(plan_.batch - item_, plan_.tile.items),
                 clamp_count(problem_.m - row_, plan_.tile.rows),
                 clamp_count(problem_.n - column_, plan_.tile.columns)};
    }

    BMM_DEVICE const TinyTile& tile() const { return tile_; }

    BMM_DEVICE void load() const {
        if (plan_.has_table) {
#pragma unroll 1
            for (int entry = thread_index(); entry < 3 * tile_.items; entry += kThreads) {
                dynamic_shared<void*>()[entry] =
                    operand_of_item(problem_, static_cast<Role>(entry % 3), item_ + entry / 3).data;
            }
            __syncthreads();
        }
        load(kA);
        load(kB);
        commit_copies();
        wait_for_copies<0>();
        __syncthreads();
    }

    BMM_DEVICE void store() const {
        __syncthreads();
        const auto alpha = scalar_as<Sum>(problem_.alpha), beta = scalar_as<Sum>(problem_.beta);
        const bool reads_c = problem_.reads_addend();
        const auto store_plain = [&](const Sum* shared, T* global) {
            auto sums = load_vector<kRun>(shared);
#pragma unroll
            for (int i = 0; i < kRun; ++i) sums[i] = add_multiple(alpha, sums[i], Sum{});
            if (reads_c) {
                const Chunk old = *reinterpret_cast<const Chunk*>(global);
#pragma unroll
                for (int i = 0; i < kRun; ++i) sums[i] = add_multiple(beta, element_of<T>(old, i), sums[i]);
            }
            store_chunk(global, sums);
        };
        const auto store_any = [&](const Sum* shared, T* global, int count, Position at) {
            if (plan_.has_plain_chunks && count == kRun && is_aligned(global, kChunkBytes))
                return store_plain(shared, global);
            finish_run(problem_, Item{problem_, item_ + at.item}, row_ + at.line, column_ + at.element, count,
                       load_vector<kRun>(shared));
        };
        for_each_chunk<Sum>(kC, plan_.has_plain_chunks, store_plain, store_any);
    }

private:
    // In a joined line, `element` runs on into the following lines and items.
    struct Position {
        int item, line, element;
    };

    BMM_DEVICE void load(Role role) const {
        const int64_t stride = plan_.image[role].element_stride;
        for_each_chunk<T>(
            role, true,
            [](T* shared, const T* global) { copy_async<kChunkBytes>(shared, global, kChunkBytes); },
            [=](T* shared, const T* global, int count, Position /*at*/) {
                if (stride == 1 && is_aligned(global, kChunkBytes)) {
                    copy_async<kChunkBytes>(shared, global, count * int{sizeof(T)});
                } else {
                    gather_chunk_async(shared, global, stride, count);
                }
            });
    }

    BMM_DEVICE T* corner_of(Role role, int item) const {
        const Operand& operand = problem_.operand[role];
        const int64_t item_stride = problem_.batch_rank > 0 ? problem_.dimension[0].stride[role] : 0;
        T* const start = plan_.has_table ? dynamic_shared<T*>()[3 * item + role]
                                         : static_cast<T*>(operand.data) + (item_ + item) * item_stride;
        return as_global<T>(start) + (role == kB ? 0 : row_ * operand.row_stride) +
               (role == kA ? 0 : column_ * operand.col_stride);
    }

    // `on_whole` takes the whole chunks of a dense, aligned image, which are far cheaper to find. `on_any`
    // takes the others.
    template <class Stored, class OnWhole, class OnAny>
    BMM_DEVICE void for_each_chunk(Role role, bool takes_whole, OnWhole on_whole, OnAny on_any) const {
        const Image& image = plan_.image[role];
        const auto k = static_cast<int>(problem_.k);
        const int rows = role == kB ? k : tile_.rows, columns = role == kA ? k : tile_.columns;
        const int items = image.is_shared ? 1 : tile_.items;
        auto* const shared = reinterpret_cast<Stored*>(dynamic_shared<char>() + image.offset);
        int index = thread_index();
        if (T* const first = corner_of(role, 0);
            takes_whole && image.is_dense && is_aligned(first, kChunkBytes)) {
            const unsigned elements = items * rows * columns;
#pragma unroll 2
            for (; index < static_cast<int>(elements / kRun); index += kThreads) {
                const int line = image.chunks.quotient(index), item = image.lines.quotient(line);
                on_whole(shared + index * kRun + line * image.line_gap + item * image.item_gap,
                         first + index * kRun);
            }
            if (index * kRun >= elements) return;
        }

        const int lines = image.has_rows ? rows : columns;
        const int length = (image.has_rows ? columns : rows) * (image.joins_lines ? lines : 1) *
                           (image.joins_items ? items : 1);
        const int end = min(image.items, items) * image.lines.value * image.chunks.value;
#pragma unroll 1
        for (; index < end; index += kThreads) {
            int item = index;
            const int element = image.chunks.take_from(item) * kRun, line = image.lines.take_from(item);
            if (element >= length || line >= lines) continue;
            on_any(shared + item * image.item_pitch + line * image.line_pitch + element,
                   corner_of(role, item) + line * image.line_stride + element * image.element_stride,
                   min(length - element, kRun), Position{item, line, element});
        }
    }

    const Problem& problem_;
    const TinyPlan& plan_;
    int64_t item_, row_, column_;
    TinyTile tile_;
};

template <class T>
BMM_DEVICE T* image_of_item(const Image& image, int item) {
    return reinterpret_cast<T*>(dynamic_shared<char>() + image.offset) + item * image.item_pitch;
}

}  // namespace bmm::cuda
