// BLAS's conventions on top of libbmm's calls. libbmm writes nothing when it refuses a batch whose items
// overlap, so such a batch is then done an item at a time, which copies whatever needs it.
#pragma once

#include <algorithm>
#include <new>
#include <vector>

#include "failures.hpp"
#include "forms.hpp"

namespace bmm::blas {

inline bool succeeded(const Routine& routine, Arguments arguments, bmm_status status) {
    if (status != BMM_OK) [[unlikely]]
        report(routine, arguments, status);
    return status == BMM_OK;
}

// An empty batch has its arguments checked too, and a negative count is refused.
template <class Form>
bool is_valid(const Routine& routine, Arguments arguments, const Form& form, int count) {
    return succeeded(routine, arguments, form.run(nullptr, nullptr, nullptr, {}, std::min(count, 0)));
}

// libbmm copies an input that overlaps the output, but refuses one that starts where the output does.
template <class Form, class T = typename Form::Element>
[[gnu::noinline]] bool run_in_place(const Routine& routine, Arguments arguments, const Form& form, const T* a,
                                    const T* b, T* c) try {
    if (!is_valid(routine, arguments, form, 0)) return false;
    const std::vector<T> copy(c, c + std::max(a == c ? form.span_of_a() : 0, b == c ? form.span_of_b() : 0));
    return succeeded(routine, arguments, form.run(a == c ? copy.data() : a, b == c ? copy.data() : b, c));
} catch (const std::exception&) {
    give_up(routine.name, "there is no memory for a copy of the input that is also the output");
}

// For a form that is not idle.
template <class Form, class T = typename Form::Element>
bool run_item(const Routine& routine, Arguments arguments, const Form& form, const T* a, const T* b, T* c) {
    if ((a == c || b == c) && c != nullptr && form.alpha != T{0}) [[unlikely]]
        return run_in_place(routine, arguments, form, a, b, c);
    return succeeded(routine, arguments, form.run(a, b, c));
}

template <class Form, class T = typename Form::Element>
void run_one(const Routine& routine, const Form& form, const T* a, const T* b, T* c) {
    form.is_idle() ? is_valid(routine, Form::kArguments, form, 0)
                   : run_item(routine, Form::kArguments, form, a, b, c);
}

template <class Form, class T = typename Form::Element>
void run_strided(const Routine& routine, const Form& form, const T* a, const T* b, T* c, Strides strides,
                 int count) {
    if (!form.is_idle() && form.run(a, b, c, strides, count) == BMM_OK) return;
    if (!is_valid(routine, Form::kStridedArguments, form, count) || form.is_idle()) return;
    for (int64_t i = 0; i < count; ++i) {
        if (!run_item(routine, Form::kStridedArguments, form, a + i * strides.a, b + i * strides.b,
                      c + i * strides.c))
            return;
    }
}

// MKL's groups, whose pointers follow one another in three arrays. form_of(group) gives each one's form.
template <class T, class FormOf>
struct Groups {
    using Form = std::invoke_result_t<FormOf, int>;

    const Routine& routine;
    FormOf form_of;
    const T* const* a;
    const T* const* b;
    T* const* c;
    int count;
    const int* sizes;

    void run() const {
        if (count < 0) return report_argument(routine, Form::kArguments, "group_count is negative");
        if (ran_at_once()) return;
        for (int group = 0; group < count; ++group) {
            if (!is_valid(routine, Form::kArguments, form_of(group), sizes[group])) return;
        }
        int64_t first = 0;
        for (int group = 0; group < count && run_group(form_of(group), first, sizes[group]); ++group)
            first += sizes[group];
    }

    bool ran_at_once() const {
        if constexpr (requires(Form form) { form.group(0); }) {
            if (count == 0) return true;
            std::vector<bmm_gemm_group> groups;
            try {
                groups.reserve(count);
            } catch (const std::bad_alloc&) {
                return false;
            }
            for (int group = 0; group < count; ++group) {
                const Form form = form_of(group);
                if (form.is_idle()) return false;
                groups.push_back(form.group(sizes[group]));
            }
            constexpr bmm_dtype kType = Functions<T>::kType;
            return bmm_gemm_grouped_ex(stream(), form_of(0).layout, groups.data(), count,
                                       reinterpret_cast<const void* const*>(a), kType,
                                       reinterpret_cast<const void* const*>(b), kType,
                                       reinterpret_cast<void* const*>(c), kType, nullptr) == BMM_OK;
        }
        return false;
    }

    bool run_group(const Form& form, int64_t first, int size) const {
        if (form.is_idle()) return true;
        if constexpr (requires { form.run(a, b, c, size); }) {
            if (form.run(a + first, b + first, c + first, size) == BMM_OK) return true;
        }
        for (int64_t i = first; i < first + size; ++i) {
            if (!run_item(routine, Form::kArguments, form, a[i], b[i], c[i])) return false;
        }
        return true;
    }
};

template <class T, class Transpose>
void gemm_groups(const Routine& routine, int layout, const Transpose* trans_a, const Transpose* trans_b,
                 const int* m, const int* n, const int* k, const T* alpha, const T* const* a, const int* lda,
                 const T* const* b, const int* ldb, const T* beta, T* const* c, const int* ldc, int count,
                 const int* sizes) {
    const auto form_of = [=](int g) {
        return Gemm<T>{layout,
                       transpose_of(trans_a[g]),
                       transpose_of(trans_b[g]),
                       m[g],
                       n[g],
                       k[g],
                       alpha[g],
                       lda[g],
                       ldb[g],
                       beta[g],
                       ldc[g]};
    };
    Groups<T, decltype(form_of)>{routine, form_of, a, b, c, count, sizes}.run();
}

template <class T, class Transpose>
void gemv_groups(const Routine& routine, int layout, const Transpose* trans, const int* m, const int* n,
                 const T* alpha, const T* const* a, const int* lda, const T* const* x, const int* incx,
                 const T* beta, T* const* y, const int* incy, int count, const int* sizes) {
    const auto form_of = [=](int g) {
        return Gemv<T>{layout, transpose_of(trans[g]), m[g], n[g], alpha[g], lda[g], incx[g], beta[g],
                       incy[g]};
    };
    Groups<T, decltype(form_of)>{routine, form_of, a, x, y, count, sizes}.run();
}

}  // namespace bmm::blas
