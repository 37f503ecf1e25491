// What differs between processors' cores, beyond their instruction sets and cache sizes.
#pragma once

namespace bmm::cpu {

struct Machine {
    // Whether tiles should prefetch a strand of B. It gains a tenth on Intel's cores and on Zen 5, and loses
    // a quarter on earlier Zens.
    bool prefetches_strands;
    // The bf16 dot is as quick as a multiply-add on AMD's cores, but is reported to lose on Intel's.
    bool has_quick_bf16_dot;
    // AMD's cores widen f16 in units that multiply-adds leave idle.
    bool widens_f16_for_free;
};

constexpr Machine kZen{.prefetches_strands = false, .has_quick_bf16_dot = true, .widens_f16_for_free = true};
constexpr Machine kZen5{.prefetches_strands = true, .has_quick_bf16_dot = true, .widens_f16_for_free = true};
constexpr Machine kOtherCores{
    .prefetches_strands = true, .has_quick_bf16_dot = false, .widens_f16_for_free = false};

}  // namespace bmm::cpu
