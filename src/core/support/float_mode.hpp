// The thread's rounding, flushing and trapping, which belong to the caller.
#pragma once

#include <cfenv>

namespace bmm {

// Asks the adder, since fegetround() does not see a mode that was set in the vector unit alone.
inline bool rounds_to_nearest() {
    const volatile float one = 1;
    return one + 0x1p-30F == one - 0x1p-30F;
}

// Changes the mode until the end of the scope. The pool's workers follow the thread that calls them.
class FloatModeScope {
public:
    enum Change { kRoundToNearest, kAllDefaults };

    explicit FloatModeScope(Change change) {
        fegetmode(&callers_);
        if (change == kRoundToNearest) {
            fesetround(FE_TONEAREST);
        } else {
            fesetmode(FE_DFL_MODE);  // NOLINT(performance-no-int-to-ptr)
        }
    }
    explicit FloatModeScope(const femode_t& mode) {
        fegetmode(&callers_);
        fesetmode(&mode);
    }
    FloatModeScope(const FloatModeScope&) = delete;
    FloatModeScope& operator=(const FloatModeScope&) = delete;
    ~FloatModeScope() { fesetmode(&callers_); }

private:
    femode_t callers_{};
};

// For arithmetic whose results nobody sees: until the end of the scope nothing traps, and no flag outlasts
// it.
class QuietFloatScope {
public:
    QuietFloatScope() { feholdexcept(&callers_); }
    QuietFloatScope(const QuietFloatScope&) = delete;
    QuietFloatScope& operator=(const QuietFloatScope&) = delete;
    ~QuietFloatScope() { fesetenv(&callers_); }

private:
    fenv_t callers_{};
};

}  // namespace bmm
