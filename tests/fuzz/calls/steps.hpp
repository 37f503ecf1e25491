// The steps of a sequence. Each draws a call's arguments, makes the call and checks what it did.
#pragma once

#include "operand.hpp"

namespace fuzz {

// A tensor that outlives its step, and the memory that it wraps, if any.
struct Held {
    std::shared_ptr<Operand> memory;
    conformance::Tensor tensor;
};

struct Session {
    Input& input;
    const conformance::Device* device;
    bmm_precision precision = BMM_PRECISION_DEFAULT;  // the device's
    std::vector<Held> tensors{};
    std::shared_ptr<int> loan = std::make_shared<int>();  // shared by each DLPack source until it is deleted

    bmm_stream* stream() const { return input.needed(device->stream()); }
};

// products.cpp
void step_matmul(Session& session);
void step_ragged(Session& session);

// blas.cpp
void step_typed_blas(Session& session);
void step_gemm_ex(Session& session);
void step_grouped(Session& session);

// weights.cpp
void step_weights(Session& session);

// dlpack.cpp
void step_import(Session& session);

// tensors.cpp. The last four need a held tensor.
Shape draw_shape(Input& input);
// Only small tensors are kept, since a call on a large one rightly takes long.
void keep(Session& session, bmm_status status, bmm_tensor* tensor, const std::shared_ptr<Operand>& memory);
void step_new_tensor(Session& session);
void step_view(Session& session);
void step_write(Session& session);
void step_hand_over(Session& session);
void step_product_of_held(Session& session);

}  // namespace fuzz
