// mbarrier objects, and the transfers that signal them. A transfer lands only when a wait needs it to.
#include <algorithm>

#include "instructions/lanewise.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

// Lives in its 8 bytes of shared memory, whose poison marks it invalid.
struct Mbarrier {
    int64_t bytes : 22;  // expected, less those that have landed
    uint64_t pending : 20, expected : 20, parity : 1, invalid : 1;
};
static_assert(sizeof(Mbarrier) == 8);
constexpr uint32_t kLimit = (1 << 20) - 1;

Mbarrier& open(const SharedPlace& place, int lane) {
    auto& barrier = *reinterpret_cast<Mbarrier*>(place.host());
    if (barrier.invalid || barrier.expected == 0) {
        fail(FaultCode::kIllegalInstruction, lane, "the mbarrier at shared byte %u is not initialised",
             place.address - kSharedStart);
    }
    return barrier;
}

Signal& signal_of(const SharedPlace& place) {
    return place.block->cluster->signals[place.host()];
}

[[noreturn]] void fail_on(const SharedPlace& place, int lane, const char* what) {
    fail(FaultCode::kLaunchFailure, lane, "%s\n  %s", what,
         describe_mbarrier(*place.block, place.address).c_str());
}

void complete_if_due(const SharedPlace& place, int lane) {
    Mbarrier& barrier = open(place, lane);
    if (barrier.pending != 0 || barrier.bytes > 0) return;
    const bool in_flight = std::ranges::any_of(place.block->transfers, [&](const Transfer& transfer) {
        return transfer.mbarrier == place.address && transfer.copier == nullptr;
    });
    if (barrier.bytes < 0 || in_flight)
        fail_on(place, lane, "wrong byte count: more bytes were sent to an mbarrier than it expects");
    barrier.pending = barrier.expected;
    barrier.parity ^= 1;
    Signal& signal = signal_of(place);
    signal.completed = signal.released;
}

void arrive(const SharedPlace& place, int lane, uint32_t count) {
    Mbarrier& barrier = open(place, lane);
    if (count > barrier.pending) fail_on(place, lane, "more arrivals than the mbarrier's phase expects");
    barrier.pending -= count;
    complete_if_due(place, lane);
}

// Only those who wait on the mbarrier, or hear from one who has, may read the bytes.
void land_bytes(const SharedPlace& place, const Transfer& transfer) {
    Block& block = *place.block;
    Signal& signal = signal_of(place);
    if (signal.copier == 0) signal.copier = block.cluster->writers++;
    std::memcpy(&block.shared[transfer.destination], transfer.data.data(), transfer.data.size());
    const size_t first = transfer.destination / 4, words = transfer.data.size() / 4;
    std::fill_n(&block.written_at[first], words, block.cluster->clock);
    std::fill_n(&block.written_by[first], words, signal.copier);
    signal.released.learn(signal.copier, ++block.cluster->clock);
}

// Bytes land only after the last arrival, since the phase could not end sooner.
void land_transfers(const SharedPlace& place, int lane, Grid& grid) {
    Block& block = *place.block;
    const Mbarrier& barrier = open(place, lane);
    for (const bool parity = barrier.parity; parity == barrier.parity;) {
        const auto next = std::ranges::find_if(block.transfers, [&](const Transfer& transfer) {
            return transfer.mbarrier == place.address &&
                   (transfer.copier == nullptr) == (barrier.pending == 0);
        });
        if (next == block.transfers.end()) return;
        const Transfer transfer = std::move(*next);
        block.transfers.erase(next);
        grid.progressed = true;
        if (transfer.copier != nullptr) {
            land_copies_before(*transfer.copier, transfer.lanes, transfer.serial, transfer.issued_at);
            signal_of(place).released.learn(transfer.released);
            arrive(place, lane, 1);
        } else {
            land_bytes(place, transfer);
            open(place, lane).bytes -= static_cast<int64_t>(transfer.data.size());
            complete_if_due(place, lane);
        }
    }
}

enum Action : uint8_t { kInitialise, kInvalidate, kExpect, kComplete, kArrive, kArriveAndDrop, kTest, kTry };

struct Options {
    Action action;
    Space space;
};

