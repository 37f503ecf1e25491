// Fuzzes the tuning file. A refused file is named and left alone. With an accepted one, products are right,
// and what is saved can be read.
#include <algorithm>
#include <vector>

#include "fuzz.hpp"
#include "harness/device.hpp"

namespace fuzz {
namespace {

using conformance::Context;

bmm_status open_with(const char* path, Context& context) {
    const bmm_context_options options{.struct_size = sizeof options, .tuning_file = path, .threads = 1};
    bmm_context* created = nullptr;
    const bmm_status status = bmm_context_create("cpu", &options, &created);
    context.reset(created);
    return status;
}

// The seeds have entries for this product.
void check_product(const Context& context) {
    constexpr int64_t kM = 4, kN = 8, kK = 32;
    const std::vector<float> a(kM * kK, 2), b(kK * kN, 3);
    std::vector<float> c(kM * kN);
    require(bmm_sgemm(bmm_context_default_stream(context.get()), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS,
                      kM, kN, kK, 1, a.data(), kK, b.data(), kN, 0, c.data(), kN) == BMM_OK,
            "no entry makes a product fail");
    require(std::count(c.begin(), c.end(), 6.0F * kK) == kM * kN, "no entry makes a product wrong");
}

void check_file(const InputFile& file, bmm_context* untuned) {
    const std::string before = file.text();
    Context context;
    const bmm_status status = open_with(file.path(), context);
    if (status != BMM_OK) {
        require(status == BMM_ERROR_IO || status == BMM_ERROR_UNSUPPORTED, "a refusal blames the file");
        require(last_error_has(file.path()), "a refusal names the file");
        require(bmm_context_save_tuning(untuned, file.path()) == status, "saving refuses it too");
        return require(file.text() == before, "a refused file is left as it is");
    }
    check_product(context);
    const std::string kernel = bmm_last_kernel();
    require(bmm_context_save_tuning(context.get(), nullptr) == BMM_OK, "an accepted file can be saved");
    require(open_with(file.path(), context) == BMM_OK, "a saved file can be read");
    check_product(context);
    require(kernel == bmm_last_kernel(), "saving keeps the choice");
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const conformance::Device untuned("cpu", {.threads = 1});
    // An input is the same on every machine, so MODEL stands for this one's processor.
    std::string text(data, data + size);
    if (const size_t at = text.find("MODEL"); at != std::string::npos)
        text.replace(at, 5, bmm_context_model(untuned.context()));
    fuzz::check_file({reinterpret_cast<const uint8_t*>(text.data()), text.size()}, untuned.context());
    return 0;
}
