// The CPU's queue: work is done by the time that a call returns.
#pragma once

#include "core/backend/device.hpp"
#include "cpu/device/pool.hpp"
#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

class CpuQueue final : public Queue {
public:
    CpuQueue(Pool& pool, const InstructionSet& isa) : pool_(pool), isa_(isa) {}

    Pool& pool() const { return pool_; }

    std::shared_ptr<void> allocate(size_t bytes) override;
    void upload(const View& destination, const void* host) override;
    void download(const View& source, void* host) override;
    void run(const Elementwise& operation) override;
    void pack(Packing& packing) override;
    void unpack(const Unpacking& unpacking) override;
    const char* launch(const Launcher& launcher, const Problem& problem) override;

private:
    void copy(const View& destination, const View& source);

    Pool& pool_;
    const InstructionSet& isa_;
};

}  // namespace bmm::cpu