// Operands: the address, a count, a number of bytes to expect, and the phase that an arrival saw.
void update(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto [action, space] = instruction.options<Options>();
    for (const int lane : EachLane{mask}) {
        const SharedPlace place =
            find_shared(warp, lane, warp.lanes<uint32_t>(instruction.op[0])[lane], 8, 8, space);
        const uint32_t count = warp.lanes<uint32_t>(instruction.op[1])[lane];
        const uint32_t bytes = warp.lanes<uint32_t>(instruction.op[2])[lane];
        if (count == 0 || count > kLimit || bytes > kLimit) {
            fail(FaultCode::kIllegalInstruction, lane,
                 "a count of %u or %u bytes is beyond an mbarrier's range", count, bytes);
        }
        if (action == kInitialise) {
            *reinterpret_cast<Mbarrier*>(place.host()) = {0, count, count, 0, 0};
            signal_of(place) = {{}, {}, signal_of(place).copier};
            continue;
        }
        Mbarrier& barrier = open(place, lane);
        warp.lanes<uint64_t>(instruction.op[3])[lane] = barrier.parity;
        barrier.bytes += action == kComplete ? -int64_t{bytes} : int64_t{bytes};
        if (action == kComplete) complete_if_due(place, lane);
        if (action == kArrive || action == kArriveAndDrop) {
            if (action == kArriveAndDrop) barrier.expected -= count;
            release(warp, Mask{1} << lane, signal_of(place).released);
            arrive(place, lane, count);
        }
        if (action == kInvalidate) barrier.invalid = 1;
    }
    warp.grid->progressed = true;
}

// Operands: the address, the parity of the awaited phase, and the result.
void wait(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint32_t* addresses = warp.lanes<uint32_t>(instruction.op[0]);
    const uint32_t* parities = warp.lanes<uint32_t>(instruction.op[1]);
    Mask done = 0;
    for (Mask left = mask; left != 0;) {
        const int lane = std::countr_zero(left);
        const Mask alike = lanes_where([=](int other) {
            return ((addresses[other] ^ addresses[lane]) | ((parities[other] ^ parities[lane]) & 1)) == 0;
        });
        left &= ~alike;
        const SharedPlace place = find_shared(warp, lane, addresses[lane], 8, 8, Space::kShared);
        const auto ended = [&] { return open(place, lane).parity != (parities[lane] & 1); };
        if (!ended()) land_transfers(place, lane, *warp.grid);
        if (ended()) {
            done |= alike;
            acquire(warp, alike & mask, signal_of(place).completed);
        } else {
            warp.sync.polled_mbarrier = place.address;
            warp.yield();
        }
    }
    warp.set_predicate(instruction.op[2], done, mask);
}

void decode_mbarrier(Decoder& d) {
    d.require_target(80);
    int action =
        d.take_one({"init", "inval", "", "complete_tx", "arrive", "arrive_drop", "test_wait", "try_wait"});
    const bool expects = d.take("expect_tx");
    if (action < 0 && expects) action = kExpect;
    d.check(action >= 0 && d.take("b64"));
    if (expects || action == kComplete || action == kTry) d.require_target(90);
    take_ordering(d);
    d.take("noComplete");
    const Space space = d.take_space();
    const size_t at = action >= kArrive ? 1 : 0;
    const Operand address = d.shared_address(at, space);

    if (action >= kTest) {
        d.take("parity");  // an arrival's state is its phase's parity, so both forms read alike
        d.emit(wait, {address, d.read(2, kU32), d.write(0, kPred)}, Flow::kMayWait);
        return;
    }
    const bool in_bytes = expects || action == kComplete, given = d.argument_count() > at + 1;
    d.emit(update, {address, given && !in_bytes ? d.read(at + 1, kU32) : d.constant(1, kU32),
                    in_bytes ? d.read(at + 1, kU32) : d.constant(0, kU32),
                    at == 1 ? d.write(0, kU64) : d.temporary(kU64)})
        .set_options(Options{static_cast<Action>(action), space == Space::kShared ? space : Space::kCluster});
}

}  // namespace

void send_to_shared(int lane, const SharedPlace& destination, const SharedPlace& mbarrier,
                    std::vector<uint8_t> data) {
    if (destination.block != mbarrier.block) {
        fail(FaultCode::kIllegalAddress, lane, "the mbarrier is not in the block that receives the data");
    }
    open(mbarrier, lane);
    begin_async_write(*destination.block, destination.address, data.size());
    destination.block->transfers.push_back({mbarrier.address, destination.address, std::move(data)});
}

void arrive_after_copies(Warp& warp, int lane, uint32_t address, bool counted_already) {
    const SharedPlace place = find_shared(warp, lane, address, 8, 8, Space::kShared);
    open(place, lane).pending += counted_already ? 0 : 1;
    Transfer arrival{
        place.address, 0, {}, &warp, Mask{1} << lane, warp.sync.copy_serial, warp.block->cluster->clock};
    release(warp, arrival.lanes, arrival.released);
    warp.block->transfers.push_back(std::move(arrival));
}

std::string describe_mbarrier(const Block& block, uint32_t address) {
    const auto& barrier = *reinterpret_cast<const Mbarrier*>(&block.shared[address]);
    return format(
        "mbarrier at shared byte %u: in a phase of parity %d, awaiting %d of %d arrivals and %d bytes",
        address - kSharedStart, static_cast<int>(barrier.parity), static_cast<int>(barrier.pending),
        static_cast<int>(barrier.expected), static_cast<int>(barrier.bytes));
}

void add_mbarrier_rules(Rules& rules) {
    rules["mbarrier"] = decode_mbarrier;
}

}  // namespace sim
