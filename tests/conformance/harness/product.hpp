// A Case made real: its operands on a device, the call that multiplies them, and the verdict on the result.
#pragma once

#include "harness/checkpoint.hpp"
#include "harness/reference.hpp"

namespace conformance {

class Product {
public:
    // Makes and uploads the operands. The device must outlive the product.
    Product(const Device& device, const Case& spec);
    Product(const Product&) = delete;
    Product& operator=(const Product&) = delete;
    ~Product();

    // For a test that wants other data: change the arrays, then upload().
    Array& a() { return parts_.front().a; }
    Array& b() { return parts_.front().b; }
    Array& c() { return parts_.front().c; }
    Extras& extras() { return extras_; }
    // Likewise for packed weights: change the checkpoint, then repack() and upload().
    Checkpoint& checkpoint() { return *checkpoint_; }
    void repack();
    // Puts every operand, C included, back as it is on the host.
    void upload() const;

    // Makes only the library call, so it can be captured. Null means the default stream.
    bmm_status call(bmm_stream* stream = nullptr) const;
    bmm_status tune() const;
    // These two are for the form kMatmul. run() gives this product's addresses to any plan of its layout.
    bmm_status create_plan(bmm_stream* stream, bmm_plan** out) const;
    bmm_status run(const Plan& plan, bmm_stream* stream = nullptr) const;
    Plan plan(bmm_stream* stream = nullptr) const;
    void force(const std::string& kernel);

    // These read on the default stream: synchronise any other first.
    std::string fault() const;  // "" if C is right and nothing else was written
    bool is_untouched() const;
    Bytes bits() const;  // C's elements in row-major order

    const Case& spec() const { return spec_; }

private:
    void add_part(const Case& spec, int64_t first_item);
    const bmm_tensor* add_extra(std::unique_ptr<Array>& array, const Extra& extra, const Array& like,
                                int role);
    void prepare_arguments();
    bmm_status call_blas(bmm_stream* stream) const;

    const Device& device_;
    Case spec_;
    std::vector<Part> parts_;
    Extras extras_;
    std::unique_ptr<Checkpoint> checkpoint_;
    bmm_matmul_options options_{};
    std::vector<Tensor> option_tensors_;
    Tensor a_, b_, c_, offsets_;  // for a call that takes pointer arrays, the first three are those
};

// Runs a case and checks it, failing the test with the whole case if the call is refused or wrong. Returns
// C's elements.
Bytes check(const Device& device, const Case& spec);
// Likewise for a product whose data the test has changed.
Bytes check(const Product& product);
void check_everywhere(const Case& spec);

// Waits for a call that returned `status`, and fails the test unless all is right.
bool check_outcome(const Product& product, bmm_status status);

// Clears a simulated device's fault, so that later cases still tell something.
void recover_simulator();

}  // namespace conformance
