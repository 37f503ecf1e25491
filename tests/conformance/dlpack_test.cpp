// DLPack import and export. tests/clients/dlpack_numpy.py checks the same calls against NumPy.
#include "harness/dlpack.hpp"

#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr uint64_t kReadOnly = 1;

DLManagedTensorVersioned* exported(const Tensor& tensor) {
    DLManagedTensorVersioned* managed = nullptr;
    must(bmm_tensor_to_dlpack(tensor.get(), &managed));
    return managed;
}

// Another library's 2x2 f32 tensor, which starts one element into its memory.
struct Producer {
    explicit Producer(const Device& on) : device(on), memory(on.tensor(BMM_F32, {5}, {0, 1, 2, 3, 4})) {
        const int32_t ordinal = on.is_gpu() ? std::stoi(on.name().substr(5)) : 0;
        managed = {1,
                   0,
                   this,
                   [](DLManagedTensorVersioned* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; },
                   0,
                   {data_of(memory), on.is_gpu() ? 2 : 1, ordinal, 2, 2, 32, 1, shape.data(), nullptr, 4}};
    }

    bmm_status offer() {
        bmm_tensor* tensor = nullptr;
        const bmm_status status = bmm_tensor_from_dlpack(device.context(), &managed, &tensor);
        imported.reset(tensor);
        return status;
    }

    const Device& device;
    Tensor memory;
    Shape shape = {2, 2};
    int deletions = 0;
    DLManagedTensorVersioned managed{};
    Tensor imported;
};

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("an import shares memory, and is deleted once, after its last view") {
    FOR_EACH_DEVICE(device) {
        Producer producer(device);
        CHECK_OK(producer.offer());
        CHECK_EQ(data_of(producer.imported), data_of(producer.memory) + 1);
        CHECK_EQ(device.values(producer.imported), Values{1, 2, 3, 4});
        Tensor row = view(producer.imported, 2, {2});
        DLManagedTensorVersioned* passed_on = exported(row);
        producer.imported.reset();
        row.reset();
        CHECK_EQ(producer.deletions, 0);
        passed_on->deleter(passed_on);
        CHECK_EQ(producer.deletions, 1);

        Shape strides = {1, 2};
        producer.managed.dl_tensor.strides = strides.data();
        producer.managed.deleter = nullptr;
        producer.managed.minor = 99;
        CHECK_OK(producer.offer());
        CHECK_EQ(device.values(producer.imported), Values{1, 3, 2, 4});
    }
}

TEST_CASE("a refused import stays the caller's") {
    FOR_EACH_DEVICE(device) {
        const auto offer_changed = [&](void (*change)(DLManagedTensorVersioned&)) {
            Producer producer(device);
            change(producer.managed);
            const bmm_status status = producer.offer();
            CHECK_EQ(producer.deletions, 0);
            return status;
        };
        CHECK_UNSUPPORTED(offer_changed([](auto& m) { m.major = 2; }),
                          "bmm_tensor_from_dlpack: ", "version 2");
        CHECK_UNSUPPORTED(offer_changed([](auto& m) { m.dl_tensor.code = 1; }), "type code 1");
        CHECK_UNSUPPORTED(offer_changed([](auto& m) { m.dl_tensor.lanes = 4; }), "4 lanes");
        CHECK_INVALID(offer_changed([](auto& m) { m.dl_tensor.device_type = 3 - m.dl_tensor.device_type; }),
                      "device");
        CHECK_INVALID(offer_changed([](auto& m) { m.dl_tensor.ndim = 17; }), "17");
        CHECK_INVALID(offer_changed([](auto& m) { m.dl_tensor.byte_offset = 2; }), "align");
        CHECK_INVALID(offer_changed([](auto& m) { m.dl_tensor.shape[0] = -1; }), "-1");
    }
}

TEST_CASE("read-only survives views and export, and nothing writes through it") {
    FOR_EACH_DEVICE(device) {
        Producer producer(device);
        producer.managed.flags = kReadOnly;
        CHECK_OK(producer.offer());
        const Tensor tensor = view(producer.imported, 0, {2, 2}), other = device.filled(BMM_F32, {2, 2}, 1);
        CHECK_EQ(bmm_tensor_is_read_only(tensor.get()), 1);
        DLManagedTensorVersioned* managed = exported(tensor);
        CHECK_EQ(managed->flags, kReadOnly);
        managed->deleter(managed);

        const std::array<float, 4> host{};
        CHECK_INVALID(bmm_tensor_upload(device.stream(), tensor.get(), host.data(), sizeof host),
                      "read-only");
        CHECK_INVALID(bmm_tensor_fill(device.stream(), tensor.get(), 0), "read-only");
        CHECK_INVALID(bmm_tensor_fill_normal(device.stream(), tensor.get(), 0, 1, 0), "read-only");
        CHECK_INVALID(bmm_tensor_copy(device.stream(), tensor.get(), other.get()), "read-only");
        CHECK_INVALID(matmul(device, other, other, tensor), "c is read-only");
        if (!device.is_gpu())  // tuning does not write c
            CHECK_OK(bmm_matmul_tune(Device("cpu").stream(), 1, other.get(), other.get(), 0, tensor.get(),
                                     nullptr));
        CHECK_OK(matmul(device, tensor, tensor, other));
        CHECK_EQ(device.values(other), Values{7, 10, 15, 22});
    }
}

TEST_CASE("an export describes the view, keeps its storage alive, and can be imported again") {
    FOR_EACH_DEVICE(device) {
        for (bmm_dtype type = BMM_F32; type <= BMM_F8E8M0; ++type) {
            DLManagedTensorVersioned* managed =
                exported(view(device.filled(type, {12}, 4), 5, {2, 3}, {-4, 2}));
            const DLTensor& described = managed->dl_tensor;
            const Producer local(device);
            CHECK_EQ(Shape{managed->major, described.code, described.bits, described.lanes,
                           described.device_type, described.device_id},
                     Shape{1, kDlpackCodes[type - 1], 8 * size_of(type), 1,
                           local.managed.dl_tensor.device_type, local.managed.dl_tensor.device_id});
            CHECK_EQ(managed->flags, 0);
            CHECK_EQ(Shape(described.shape, described.shape + described.ndim), Shape{2, 3});
            CHECK_EQ(Shape(described.strides, described.strides + described.ndim), Shape{-4, 2});
            bmm_tensor* back = nullptr;
            CHECK_OK(bmm_tensor_from_dlpack(device.context(), managed, &back));
            CHECK_EQ(bmm_tensor_dtype(back), type);
            CHECK_EQ(device.values(Tensor(back))[0], 4);
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
