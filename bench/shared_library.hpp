// Peers are loaded at run time, so that bmm-bench builds and starts without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "library.hpp"

namespace bench {

// Never unloaded: a peer's threads may still be running its code.
class SharedLibrary {
public:
    explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
        if (handle_ == nullptr) throw Refusal(dlerror());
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

private:
    void* handle_;
};

}  // namespace bench
