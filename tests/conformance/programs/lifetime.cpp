// Loads the library with dlopen, uses it, and ends in one of the ways that have crashed other libraries.
// Prints nothing unless a call fails.
//
//   bmm-lifetime LIBRARY leak|atexit|dlclose|fork DEVICE
#include <bmm/bmm.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#define CALL(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

namespace {

void* library = nullptr;
bmm_context* context = nullptr;
bmm_stream* stream = nullptr;
bmm_tensor *a = nullptr, *c = nullptr;

void require(bool holds, const char* otherwise) {
    if (holds) return;
    std::puts(otherwise);
    std::fflush(stdout);
    std::_Exit(1);
}

void must(bmm_status status) {
    require(status == BMM_OK, CALL(bmm_last_error)());
}

void load(const char* path) {
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) require(false, dlerror());
}

// Leaves work in flight: on the CPU large enough for the pool, and on a GPU through cuBLAS too, if it is
// there.
void use(const char* device) {
    bmm_context_options options{};
    options.struct_size = sizeof options;
    options.threads = 3;
    must(CALL(bmm_context_create)(device, &options, &context));
    must(CALL(bmm_stream_create)(context, &stream));
    const int64_t size = std::string_view(device) == "cpu" ? 300 : 32, shape[] = {size, size};
    must(CALL(bmm_tensor_create)(stream, BMM_F32, 2, shape, &a));
    must(CALL(bmm_tensor_create)(stream, BMM_F32, 2, shape, &c));
    bmm_matmul_options forced{};
    forced.struct_size = sizeof forced;
    forced.kernel = "cublas";
    const bmm_status status = CALL(bmm_matmul)(stream, 1, a, a, 0, c, &forced);
    if (status != BMM_ERROR_UNSUPPORTED) must(status);
    must(CALL(bmm_matmul)(stream, 1, a, a, 0, c, nullptr));
    must(CALL(bmm_stream_notify)(stream, [](void*, bmm_status, const char*) {}, nullptr));
}

void release() {
    CALL(bmm_context_release)(context);
    CALL(bmm_stream_release)(stream);
    CALL(bmm_tensor_release)(a);
    CALL(bmm_tensor_release)(c);
}

}  // namespace

int main(int count, char** arguments) {
    require(count == 4, "usage: bmm-lifetime LIBRARY leak|atexit|dlclose|fork DEVICE");
    const char *path = arguments[1], *device = arguments[3];
    const std::string_view ending = arguments[2];
    alarm(120);
    // Registered before the library is loaded, it runs after the library's own handlers and CUDA's.
    if (ending == "atexit") require(std::atexit(release) == 0, "atexit failed");

    if (ending == "dlclose") {
        // The thread outlives the library, so its thread-local destructors run afterwards.
        for (int round = 0; round < 3; ++round) {
            std::thread([=] {
                load(path);
                use(device);
                if (round != 2) release();
                require(dlclose(library) == 0, "dlclose failed");
            }).join();
        }
        return 0;
    }
    load(path);
    if (ending == "fork") {
        use("cpu");
        int status = -1;
        if (const pid_t child = fork(); child != 0)
            return waitpid(child, &status, 0) == child && status == 0 ? 0 : 1;
        release();
    }
    use(device);
    return 0;
}
