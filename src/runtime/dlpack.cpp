#include "runtime/dlpack.hpp"

#include <algorithm>

#include "core/support/fail.hpp"

// The layout that DLPack's specification fixes for major version 1. Debian's header predates it.
struct DLManagedTensorVersioned {
    uint32_t major_version, minor_version;
    void* manager;
    void (*deleter)(DLManagedTensorVersioned*);
    uint64_t flags;
    void* data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};
static_assert(sizeof(DLManagedTensorVersioned) == 80);

namespace bmm {
namespace {

constexpr uint64_t kReadOnlyFlag = 1;
enum DeviceType : int32_t { kHost = 1, kCuda = 2, kPinnedHost = 3, kManaged = 13 };

struct TypeCode {
    bmm_dtype type;
    uint8_t code;
};
constexpr TypeCode kTypeCodes[] = {{BMM_I8, 0},     {BMM_I32, 0},     {BMM_I64, 0},     {BMM_F16, 2},
                                   {BMM_F32, 2},    {BMM_F64, 2},     {BMM_BF16, 4},    {BMM_C64, 5},
                                   {BMM_C128, 5},   {BMM_F8E4M3, 10}, {BMM_F8E5M2, 12}, {BMM_U8, 1},
                                   {BMM_F8E8M0, 14}};

bmm_dtype dtype_of(const DLManagedTensorVersioned& source) {
    for (const auto [type, code] : kTypeCodes) {
        if (code == source.type_code && 8 * size_of(type) == source.type_bits && source.type_lanes == 1)
            return type;
    }
    fail(BMM_ERROR_UNSUPPORTED,
         "source has type code {} with {} bits and {} lanes, but must be one lane of f16, bf16, f32, f64, "
         "i8, u8, i32, i64, c64, c128, e4m3, e5m2 or e8m0",
         source.type_code, source.type_bits, source.type_lanes);
}

void check_device(const bmm_context& context, const DLManagedTensorVersioned& source) {
    const int32_t type = source.device_type;
    const bool is_own = context.ordinal == Device::kCpu
                            ? type == kHost
                            : type == kCuda && source.device_id == context.ordinal;
    if (is_own || type == kPinnedHost || type == kManaged) return;
    reject("source is on DLPack device type {} number {}, but must be on the context's device, {}", type,
           source.device_id, context.name);
}

struct Imported {
    DLManagedTensorVersioned* source = nullptr;

    ~Imported() {
        if (source != nullptr && source->deleter != nullptr) source->deleter(source);
    }
};

struct Exported {
    DLManagedTensorVersioned managed;
    TensorHandle tensor;
};

}  // namespace

TensorHandle import_dlpack(bmm_context& context, DLManagedTensorVersioned& source) {
    if (source.major_version != 1) {
        fail(BMM_ERROR_UNSUPPORTED, "source has DLPack version {}.{}, but must have major version 1",
             source.major_version, source.minor_version);
    }
    check_device(context, source);
    if (source.data != nullptr && source.byte_offset > INT64_MAX) {
        reject("source has a byte_offset of {}, but it must be less than 2^63", source.byte_offset);
    }
    void* const data =
        source.data == nullptr ? nullptr : static_cast<char*>(source.data) + source.byte_offset;
    TensorHandle tensor =
        wrap_tensor(context, make_view(data, dtype_of(source), source.rank, source.shape, source.strides));
    const auto owner = std::make_shared<Imported>();
    const std::shared_ptr<Loan> loan = source.deleter != nullptr ? context.device->borrow(owner) : nullptr;
    owner->source = &source;  // nothing fails from here on
    tensor->loan = loan.get();
    tensor->owner = loan ? std::shared_ptr<void>(loan) : owner;
    tensor->is_read_only = (source.flags & kReadOnlyFlag) != 0;
    return tensor;
}

DLManagedTensorVersioned* export_dlpack(const bmm_tensor& tensor) {
    auto exported = std::make_unique<Exported>();
    exported->tensor = view_tensor(tensor, 0, tensor.view);
    View& view = exported->tensor->view;
    const bool on_cpu = tensor.context->ordinal == Device::kCpu;
    exported->managed = {
        .major_version = 1,
        .minor_version = 1,  // the first with fp8
        .manager = exported.get(),
        .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self->manager); },
        .flags = tensor.is_read_only ? kReadOnlyFlag : 0,
        .data = view.data,
        .device_type = on_cpu ? kHost : kCuda,
        .device_id = on_cpu ? 0 : tensor.context->ordinal,
        .rank = view.rank,
        .type_code = std::ranges::find(kTypeCodes, view.type, &TypeCode::type)->code,
        .type_bits = static_cast<uint8_t>(8 * size_of(view.type)),
        .type_lanes = 1,
        .shape = view.shape,
        .strides = view.strides,
        .byte_offset = 0};
    return &exported.release()->managed;
}

}  // namespace bmm
