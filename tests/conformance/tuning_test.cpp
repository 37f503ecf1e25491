// Tuning and the tuning file, as a caller sees them. The log tells when kernels are being timed.
#include <filesystem>
#include <fstream>

#include "harness/test.hpp"

namespace conformance {
namespace {

// A path in a folder of its own, which is removed at the end of the scope.
class TuningFile {
public:
    TuningFile() {
        std::string folder = std::filesystem::temp_directory_path() / "bmm-tuning-XXXXXX";
        REQUIRE_NE(mkdtemp(folder.data()), nullptr);
        path_ = folder + "/tuning.json";
    }
    TuningFile(const TuningFile&) = delete;
    TuningFile& operator=(const TuningFile&) = delete;
    ~TuningFile() {
        std::error_code ignored;
        std::filesystem::remove_all(std::filesystem::path(path_).parent_path(), ignored);
    }

    const char* path() const { return path_.c_str(); }
    void write(const std::string& text) const { std::ofstream(path_) << text; }
    std::string read() const {
        std::string text;
        std::getline(std::ifstream(path_), text, '\0');
        return text;
    }

private:
    std::string path_;
};

// Whether the library timed kernels during `work`.
bool tunes_during(const std::function<void()>& work) {
    bool tuned = false;
    bmm_set_log_callback(
        [](void* user, bmm_log_level, const char* message) {
            *static_cast<bool*>(user) |= contains(message, "tuned ");
        },
        &tuned);
    must(bmm_set_log_level(BMM_LOG_INFO));
    work();
    must(bmm_set_log_level(BMM_LOG_OFF));
    bmm_set_log_callback(nullptr, nullptr);
    return tuned;
}

Case tunable() {
    return {.m = 24, .n = 40, .k = 32, .beta = 1};
}

std::string kernel_for(const Device& device) {
    check(device, tunable());
    return bmm_last_kernel();
}

// Tunes, saves, and returns the file's text with `kernel` as the fastest.
std::string tuning_that_prefers(const std::string& name, const std::string& kernel) {
    const TuningFile file;
    const Device device(name);
    must(Product(device, tunable()).tune());
    const std::string fastest = bmm_last_kernel();
    must(bmm_context_save_tuning(device.context(), file.path()));
    std::string text = file.read();
    return text.replace(text.find(fastest), fastest.size(), kernel);
}

bmm_status open_with(const char* path) {
    const bmm_context_options options{.struct_size = sizeof options, .tuning_file = path};
    bmm_context* context = nullptr;
    const bmm_status status = bmm_context_create("cpu", &options, &context);
    bmm_context_release(context);
    return status;
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("tuning leaves c untouched, and the context then uses the kernel that it names") {
    for (const std::string& name : device_names()) {
        const Device device(name);
        kernel_for(device);
        const Product product(device, tunable());
        CHECK(tunes_during([&] { CHECK_OK(product.tune()); }));
        const std::string fastest = bmm_last_kernel();
        CHECK(product.is_untouched());
        CHECK_EQ(kernel_for(device), fastest);
    }
}

TEST_CASE("autotuning times each shape once, on scratch output") {
    for (const std::string& name : device_names()) {
        const Device device(name, {.autotune = BMM_ON});
        const Case cases[] = {
            tunable(),
            {.m = 2, .n = 2, .k = 2, .batch = {3}, .c = {.reversed = 7}, .beta = 1},
            {.form = Form::kGemmPointers, .m = 5, .n = 6, .k = 7, .batch = {3}, .beta = 1},
            {.form = Form::kRaggedM, .m = 9, .n = 8, .k = 7, .beta = 1, .offsets = {1, 4, 8}}};
        for (const Case& spec : cases) {
            CHECK(tunes_during([&] { check(device, spec); }));
            CHECK_FALSE(tunes_during([&] { check(device, spec); }));
        }
    }
}

TEST_CASE("BMM_AUTOTUNE and BMM_TUNING_FILE apply unless the context's options say otherwise") {
    const std::string& name = device_names().front();
    const TuningFile preset, chosen;
    const Environment on("BMM_AUTOTUNE", "1"), file("BMM_TUNING_FILE", preset.path());
    CHECK_FALSE(tunes_during([&] { kernel_for(Device(name, {.autotune = BMM_OFF})); }));
    for (const TuningFile* expected : {&chosen, &preset}) {
        CHECK_EQ(preset.read(), "");
        const Device device(name, {.tuning_file = expected == &chosen ? chosen.path() : nullptr});
        CHECK(tunes_during([&] { kernel_for(device); }));
        CHECK_OK(bmm_context_save_tuning(device.context(), nullptr));
        CHECK(contains(expected->read(), bmm_last_kernel()));
    }
    CHECK_FALSE(tunes_during([&] { kernel_for(Device(name)); }));
}

TEST_CASE("a tuning file decides the kernel, for its own device model and for names that exist") {
    for (const std::string& name : device_names()) {
        const Device untuned(name);
        const std::string usual = kernel_for(untuned), model = bmm_context_model(untuned.context());
        const Environment slow("BMM_KERNEL", "generic");
        const std::string generic = kernel_for(Device(name));
        const Environment normal("BMM_KERNEL", nullptr);
        REQUIRE_NE(generic, usual);

        const TuningFile file;
        const auto kernel_with = [&](const std::string& text) {
            file.write(text);
            return kernel_for(Device(name, {.tuning_file = file.path()}));
        };
        std::string text = tuning_that_prefers(name, generic);
        CHECK_EQ(kernel_with(text), generic);
        CHECK_EQ(kernel_with(text.replace(text.find(model), model.size(), "Another device")), usual);
        CHECK_EQ(kernel_with(tuning_that_prefers(name, "a_kernel_of_another_release")), usual);

        file.write(text);
        must(Product(untuned, tunable()).tune());
        CHECK_OK(bmm_context_save_tuning(untuned.context(), file.path()));
        CHECK(contains(file.read(), "Another device"));
        CHECK(contains(file.read(), model));
    }
}

TEST_CASE("a missing tuning file is empty, and a damaged one is refused by name and left as it is") {
    const TuningFile file;
    CHECK_OK(open_with(file.path()));
    CHECK_FALSE(std::filesystem::exists(file.path()));
    const Device device("cpu");
    must(Product(device, tunable()).tune());
    const std::string whole = tuning_that_prefers("cpu", "any");
    for (const std::string& text :
         {std::string("not JSON"), std::string("[]"), whole.substr(0, whole.size() / 2),
          std::string(100000, '['), whole + std::string(16 << 20, ' ')}) {
        file.write(text);
        CHECK_FAILS(open_with(file.path()), BMM_ERROR_IO, file.path());
        CHECK_FAILS(bmm_context_save_tuning(device.context(), file.path()), BMM_ERROR_IO, file.path());
        CHECK((file.read() == text));
    }
    file.write(R"({"format": 2})");
    CHECK_UNSUPPORTED(open_with(file.path()), file.path(), "format 2");
    CHECK_FAILS(bmm_context_save_tuning(device.context(), (file.path() + std::string("/inside")).c_str()),
                BMM_ERROR_IO, "inside");
    CHECK_INVALID(bmm_context_save_tuning(device.context(), nullptr), "path is null");
}

TEST_SUITE_END();

}  // namespace conformance
