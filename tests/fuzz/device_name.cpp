// Fuzzes device names, given to bmm_context_create and through BMM_DEVICE, against their grammar.
#include <regex.h>

#include "fuzz.hpp"
#include "harness/device.hpp"

namespace fuzz {
namespace {

class Pattern {
public:
    explicit Pattern(const char* text) {
        require(regcomp(&compiled_, text, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0, text);
    }
    Pattern(const Pattern&) = delete;
    Pattern& operator=(const Pattern&) = delete;
    ~Pattern() { regfree(&compiled_); }

    bool matches(const std::string& text) const {
        return regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
    }

private:
    regex_t compiled_{};
};

// This build has no GPU.
void check_name(const char* argument, const std::string& name, const char* source) {
    static const Pattern cpu("^(cpu|auto)$"), gpu("^cuda(:0*[0-9]{1,9})?$"), distant_gpu("^cuda:[0-9]+$");
    const bmm_context_options options{.struct_size = sizeof options, .threads = 1};
    bmm_context* created = nullptr;
    const bmm_status status = bmm_context_create(argument, &options, &created);
    const conformance::Context context(created);
    require((status == BMM_OK) == cpu.matches(name), "exactly the CPU's names open it");
    require((status == BMM_OK) == (created != nullptr), "only success gives a context");
    if (status == BMM_OK) return require(bmm_context_device(created) == std::string("cpu"), "it is the CPU");
    if (status == BMM_ERROR_NO_DEVICE)
        return require(distant_gpu.matches(name) || gpu.matches(name), "a GPU was named");
    require(status == BMM_ERROR_INVALID_ARGUMENT && !gpu.matches(name),
            "only other names are argument errors");
    require(last_error_has(source) && last_error_has(name.substr(0, 50)), "the message quotes the name");
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    std::string name(data, data + size);
    name.resize(std::min(name.find('\0'), size));
    const conformance::Environment none("BMM_DEVICE", nullptr);
    fuzz::check_name(name.c_str(), name, "device");

    // setenv would keep every value for ever.
    std::string setting = "BMM_DEVICE=" + name;
    putenv(setting.data());
    name.erase(name.find_last_not_of(" \t\r\n") + 1);
    name.erase(0, name.find_first_not_of(" \t\r\n"));
    if (name.size() >= 2 && name[0] == name.back() && (name[0] == '"' || name[0] == '\''))
        name = name.substr(1, name.size() - 2);
    fuzz::check_name(nullptr, name.empty() ? "auto" : name, "BMM_DEVICE");
    unsetenv("BMM_DEVICE");
    return 0;
}
