// A chunk is the 16 bytes that a thread of a memory-bound kernel moves at once.
#pragma once

#include "cuda/ptx/tensor_core.cuh"
#include "cuda/tile/schedule.cuh"

namespace bmm::cuda {

constexpr int kChunkBytes = 16;
using Chunk = Vector<uint32_t, 4>;

// i8, u8, e4m3 or e5m2. One kernel serves all four, with a main loop for each.
struct AnyByte {
    uint8_t bits;
};

template <class T>
constexpr bool kIsAnyByte = std::is_same_v<T, AnyByte>;

template <class T>
constexpr const char* kTypeName = kIsAnyByte<T> ? "8bit" : name_of(kTypeOf<T>);

template <class T>
constexpr ValueSet kStoredTypes = kIsAnyByte<T> ? feature::kByteTypes | set_of(BMM_U8) : set_of(kTypeOf<T>);

template <class T>
using SumOf = std::conditional_t<sizeof(T) < 4, float, T>;

// Calls `action` with a value of the C++ type of `type`, which is T or one of those that T stands for.
template <class T, class Action>
BMM_DEVICE void with_stored_type(bmm_dtype type, Action action) {
    if constexpr (!kIsAnyByte<T>) {
        action(T{});
    } else if (type == BMM_I8) {
        action(int8_t{});
    } else if (type == BMM_U8) {
        action(uint8_t{});
    } else if (type == BMM_F8E4M3) {
        action(Float8E4M3{});
    } else {
        action(Float8E5M2{});
    }
}

// Whether adjacent lanes should follow the direction of an operand that has `stride`, and not its other one.
BMM_INLINE bool runs_along(int64_t stride, int64_t other_stride) {
    const auto size = [](int64_t value) { return value < 0 ? -value : value; };
    return stride == 1 || (other_stride != 1 && size(stride) < size(other_stride));
}

// The tile's part of A or B, from this k on. It is cheaper to make again than to keep in registers.
template <class T>
BMM_DEVICE Panel<T> panel_from(const Work& work, Role role, int64_t k) {
    Panel<T> panel = Panel<T>::of(work, role);
    panel.data += (k - work.k_begin) * panel.k_stride;
    return panel;
}

// For data that is read once, and so should not push anything out of L1. Zero unless `is_inside`.
BMM_DEVICE Chunk stream_chunk(const void* aligned, bool is_inside) {
    Chunk chunk{};
    if (is_inside) {
#if __CUDA_ARCH__ >= 900
        // Not .nc, which promises data that is constant while this kernel runs: the one before may still be
        // writing it when this one starts, and ptxas may move such a load above the wait.
        asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(chunk[0]), "=r"(chunk[1]), "=r"(chunk[2]), "=r"(chunk[3])
                     : "l"(aligned));
#else
        asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(chunk[0]), "=r"(chunk[1]), "=r"(chunk[2]), "=r"(chunk[3])
                     : "l"(aligned));
#endif
    }
    return chunk;
}

// Byte `index` of a word. The converter has a quarter of the adder's rate or less, so the byte is placed in
// the mantissa of 2^23.
template <class Byte>
BMM_DEVICE float widen_byte(uint32_t four, int index) {
    constexpr uint32_t kBias = std::is_signed_v<Byte> ? 128 : 0;
    return bits_as<float>(__byte_perm(four ^ kBias * 0x01010101, 0x4b000000, 0x7440 + index)) -
           (0x1p23F + kBias);
}

// `index` must be a constant once inlined.
template <class T>
BMM_DEVICE SumOf<T> element_of(const Chunk& chunk, int index) {
    const auto half_of = [=](uint32_t pair) {
        return to_float(Half{static_cast<uint16_t>(pair >> (index % 2 * 16))});
    };
    if constexpr (std::is_integral_v<T> && sizeof(T) == 1) {
        return widen_byte<T>(chunk[index / 4], index % 4);
    } else if constexpr (sizeof(T) == 1) {
        return half_of(widen_fp8_pair(chunk[index / 4], index / 2 % 2, std::is_same_v<T, Float8E4M3>));
    } else if constexpr (std::is_same_v<T, Half>) {
        return half_of(chunk[index / 2]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
        return bits_as<float>(index % 2 == 0 ? chunk[index / 2] << 16 : chunk[index / 2] & 0xffff0000);
    } else {
        return bits_as<Vector<T, kPer16Bytes<T>>>(chunk)[index];
    }
}

// Rounds the values to T.
template <class T>
BMM_DEVICE void store_chunk(T* aligned, const Vector<SumOf<T>, kPer16Bytes<T>>& values) {
    Vector<T, kPer16Bytes<T>> rounded;
#pragma unroll
    for (int i = 0; i < kPer16Bytes<T>; ++i) rounded[i] = convert<T>(values[i]);
    *reinterpret_cast<Chunk*>(aligned) = bits_as<Chunk>(rounded);
}

// The first `count` elements from `global`, which lie `stride` apart, and then zeros.
template <class T>
BMM_DEVICE Chunk gather_chunk(const T* global, int64_t stride, int count) {
    if constexpr (sizeof(T) < 4) {
        using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
        constexpr int kPerWord = 4 / sizeof(T);
        const Bits* from = as_global<Bits>(global);
        Chunk chunk{};
#pragma unroll
        for (int i = 0; i < kPer16Bytes<T>; ++i, from += stride)
            chunk[i / kPerWord] |= (i < count ? uint32_t{*from} : 0) << (i % kPerWord * 32 / kPerWord);
        return chunk;
    } else {
        Vector<T, kPer16Bytes<T>> elements{};
#pragma unroll
        for (int i = 0; i < kPer16Bytes<T>; ++i) {
            if (i < count) elements[i] = as_global<T>(global)[i * stride];
        }
        return bits_as<Chunk>(elements);
    }
}

// Likewise into shared memory, where they are after wait_for_copies(). For chunks that are not contiguous and
// aligned, which copy_async<16>() would take whole.
template <class T>
BMM_DEVICE void gather_chunk_async(T* shared, const T* global, int64_t stride, int count) {
    if constexpr (sizeof(T) < 4) {
        *reinterpret_cast<Chunk*>(shared) = gather_chunk(global, stride, count);
    } else {
#pragma unroll
        for (int i = 0; i < kPer16Bytes<T>; ++i)
            copy_element_async(shared + i, global + i * stride, i < count);
    }
}

template <class T>
constexpr int kOldestMmaArchitecture = std::is_same_v<T, BFloat16> ? 80 : 75;

// Does nothing in code for a GPU without the instruction, whose kernels refuse every product.
template <class T>
BMM_DEVICE void mma_16bit([[maybe_unused]] float (&sums)[4], [[maybe_unused]] const uint32_t (&a)[4],
                          [[maybe_unused]] const uint32_t (&b)[2]) {
    if constexpr (std::is_same_v<T, Half>) {
        mma_f16(sums, a, b);
    } else if constexpr (kCodeArchitecture >= kOldestMmaArchitecture<T>) {
        mma_bf16(sums, a, b);
    }
}

}  // namespace bmm::cuda
