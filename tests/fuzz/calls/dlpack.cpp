// A step that imports another library's DLPack tensor, any field of which may be hostile.
#include "harness/dlpack.hpp"

#include <algorithm>
#include <span>

#include "steps.hpp"

namespace fuzz {
namespace {

using namespace conformance;

constexpr int32_t kHost = 1, kPinnedHost = 3, kManaged = 13;

// The deleter frees all of it, so the sanitizer sees a deletion that is early or repeated.
struct Producer {
    Producer(Session& session, Operand operand)
        : memory(std::move(operand)), shape(memory.shape()), strides(memory.strides()), loan(session.loan) {}

    Operand memory;
    Shape shape, strides;
    std::shared_ptr<int> loan;
    DLManagedTensorVersioned managed{};
};

// The valid value, or now and then `wrong`, which must be refused.
template <class Field>
Field unless_spoilt(Input& input, Field valid, std::type_identity_t<Field> wrong) {
    if (wrong == valid || !input.one_in(24)) return valid;
    input.demand_failure();
    return wrong;
}

// Splits the operand's address into `data` and `byte_offset`.
void draw_address(Input& input, const Operand& memory, DLTensor& tensor) {
    const auto address = reinterpret_cast<uintptr_t>(memory.data());
    tensor.byte_offset = input.among<uint64_t>({0, 0, 1, 8, 4096, address / 2});
    if (address == 0) return;
    // No sum that wraps round is an address.
    tensor.byte_offset = unless_spoilt(input, tensor.byte_offset, UINT64_MAX - input.between(0, 64));
    tensor.data = reinterpret_cast<void*>(address - tensor.byte_offset);  // NOLINT(performance-no-int-to-ptr)
}

void describe(Input& input, Producer& producer, bool has_strides) {
    DLManagedTensorVersioned& managed = producer.managed;
    managed.major = unless_spoilt(input, 1U, input.among({0U, 2U, UINT32_MAX}));
    managed.minor = input.among({0U, 1U, UINT32_MAX});
    managed.manager_ctx = &producer;
    managed.deleter = [](DLManagedTensorVersioned* self) {
        delete static_cast<Producer*>(self->manager_ctx);
    };
    managed.flags = input.between(0, 3);

    DLTensor& tensor = managed.dl_tensor;
    const bmm_dtype type = producer.memory.type();
    draw_address(input, producer.memory, tensor);
    tensor.device_type =
        unless_spoilt(input, input.among({kHost, kHost, kPinnedHost, kManaged}), input.among({0, 2, 4, -1}));
    tensor.ndim = unless_spoilt(input, static_cast<int32_t>(producer.shape.size()),
                                input.among({-1, BMM_MAX_RANK + 1, INT32_MIN, INT32_MAX}));
    tensor.code = unless_spoilt(input, kDlpackCodes[type - 1], input.among<uint8_t>({3, 6, 11, 255}));
    tensor.bits =
        unless_spoilt(input, static_cast<uint8_t>(8 * size_of(type)), input.among<uint8_t>({0, 4, 24, 255}));
    tensor.lanes = unless_spoilt(input, uint16_t{1}, input.among<uint16_t>({0, 2, 257}));
    tensor.shape = unless_spoilt(input, producer.shape.data(), nullptr);
    tensor.strides = has_strides ? producer.strides.data() : nullptr;
}

}  // namespace

void step_import(Session& session) {
    Input& input = session.input;
    const auto type = static_cast<bmm_dtype>(input.between(BMM_F32, BMM_F8E8M0));
    const Shape shape = draw_shape(input);
    const bool has_strides = !input.one_in(4);
    auto producer = std::make_unique<Producer>(
        session, Operand(input, type, shape,
                         has_strides ? draw_strides(input, shape, true) : row_major_strides(shape)));
    describe(input, *producer, has_strides);

    bmm_tensor* imported = nullptr;
    const bmm_status status = bmm_tensor_from_dlpack(
        input.needed(session.device->context()), input.needed(&producer->managed), input.needed(&imported));
    if (status == BMM_OK) {
        const Producer& lent = *producer.release();
        require(
            bmm_tensor_dtype(imported) == type && bmm_tensor_data(imported) == lent.memory.data() &&
                std::ranges::equal(shape, std::span(bmm_tensor_shape(imported), bmm_tensor_rank(imported))),
            "an import has its source's type, address and shape");
        require(lent.memory.initial_values().empty() ||
                    std::equal(lent.strides.begin(), lent.strides.end(), bmm_tensor_strides(imported)),
                "an import has its source's strides");
        require(bmm_tensor_is_read_only(imported) == static_cast<int32_t>(lent.managed.flags & 1),
                "an import is read-only if its source is");
    }
    keep(session, status, imported, nullptr);
}

}  // namespace fuzz
