// One output element at a time, summed in order of k.
#include "cpu/generic.hpp"

#include "core/arithmetic.hpp"
#include "core/normalise.hpp"
#include "cpu/cpu_queue.hpp"

namespace bmm::cpu {
namespace {

struct Item {
    void* data[kRoleCount];
};

// `item` moved to position `index` of the dimensions from `first` to `end`.
Item moved(const Problem& p, Item item, int64_t index, int first, int end) {
    for (int d = end - 1; d >= first; --d) {
        const int64_t at = index % p.dimension[d].extent;
        index /= p.dimension[d].extent;
        for (int role = 0; role < kRoleCount; ++role) {
            if (item.data[role] == nullptr) continue;
            const bmm_dtype type = p.has_pointer_arrays() && role <= kC ? BMM_I64 : p.operand[role].type;
            item.data[role] = advance(item.data[role], type, at * p.dimension[d].stride[role]);
        }
    }
    return item;
}

Item item_at(const Problem& p, int64_t index) {
    Item item{};
    for (int role = p.k == 0 ? kC : kA; role < kRoleCount; ++role) {
        if (p.operand[role].present()) item.data[role] = p.operand[role].data;
    }
    item = moved(p, item, index, 0, p.batch_rank);
    for (int role = kA; role <= kC && p.has_pointer_arrays(); ++role) {
        if (item.data[role] != nullptr) item.data[role] = *static_cast<void**>(item.data[role]);
    }
    return item;
}

template <class Value>
Value element(const Problem& p, const Item& item, Role role, int64_t row, int64_t column) {
    const Operand& operand = p.operand[role];
    const int64_t at = row * operand.row_stride + column * operand.col_stride;
    if constexpr (std::is_integral_v<Value>) {
        return static_cast<const int8_t*>(item.data[role])[at];
    } else {
        return conjugate_if(operand.conjugate, load_as<Value>(item.data[role], operand.type, at));
    }
}

float scale_of(const Problem& p, const Item& item, Role role, int64_t row, int64_t column) {
    if (!p.has(role)) return 1;
    const int64_t* block = role == kScaleA ? p.block_a : p.block_b;
    return element<float>(p, item, role, row / block[0], column / block[1]);
}

template <class Value>
void finish(const Problem& p, const Item& item, int64_t i, int64_t j, Value sum) {
    if ((p.has(kScaleA) || p.has(kScaleB)) && !p.scales_within_sum())
        sum = scaled(sum, scale_of(p, item, kScaleA, i, 0) * scale_of(p, item, kScaleB, 0, j));
    Value value = add_multiple(scalar_as<Value>(p.alpha), sum, Value{});
    if (p.reads_addend()) {
        const auto addend = element<Value>(p, item, p.has(kAddend) ? kAddend : kC, i, j);
        value = add_multiple(scalar_as<Value>(p.beta), addend, value);
    }
    if (p.has(kBias)) value = add(value, element<Value>(p, item, kBias, i, j));
    if constexpr (!kIsComplex<Value>) value = activate(p.activation, value);
    if (p.has(kScaleC)) value = scaled(value, element<float>(p, item, kScaleC, i, j));
    elementwise::store(item.data[kC], p.c().type, i * p.c().row_stride + j * p.c().col_stride,
                       convert<Complex<double>>(value));
}

template <class Sum>
void compute(const Problem& p, const Item& item, int64_t i, int64_t j, int64_t k_first, int64_t k_end) {
    const bool scales = p.scales_within_sum();
    Sum sum{};
    for (int64_t r = 0; r < p.reduce_count(); ++r) {
        const Item term = moved(p, item, r, p.batch_rank, p.batch_rank + p.reduce_rank);
        for (int64_t l = k_first; l < k_end; ++l) {
            Sum a = element<Sum>(p, term, kA, i, l), b = element<Sum>(p, term, kB, l, j);
            if constexpr (!std::is_integral_v<Sum>) {
                if (scales) a = scaled(a, scale_of(p, term, kScaleA, i, l));
                if (scales) b = scaled(b, scale_of(p, term, kScaleB, l, j));
            }
            sum = multiply_add(a, b, sum);
        }
    }
    if constexpr (!std::is_integral_v<Sum>) {
        finish(p, item, i, j, sum);
    } else if (p.c().type == BMM_I32) {
        finish(p, item, i, j, static_cast<double>(sum));
    } else {
        finish(p, item, i, j, static_cast<float>(sum));
    }
}

double seconds_for(const Problem& p) {
    return 2e-9 * static_cast<double>(p.batch_count() * p.m * p.n) * static_cast<double>(p.reduce_count()) *
           static_cast<double>(p.k + 8);
}

template <class Sum>
const char* launch(const Problem& p, int32_t /*pieces*/, Queue& queue) {
    if (p.addressing == Addressing::kGrouped) {
        for (int64_t g = 0; g < p.group_count; ++g) launch<Sum>(problem_of_group(p, p.groups[g]), 1, queue);
        return nullptr;
    }
    Pool& pool = static_cast<CpuQueue&>(queue).pool();
    pool.run(p.batch_count() * p.m, seconds_for(p), [&](int64_t first, int64_t end) {
        for (int64_t row = first; row < end; ++row) {
            const int64_t index = row / p.m, i = row % p.m;
            const auto range = [&](Addressing cut, int64_t extent) {
                if (p.addressing != cut) return std::pair<int64_t, int64_t>{0, extent};
                return std::pair{ragged_offset(p, index), ragged_offset(p, index + 1)};
            };
            const auto [m_first, m_end] = range(Addressing::kRaggedM, p.m);
            const auto [n_first, n_end] = range(Addressing::kRaggedN, p.n);
            const auto [k_first, k_end] = range(Addressing::kRaggedK, p.k);
            if (i < m_first || i >= m_end) continue;
            const Item item = item_at(p, index);
            for (int64_t j = n_first; j < n_end; ++j) compute<Sum>(p, item, i, j, k_first, k_end);
        }
    });
    return nullptr;
}

template <class Sum>
constexpr Kernel row(const char* name) {
    return {name,
            [](const Problem& p, const DeviceProperties&) {
                return p.sum_type() == kTypeOf<Sum> ? nullptr : "it sums in another type";
            },
            [](const Problem& p, const DeviceProperties&) { return Estimate{seconds_for(p)}; }, launch<Sum>};
}

constexpr Kernel kRows[] = {row<float>("generic_f32"), row<double>("generic_f64"),
                            row<int32_t>("generic_i32"), row<Complex<float>>("generic_c64"),
                            row<Complex<double>>("generic_c128")};

}  // namespace

std::span<const Kernel> generic_kernels() {
    return kRows;
}

}  // namespace bmm::cpu
