// Streams, events and notifications; who keeps what alive; null handles.
#include <algorithm>
#include <future>

#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr auto kPatience = std::chrono::seconds(120);

void ignore(void* /*user*/, bmm_status /*status*/, const char* /*message*/) {}

template <class Handle, class Call>
void check_sets_out_to_null(const Call& call, const char* name) {
    int not_a_handle = 0;
    auto* out = reinterpret_cast<Handle*>(&not_a_handle);
    CHECK_INVALID(call(&out), name);
    CHECK_EQ(out, nullptr);
    CHECK_INVALID(call(nullptr), name);
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("the default stream is borrowed, and releasing it does nothing") {
    FOR_EACH_DEVICE(device) {
        bmm_stream* stream = device.stream();
        bmm_stream_release(stream);
        bmm_stream_release(stream);
        CHECK_EQ(device.stream(), stream);
        CHECK_EQ(bmm_stream_context(stream), device.context());
        check(device, {.m = 3});
    }
}

TEST_CASE("only a GPU has native streams") {
    FOR_EACH_DEVICE(device) {
        const Stream stream = device.new_stream();
        CHECK_EQ(bmm_stream_context(stream.get()), device.context());
        CHECK_EQ(bmm_stream_native_handle(stream.get()) != nullptr, device.is_gpu());
        if (device.is_gpu()) continue;
        bmm_stream* wrapped = stream.get();
        CHECK_UNSUPPORTED(bmm_stream_wrap_cuda(device.context(), nullptr, &wrapped),
                          "bmm_stream_wrap_cuda: ", "cpu");
        CHECK_EQ(wrapped, nullptr);
    }
}

TEST_CASE("work is ordered within a stream, and across streams by events") {
    FOR_EACH_DEVICE(device) {
        const Tensor a = device.zeros(BMM_F32, {32, 32}), b = device.zeros(BMM_F32, {32, 32}),
                     c = device.zeros(BMM_F32, {32, 32});
        must(bmm_stream_synchronize(device.stream()));
        const Stream first = device.new_stream(), second = device.new_stream();
        Event ready = device.new_event();
        CHECK_OK(bmm_tensor_fill(first.get(), a.get(), 1));
        CHECK_OK(bmm_matmul(first.get(), 1, a.get(), a.get(), 0, b.get(), nullptr));
        CHECK_OK(bmm_event_record(ready.get(), first.get()));
        CHECK_OK(bmm_stream_wait_event(second.get(), ready.get()));
        ready.reset();
        CHECK_OK(bmm_matmul(second.get(), 1, a.get(), b.get(), 0, c.get(), nullptr));
        std::vector<float> result(1024);
        CHECK_OK(bmm_tensor_download(second.get(), c.get(), result.data(), 4096));
        CHECK_EQ(Values(result.begin(), result.end()), Values(1024, 1024));
    }
}

TEST_CASE("an event is complete until it is recorded, and times the work between two records") {
    FOR_EACH_DEVICE(device) {
        const Event start = device.new_event(), end = device.new_event();
        int32_t complete = -1;
        double milliseconds = -1;
        CHECK_OK(bmm_event_query(start.get(), &complete));
        CHECK_EQ(complete, 1);
        CHECK_OK(bmm_event_synchronize(start.get()));
        CHECK_OK(bmm_stream_wait_event(device.stream(), start.get()));

        const Product product(device, {.m = 100, .n = 100, .k = 100});
        const auto began = std::chrono::steady_clock::now();
        CHECK_OK(bmm_event_record(start.get(), device.stream()));
        CHECK_INVALID(bmm_event_elapsed_ms(start.get(), end.get(), &milliseconds), "end", "recorded");
        CHECK_OK(product.call());
        CHECK_OK(bmm_event_record(end.get(), device.stream()));
        CHECK_OK(bmm_event_elapsed_ms(start.get(), end.get(), &milliseconds));
        CHECK_GT(milliseconds, 0);
        CHECK_LE(milliseconds,
                 std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count());
        CHECK_OK(bmm_event_query(end.get(), &complete));
        CHECK_EQ(complete, 1);
    }
}

TEST_CASE("handles of different devices do not mix, but any stream can wait for any event") {
    if (bmm_device_count() < 2) return skip("there is only one device");
    const Device cpu("cpu"), gpu(bmm_device_name(1)), last(bmm_device_name(bmm_device_count() - 1));
    for (const auto& [here, there] : {std::pair{&cpu, &gpu}, {&gpu, &cpu}, {&gpu, &last}}) {
        if (here->name() == there->name()) continue;
        const Tensor mine = here->filled(BMM_F32, {1, 1}, 1), c = here->filled(BMM_F32, {1, 1}, 7);
        const Tensor theirs = there->filled(BMM_F32, {1, 1}, 1);
        const std::string name = there->name();
        CHECK_INVALID(matmul(*here, mine, theirs, c), "b is on", name.c_str());
        CHECK_INVALID(bmm_tensor_copy(here->stream(), c.get(), theirs.get()), "source is on");
        CHECK_INVALID(bmm_tensor_fill(here->stream(), theirs.get(), 0), "tensor is on");
        const bmm_matmul_options options{.struct_size = sizeof options, .bias = theirs.get()};
        CHECK_INVALID(matmul(*here, mine, mine, c, &options), "bias is on");
        CHECK_EQ(here->values(c), Values{7});

        const Event near = here->new_event(), far = there->new_event();
        CHECK_INVALID(bmm_event_record(far.get(), here->stream()), "event is on");
        CHECK_OK(bmm_event_record(far.get(), there->stream()));
        CHECK_OK(bmm_stream_wait_event(here->stream(), far.get()));
        CHECK_OK(bmm_event_record(near.get(), here->stream()));
        CHECK_OK(bmm_event_synchronize(near.get()));
        int32_t complete = 0;
        CHECK_OK(bmm_event_query(far.get(), &complete));
        CHECK_EQ(complete, 1);
        double milliseconds = 0;
        CHECK_INVALID(bmm_event_elapsed_ms(near.get(), far.get(), &milliseconds), "one device");
    }
}

TEST_CASE("a notification runs once and in order, after the work before it, and may call the library") {
    struct Progress {
        const Device& device;
        Tensor c;
        Stream side;
        Values seen{};
        std::promise<void> finished{};
    };
    const auto record = [](void* user, bmm_status status, const char* message) {
        auto& progress = *static_cast<Progress*>(user);
        CHECK_EQ(status, BMM_OK);
        CHECK_NE(message, nullptr);
        float value = 0;
        const Tensor element = view(progress.c, static_cast<int64_t>(progress.seen.size()), {});
        CHECK_OK(bmm_tensor_download(progress.side.get(), element.get(), &value, sizeof value));
        progress.seen.push_back(value);
        if (progress.seen.size() == 3) progress.finished.set_value();
    };
    FOR_EACH_DEVICE(device) {
        Progress progress{device, device.zeros(BMM_F32, {3}), device.new_stream()};
        must(bmm_stream_synchronize(device.stream()));
        Stream stream = device.new_stream();
        for (int64_t i = 0; i < 3; ++i) {
            CHECK_OK(
                bmm_tensor_fill(stream.get(), view(progress.c, i, {}).get(), static_cast<double>(i + 1)));
            CHECK_OK(bmm_stream_notify(stream.get(), record, &progress));
            if (!device.is_gpu()) CHECK_EQ(progress.seen.size(), i + 1);
        }
        stream.reset();
        REQUIRE((progress.finished.get_future().wait_for(kPatience) == std::future_status::ready));
        CHECK_EQ(progress.seen, Values{1, 2, 3});
    }
}

TEST_CASE("a notification may release the last handles of its own stream and context") {
    struct Last {
        Stream stream;
        std::promise<void> released{};
    };
    for (const std::string& name : device_names()) {
        Last last{Device(name).new_stream()};
        std::future<void> released = last.released.get_future();
        CHECK_OK(bmm_stream_notify(
            last.stream.get(),
            [](void* user, bmm_status, const char*) {
                static_cast<Last*>(user)->stream.reset();
                static_cast<Last*>(user)->released.set_value();
            },
            &last));
        REQUIRE((released.wait_for(kPatience) == std::future_status::ready));
    }
}

TEST_CASE("a product is right with a workspace of any size, and stays inside it") {
    FOR_EACH_DEVICE(device) {
        constexpr int64_t kBytes = 1 << 20;
        const Stream stream = device.new_stream();
        for (const int64_t lent : {kBytes / 2, int64_t{256}, int64_t{0}}) {
            const Tensor memory = device.filled(BMM_I8, {kBytes}, -1);
            const Product product(device, {.m = 40, .n = 40, .k = 2048, .split_k = 4});
            CHECK_OK(bmm_stream_set_workspace(stream.get(), lent == 0 ? nullptr : data_of(memory), lent));
            CHECK_OK(product.call(stream.get()));
            check_outcome(product, bmm_stream_synchronize(stream.get()));
            const int64_t usable = device.is_gpu() ? lent : 0;
            CHECK((device.bytes(view(memory, usable, {kBytes - usable})) == Bytes(kBytes - usable, 0xFF)));
            CHECK_INVALID(bmm_stream_set_workspace(stream.get(), data_of(memory) + 1, 256), "workspace",
                          "256");
        }
        CHECK_INVALID(bmm_stream_set_workspace(stream.get(), nullptr, 256), "workspace is null");
    }
}

TEST_CASE("handles can be released in any order, with work in flight") {
    for (const std::string& name : device_names()) {
        std::array order = {0, 1, 2, 3};
        do {
            auto device = std::make_unique<Device>(name);
            Stream stream = device->new_stream();
            Event done = device->new_event();
            Tensor a = device->filled(BMM_F32, {8, 8}, 1), base = device->zeros(BMM_F32, {8, 8});
            const Tensor corner = view(base, 63, {});
            must(bmm_stream_synchronize(device->stream()));
            must(bmm_matmul(stream.get(), 1, a.get(), a.get(), 0, base.get(), nullptr));
            must(bmm_event_record(done.get(), stream.get()));
            const std::array<std::function<void()>, 4> releases = {
                [&] { device.reset(); }, [&] { stream.reset(); }, [&] { a.reset(); }, [&] { base.reset(); }};
            for (const int which : order) releases[which]();

            CHECK_OK(bmm_event_synchronize(done.get()));
            float value = 0;
            bmm_stream* survivor = bmm_context_default_stream(bmm_tensor_context(corner.get()));
            CHECK_OK(bmm_tensor_download(survivor, corner.get(), &value, sizeof value));
            CHECK_EQ(value, 8);
        } while (std::next_permutation(order.begin(), order.end()));
    }
}

TEST_CASE("releasing null does nothing, and an accessor gives null or 0 and names itself") {
    bmm_context_release(nullptr);
    bmm_stream_release(nullptr);
    bmm_event_release(nullptr);
    bmm_tensor_release(nullptr);
#define CHECK_ACCESSOR(function, ...)                          \
    CHECK_FALSE(function(nullptr __VA_OPT__(, ) __VA_ARGS__)); \
    CHECK(contains(bmm_last_error(), #function ": "))
    CHECK_ACCESSOR(bmm_context_device);
    CHECK_ACCESSOR(bmm_context_model);
    CHECK_ACCESSOR(bmm_context_threads);
    CHECK_ACCESSOR(bmm_context_kernel, 0);
    CHECK_ACCESSOR(bmm_context_default_stream);
    CHECK_ACCESSOR(bmm_stream_context);
    CHECK_ACCESSOR(bmm_stream_native_handle);
    CHECK_ACCESSOR(bmm_tensor_data);
    CHECK_ACCESSOR(bmm_tensor_dtype);
    CHECK_ACCESSOR(bmm_tensor_rank);
    CHECK_ACCESSOR(bmm_tensor_shape);
    CHECK_ACCESSOR(bmm_tensor_strides);
    CHECK_ACCESSOR(bmm_tensor_is_read_only);
    CHECK_ACCESSOR(bmm_tensor_context);
}

TEST_CASE("a null handle or result is an argument error, and a failure sets *out to null") {
    check_sets_out_to_null<bmm_context>([](auto out) { return bmm_context_create("?", nullptr, out); },
                                        "bmm_context_create: ");
    check_sets_out_to_null<bmm_stream>([](auto out) { return bmm_stream_create(nullptr, out); },
                                       "bmm_stream_create: ");
    check_sets_out_to_null<bmm_stream>([](auto out) { return bmm_stream_wrap_cuda(nullptr, nullptr, out); },
                                       "bmm_stream_wrap_cuda: ");
    check_sets_out_to_null<bmm_event>([](auto out) { return bmm_event_create(nullptr, out); },
                                      "bmm_event_create: ");
    check_sets_out_to_null<bmm_tensor>(
        [](auto out) { return bmm_tensor_create(nullptr, BMM_F32, 0, nullptr, out); }, "bmm_tensor_create: ");
    check_sets_out_to_null<bmm_tensor>(
        [](auto out) { return bmm_tensor_wrap(nullptr, nullptr, BMM_F32, 0, nullptr, nullptr, out); },
        "bmm_tensor_wrap: ");
    check_sets_out_to_null<bmm_tensor>(
        [](auto out) { return bmm_tensor_view(nullptr, 0, 0, nullptr, nullptr, out); }, "bmm_tensor_view: ");
    check_sets_out_to_null<bmm_tensor>([](auto out) { return bmm_tensor_from_dlpack(nullptr, nullptr, out); },
                                       "bmm_tensor_from_dlpack: ");
    check_sets_out_to_null<DLManagedTensorVersioned>(
        [](auto out) { return bmm_tensor_to_dlpack(nullptr, out); }, "bmm_tensor_to_dlpack: ");
    CHECK_INVALID(bmm_context_create("cpu", nullptr, nullptr), "out is null");
    CHECK_INVALID(bmm_context_save_tuning(nullptr, "unused"), "context is null");
    CHECK_INVALID(bmm_stream_notify(nullptr, ignore, nullptr), "stream is null");
    CHECK_INVALID(bmm_stream_set_workspace(nullptr, nullptr, 0), "stream is null");

    FOR_EACH_DEVICE(device) {
        const Tensor owned = device.zeros(BMM_F32, {1, 1});
        const Event event = device.new_event();
        bmm_stream* stream = device.stream();
        bmm_tensor* tensor = owned.get();
        must(bmm_event_record(event.get(), stream));
        float host = 0;
        int32_t complete = 0;
        double milliseconds = 0;
        CHECK_INVALID(bmm_stream_notify(stream, nullptr, nullptr), "done is null");
        CHECK_INVALID(bmm_event_record(nullptr, stream), "event is null");
        CHECK_INVALID(bmm_event_record(event.get(), nullptr), "stream is null");
        CHECK_INVALID(bmm_stream_wait_event(nullptr, event.get()), "stream is null");
        CHECK_INVALID(bmm_stream_wait_event(stream, nullptr), "event is null");
        CHECK_INVALID(bmm_event_query(nullptr, &complete), "event is null");
        CHECK_INVALID(bmm_event_query(event.get(), nullptr), "complete is null");
        CHECK_INVALID(bmm_event_elapsed_ms(nullptr, event.get(), &milliseconds), "start is null");
        CHECK_INVALID(bmm_event_elapsed_ms(event.get(), nullptr, &milliseconds), "end is null");
        CHECK_INVALID(bmm_event_elapsed_ms(event.get(), event.get(), nullptr), "milliseconds is null");
        for (const bool without_stream : {true, false}) {
            bmm_stream* on = without_stream ? nullptr : stream;
            bmm_tensor* maybe = without_stream ? tensor : nullptr;
            CHECK_INVALID(bmm_tensor_upload(on, maybe, &host, sizeof host), "is null");
            CHECK_INVALID(bmm_tensor_download(on, maybe, &host, sizeof host), "is null");
            CHECK_INVALID(bmm_tensor_fill(on, maybe, 0), "is null");
            CHECK_INVALID(bmm_tensor_fill_uniform(on, maybe, 0, 1, 0), "is null");
            CHECK_INVALID(bmm_tensor_fill_normal(on, maybe, 0, 1, 0), "is null");
            CHECK_INVALID(bmm_tensor_copy(on, maybe, tensor), "is null");
            CHECK_INVALID(bmm_tensor_copy(on, tensor, maybe), "is null");
            CHECK_INVALID(bmm_matmul(on, 1, maybe, tensor, 0, tensor, nullptr), "is null");
            CHECK_INVALID(bmm_matmul_ragged(on, 1, tensor, maybe, 0, tensor, tensor, nullptr), "is null");
            CHECK_INVALID(bmm_matmul_tune(on, 1, tensor, tensor, 0, maybe, nullptr), "is null");
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
