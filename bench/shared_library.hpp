// Peers are loaded at run time, so that bmm-bench builds and starts without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "library.hpp"

namespace bench {

// Never unloaded: a peer's threads may still be running its code.
class SharedLibrary {
public:
    explicit SharedLibrary(const std::string& path)
        : SharedLibrary(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {}

    // For a library that may need a newer C++ runtime than this program's, as conda-forge's do.
    static SharedLibrary with_own_runtime(const std::string& path) {
#ifdef LM_ID_NEWLM
        return SharedLibrary(dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_LAZY));
#else
        return SharedLibrary(path);
#endif
    }

    // Null if this version lacks it.
    template <typename Function>
    Function* find(const std::string& name) const {
        return reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
    }

    template <typename Function>
    Function* get(const std::string& name) const {
        Function* function = find<Function>(name);
        if (function == nullptr) throw Refusal("it has no " + name);
        return function;
    }

    // The arguments' types must be exactly the function's.
    template <typename Result>
    Result call(const std::string& name, auto... arguments) const {
        return get<Result(decltype(arguments)...)>(name)(arguments...);
    }

private:
    explicit SharedLibrary(void* handle) : handle_(handle) {
        if (handle_ == nullptr) throw Refusal(dlerror());
    }

    void* handle_;
};

}  // namespace bench
