// Copies between any two layouts and types, against one element at a time.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/backend/elementwise.hpp"
#include "cpu/driver/block_copy.hpp"
#include "cpu_sets.hpp"

namespace bmm::cpu {
namespace {

using Random = std::mt19937_64;

constexpr bmm_dtype kRealTypes[] = {BMM_F32, BMM_F64,    BMM_F16,    BMM_BF16, BMM_I8,
                                    BMM_I32, BMM_F8E4M3, BMM_F8E5M2, BMM_I64,  BMM_U8};

// Random bytes in a random layout, which touch an unreadable page at one end.
class Fenced {
public:
    Fenced(Random& random, bmm_dtype type, const Triple& extents, bool may_repeat) : box{nullptr, type, {}} {
        std::array order{2, 1, 0};
        if (random() % 3 != 0) std::ranges::shuffle(order, random);
        int64_t stride = size_of(type) * (random() % 4 == 0 ? 2 + static_cast<int64_t>(random() % 3) : 1),
                first = 0;
        bytes = size_of(type);
        for (const int axis : order) {
            if (may_repeat && random() % 8 == 0) continue;
            const bool is_reversed = random() % 12 == 0;
            box.stride[axis] = is_reversed ? -stride : stride;
            bytes += (extents[axis] - 1) * stride;
            first += is_reversed ? (extents[axis] - 1) * stride : 0;
            stride = stride * extents[axis] + (random() % 4 == 0 ? size_of(type) : 0);
        }
        const int64_t page = sysconf(_SC_PAGESIZE);
        mapped_ = round_up(bytes, page) + 2 * page;
        pages_ = static_cast<char*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        REQUIRE(mprotect(pages_ + page, mapped_ - 2 * page, PROT_READ | PROT_WRITE) == 0);
        start = random() % 2 == 0 ? pages_ + page : pages_ + mapped_ - page - bytes;
        box.data = start + first;
        uint64_t bits = 0;
        for (int64_t i = 0; i < bytes; ++i, bits >>= 8)
            start[i] = static_cast<char>(i % 8 == 0 ? bits = random() : bits);
    }
    Fenced(const Fenced&) = delete;
    Fenced& operator=(const Fenced&) = delete;
    ~Fenced() { munmap(pages_, mapped_); }

    Box box;
    char* start;
    int64_t bytes;

private:
    char* pages_;
    int64_t mapped_;
};

bool has_nan(const char* element, bmm_dtype type) {
    const Complex<double> value = elementwise::load(element, type, 0);
    return std::isnan(value.re) || std::isnan(value.im);
}

// What the destination's bytes should be. A NaN may be any NaN, so that is taken from the copy.
std::vector<char> right_bytes(const Fenced& from, const Fenced& to, const Triple& extents,
                              std::vector<char> before) {
    const bmm_dtype type = to.box.type;
    for_each_piece(extents, {1, 1, 1}, [&](const Triple& place, const Triple& /*size*/) {
        const char *source = from.box.at(place).data, *copied = to.box.at(place).data;
        char* const right = &before[copied - to.start];
        if (from.box.type == type) return elementwise::move(right, source, type);
        elementwise::convert_element(right, type, source, from.box.type);
        if (has_nan(right, type) && has_nan(copied, type)) elementwise::move(right, copied, type);
    });
    return before;
}

TEST_CASE("a copy between any layouts and types writes the right elements, and touches nothing else") {
    Random random(5);
    for (int turn = 0; turn < 2500; ++turn) {
        Triple extents;
        do {
            for (int64_t& extent : extents)
                extent = 1 + static_cast<int64_t>(random() % (uint64_t{1} << random() % 10));
        } while (extents[0] * extents[1] * extents[2] > (turn % 16 == 0 ? 20000 : 1500));
        const auto any_type = [&] {
            return turn % 11 == 0 ? (random() % 2 == 0 ? BMM_C64 : BMM_C128)
                                  : kRealTypes[random() % std::size(kRealTypes)];
        };
        const bmm_dtype from_type = any_type(), to_type = random() % 2 == 0 ? from_type : any_type();
        const Fenced from(random, from_type, extents, true), to(random, to_type, extents, false);
        const std::vector<char> before(to.start, to.start + to.bytes);
        for (const InstructionSet* isa : test::runnable_sets()) {
            std::ranges::copy(before, to.start);
            copy_box(*isa, from.box, to.box, extents);
            CHECK_MESSAGE(memcmp(right_bytes(from, to, extents, before).data(), to.start, to.bytes) == 0,
                          std::string(isa->name), " on turn ", turn, ": ", std::string(name_of(from_type)),
                          " to ", std::string(name_of(to_type)));
        }
    }
}

TEST_CASE("a conversion through a third type rounds once") {
    // Each lies just above a tie, which rounding to f32 first would land on.
    const std::vector<double> reals(40, 1 + 0x1p-8 + 0x1p-40);
    const std::vector<int32_t> integers(40, (1 << 30) + (1 << 22) + 1);
    for (const InstructionSet* isa : test::runnable_sets()) {
        const auto to_bf16 = [&](const void* data, bmm_dtype type) {
            std::vector<uint16_t> codes(40);
            copy_block(*isa, {const_cast<void*>(data), 0, 1, type, false},
                       {codes.data(), 0, 1, BMM_BF16, false}, 1, 40);
            return codes;
        };
        CHECK(to_bf16(reals.data(), BMM_F64) == std::vector<uint16_t>(40, 0x3f81));
        CHECK(to_bf16(integers.data(), BMM_I32) == std::vector<uint16_t>(40, 0x4e81));
    }
}

}  // namespace
}  // namespace bmm::cpu
