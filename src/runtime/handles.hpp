// The objects behind the opaque handles but plans, and how they keep one another alive.
#pragma once

#include <atomic>
#include <memory>

#include "core/backend/device.hpp"
#include "core/problem/describe.hpp"
#include "core/weights/layout.hpp"
#include "dispatch/dispatcher.hpp"

namespace bmm {

struct ReleaseContext {
    void operator()(bmm_context* context) const noexcept;
};

// One hold on a context. As a handle's first member, it outlives the others.
using ContextHold = std::unique_ptr<bmm_context, ReleaseContext>;

ContextHold hold(bmm_context& context);

uint64_t next_tensor_number();

// The owner of a packed tensor's storage.
struct PackedWeights {
    WeightLayout layout;
    uint64_t form;  // its hash
    std::shared_ptr<void> memory;
};

}  // namespace bmm

struct bmm_stream {
    bmm::ContextHold hold;  // null in the default stream, which the context owns
    bmm_context* context;
    std::unique_ptr<bmm::Queue> queue;
};

struct bmm_context {
    bmm_context(std::unique_ptr<bmm::Device> opened, bmm::DispatchSettings settings);

    std::unique_ptr<bmm::Device> device;
    int ordinal;
    std::string name;
    bool checks_pointers = false, has_callers_loop = false;
    bmm::ProductOptions defaults;
    bmm::Dispatcher dispatcher;
    bmm_stream default_stream;
    std::atomic<int64_t> holds{1};
};

struct bmm_event {
    bmm::ContextHold context;
    std::unique_ptr<bmm::Marker> marker;
    std::atomic<bool> is_recorded{false};
};

struct bmm_tensor {
    bmm::ContextHold context;
    bmm::View view;
    bmm::Span storage;            // what views may reach, in elements from view.data
    std::shared_ptr<void> owner;  // null for the caller's memory
    bool is_read_only;
    bmm::Loan* loan = nullptr;  // the owner, if the storage is borrowed and work on it is asynchronous
    const bmm::PackedWeights* weights = nullptr;  // the owner, if the tensor is packed

    uint64_t number = bmm::next_tensor_number();  // never reused, unlike its address

    // Every call that queues work on the tensor says so first.
    void use_on(const bmm_stream& stream) const {
        if (loan != nullptr) loan->use_on(*stream.queue);
    }
};
