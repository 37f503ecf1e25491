// Makes a case's operands and arguments, and checks what the call did with them.
#include "harness/product.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "harness/pools.hpp"
#include "sim/control.h"

namespace conformance {
namespace {

enum Role : int { kA, kB, kC, kAddend, kBias, kScaleA, kScaleB, kScaleC, kRoleCount };

void fill(Array& array, const Case& spec, int role) {
    if (spec.placement == Placement::kScratch) return;
    Spread spread = spec.data == Data::kUniform ? Spread::kWhole : Spread::kSmallIntegers;
    if (role >= kScaleA) spread = spec.data == Data::kUniform ? Spread::kScales : Spread::kExactScales;
    // Sums of large integers would all saturate a narrow output.
    const bool narrow_output = format_of(spec.types.c).largest < 1e6;
    if (is_integer(array.type()) && narrow_output) spread = Spread::kSmallIntegers;

    const bool has_rows = role != kB && role != kScaleB, has_columns = role != kA && role != kScaleA;
    const Extra* extra = role < kAddend ? nullptr
                                        : std::array{&spec.addend, &spec.bias, &spec.scale_a, &spec.scale_b,
                                                     &spec.scale_c}[role - kAddend];
    const unsigned varies = extra != nullptr ? extra->varies : kEverything;
    array.draw(pool_of(array.type(), spread), spec.seed * kRoleCount + role,
               has_rows && (varies & kRows) != 0 ? spec.first_row : 0,
               has_columns && (varies & kColumns) != 0 ? spec.first_column : 0);
}

void sprinkle_specials(Array& array, Random& random, bool only_nan) {
    if (is_integer(array.type()) || count_of(array.shape()) == 0 || array.host().empty()) return;
    for (const double special : {kNaN, kInfinity, -kInfinity}) {
        // fp8 would saturate an infinity, and which parts of a complex product one reaches is not defined.
        if (std::isinf(special) && (only_nan || is_fp8(array.type()) || is_complex(array.type()))) continue;
        const Shape at = coordinates_of(random.between(0, count_of(array.shape()) - 1), array.shape());
        array.set(at, at.end()[-2], at.back(), special);
    }
}

Shape operand_shape(const Case& spec, unsigned shared, int64_t rows, int64_t columns) {
    Shape shape = spec.batch;
    for (size_t d = 0; d < shape.size(); ++d) {
        if ((shared >> (shape.size() - 1 - d) & 1) != 0) shape[d] = 1;
    }
    shape.insert(shape.end(), {rows, columns});
    return shape;
}

Tensor pointer_array(const Device& device, const std::vector<Part>& parts, Array Part::* operand) {
    std::vector<char*> pointers;
    for (const Part& part : parts) {
        const Array& array = part.*operand;
        // BLAS points at a reversed vector's lowest address.
        const int64_t back = std::min<int64_t>(array.offset(0, std::max<int64_t>(array.rows() - 1, 0), 0), 0);
        for (int64_t item = 0; item < count_of(part.spec.batch); ++item) {
            pointers.push_back(array.address({item}) + back);
        }
    }
    Tensor tensor = device.zeros(BMM_I64, {static_cast<int64_t>(pointers.size())});
    must(bmm_tensor_upload(device.stream(), tensor.get(), pointers.data(), pointers.size() * sizeof(char*)));
    return tensor;
}

Case case_of_group(Case spec, const Group& group) {
    spec.m = group.m, spec.n = group.n, spec.k = group.k;
    spec.batch = {group.count};
    spec.a.transposed = group.transpose_a, spec.b.transposed = group.transpose_b;
    spec.alpha = group.alpha, spec.beta = group.beta;
    return spec;
}

}  // namespace

Product::Product(const Device& device, const Case& spec) : device_(device), spec_(spec) {
    if (spec.is_ragged()) {
        spec_.batch = {static_cast<int64_t>(spec.offsets.size()) - 1};
        spec_.a.shared = spec.form != Form::kRaggedN;
        spec_.b.shared = spec.form != Form::kRaggedM;
        spec_.c.shared = spec.form != Form::kRaggedK;
    }
    if (spec.form == Form::kGrouped) {
        spec_.batch = {0};
        for (const Group& group : spec.groups) {
            Case part = case_of_group(spec, group);
            part.seed += parts_.size();
            add_part(part, spec_.batch[0]);
            spec_.batch[0] += group.count;
        }
    } else {
        add_part(spec_, 0);
    }

    options_.struct_size = sizeof options_;
    options_.addend = add_extra(extras_.addend, spec.addend, c(), kAddend);
    options_.bias = add_extra(extras_.bias, spec.bias, c(), kBias);
    options_.scale_a = add_extra(extras_.scale_a, spec.scale_a, a(), kScaleA);
    options_.scale_b = add_extra(extras_.scale_b, spec.scale_b, b(), kScaleB);
    options_.scale_c = add_extra(extras_.scale_c, spec.scale_c, c(), kScaleC);
    prepare_arguments();
    if (spec.is_packed()) {
        checkpoint_ = std::make_unique<Checkpoint>(device, spec_, b().batch_shape());
        repack();
    }
    upload();
}

void Product::repack() {
    checkpoint_->upload();
    b_ = checkpoint_->pack();
    const Values weights = checkpoint_->weights();
    b().assign([&](int64_t item, int64_t term, int64_t column) {
        return weights[(item * spec_.k + term) * spec_.n + column];
    });
}

Product::~Product() = default;

void Product::add_part(const Case& spec, int64_t first_item) {
    const auto array = [&](bmm_dtype type, const Layout& layout, int64_t rows, int64_t columns,
                           uint8_t byte) {
        return Array(device_, {type, operand_shape(spec, layout.shared, rows, columns), layout,
                               spec.placement, byte, spec.has_pointer_arrays()});
    };
    // For packed weights, the array holds their values for the reference alone.
    const bmm_dtype b_type = spec.is_packed() ? BMM_F64 : spec.types.b;
    parts_.push_back({spec, array(spec.types.a, spec.a, spec.m, spec.k, poison_of(spec.types.a)),
                      array(b_type, spec.b, spec.k, spec.n, poison_of(b_type)),
                      array(spec.types.c, spec.c, spec.m, spec.n, kMarkByte), first_item});
    Part& part = parts_.back();
    // What must not be read keeps its poison.
    if (spec.alpha != 0.0) {
        fill(part.a, spec, kA);
        if (!spec.is_packed()) fill(part.b, spec, kB);
    }
    if (spec.beta != 0.0 && spec.addend.type == 0) {
        fill(part.c, spec, kC);
    } else {
        part.c.draw(Bytes(size_of(spec.types.c), poison_of(spec.types.c)), 0, 0, 0);
    }
    if (spec.data == Data::kSpecials) {
        Random random(spec.seed);
        // An infinity leaves no bound on the rounding of its block.
        sprinkle_specials(part.a, random, spec.may_round_a());
        if (!spec.is_packed()) sprinkle_specials(part.b, random, false);
    }
}

const bmm_tensor* Product::add_extra(std::unique_ptr<Array>& array, const Extra& extra, const Array& like,
                                     int role) {
    if (extra.type == 0) return nullptr;
    Shape shape = spec_.is_ragged() || spec_.form == Form::kGrouped ? spec_.batch : like.batch_shape();
    if ((extra.varies & kBatch) == 0) std::fill(shape.begin(), shape.end(), 1);
    const auto blocks = [](int64_t extent, int64_t block) {
        return block == 0 ? extent : (extent + block - 1) / block;
    };
    shape.push_back((extra.varies & kRows) != 0 ? blocks(like.rows(), extra.block_rows) : 1);
    shape.push_back((extra.varies & kColumns) != 0 ? blocks(like.columns(), extra.block_columns) : 1);
    array = std::make_unique<Array>(
        device_, Array::Plan{extra.type, shape, extra.layout, spec_.placement, poison_of(extra.type), false});
    fill(*array, spec_, role);
    return option_tensors_.emplace_back(array->tensor(0)).get();
}

void Product::prepare_arguments() {
    force(spec_.kernel);
    options_.split_k = spec_.split_k;
    options_.precision = spec_.precision;
    options_.batch_invariant = spec_.invariant;
    options_.activation = spec_.activation;
    options_.flags = (spec_.conjugate_a ? BMM_CONJ_A : 0) | (spec_.conjugate_b ? BMM_CONJ_B : 0) |
                     (spec_.c.shared != 0 && !spec_.is_ragged() ? BMM_REDUCE_BATCH : 0);
    options_.block_a[0] = spec_.scale_a.block_rows, options_.block_a[1] = spec_.scale_a.block_columns;
    options_.block_b[0] = spec_.scale_b.block_rows, options_.block_b[1] = spec_.scale_b.block_columns;
    if (spec_.form != Form::kGrouped) {
        options_.alpha_imag = spec_.alpha.imag();
        options_.beta_imag = spec_.beta.imag();
    }

    if (spec_.has_pointer_arrays()) {
        a_ = pointer_array(device_, parts_, &Part::a);
        b_ = pointer_array(device_, parts_, &Part::b);
        c_ = pointer_array(device_, parts_, &Part::c);
    } else if (spec_.is_ragged()) {
        a_ = a().tensor(spec_.form == Form::kRaggedN ? 3 : 2);
        b_ = b().tensor(spec_.form == Form::kRaggedM ? 3 : 2);
        c_ = c().tensor(spec_.form == Form::kRaggedK ? 3 : 2);
        offsets_ = device_.tensor(spec_.offset_type, {spec_.batch[0] + 1},
                                  Values(spec_.offsets.begin(), spec_.offsets.end()));
    } else if (spec_.form == Form::kMatmul) {
        a_ = a().tensor(2, spec_.a.expanded ? spec_.batch : Shape{});
        b_ = b().tensor(2, spec_.b.expanded ? spec_.batch : Shape{});
        c_ = c().tensor(c().shape().size());
    }
}

void Product::force(const std::string& kernel) {
    spec_.kernel = kernel;
    options_.kernel = kernel.empty() ? nullptr : spec_.kernel.c_str();
}

void Product::upload() const {
    for (const Part& part : parts_) {
        for (const Array* array : {&part.a, &part.b, &part.c}) array->upload();
    }
    for (const auto* array :
         {&extras_.addend, &extras_.bias, &extras_.scale_a, &extras_.scale_b, &extras_.scale_c}) {
        if (*array) (*array)->upload();
    }
    // Other streams do not wait for the default one.
    if (spec_.placement != Placement::kScratch) must(bmm_stream_synchronize(device_.stream()));
}

bmm_status Product::call(bmm_stream* stream) const {
    if (stream == nullptr) stream = device_.stream();
    const double alpha = spec_.alpha.real(), beta = spec_.beta.real();
    if (spec_.form == Form::kMatmul)
        return bmm_matmul(stream, alpha, a_.get(), b_.get(), beta, c_.get(), &options_);
    if (!spec_.is_ragged()) return call_blas(stream);
    return bmm_matmul_ragged(stream, alpha, a_.get(), b_.get(), beta, c_.get(), offsets_.get(), &options_);
}

bmm_status Product::tune() const {
    return bmm_matmul_tune(device_.stream(), spec_.alpha.real(), a_.get(), b_.get(), spec_.beta.real(),
                           c_.get(), &options_);
}

bmm_status Product::create_plan(bmm_stream* stream, bmm_plan** out) const {
    return bmm_plan_create(stream, spec_.alpha.real(), a_.get(), b_.get(), spec_.beta.real(), c_.get(),
                           &options_, out);
}

bmm_status Product::run(const Plan& plan, bmm_stream* stream) const {
    return bmm_plan_run(plan.get(), stream != nullptr ? stream : device_.stream(), data_of(a_), data_of(b_),
                        data_of(c_));
}

Plan Product::plan(bmm_stream* stream) const {
    bmm_plan* made = nullptr;
    must(create_plan(stream != nullptr ? stream : device_.stream(), &made));
    return Plan(made);
}

std::string Product::fault() const {
    if (bmm_stream_synchronize(device_.stream()) != BMM_OK) return bmm_last_error();
    for (const Part& part : parts_) {
        std::string found = judge(part, extras_, part.c.download(), device_.is_gpu());
        if (part.a.download() != part.a.host() || part.b.download() != part.b.host())
            found += " wrote to a or b";
        if (found.empty()) continue;
        return parts_.size() == 1 ? found : "group " + std::to_string(&part - parts_.data()) + ": " + found;
    }
    return "";
}

bool Product::is_untouched() const {
    return std::all_of(parts_.begin(), parts_.end(),
                       [](const Part& part) { return part.c.download() == part.c.host(); });
}

Bytes Product::bits() const {
    Bytes elements;
    for (const Part& part : parts_) {
        const Bytes more = part.c.elements_of(part.c.download());
        elements.insert(elements.end(), more.begin(), more.end());
    }
    return elements;
}

void recover_simulator() {
    if (const auto reset = BMM_SIM_FIND(bmm_sim_reset)) reset();
}

bool check_outcome(const Product& product, bmm_status status) {
    const std::string kernel = bmm_last_kernel();
    const std::string fault = status == BMM_OK ? product.fault() : bmm_last_error();
    const std::string report =
        fault.empty() ? "" : fault + "\n  on " + kernel + ": " + describe(product.spec());
    CHECK_MESSAGE(fault.empty(), report);
    if (!fault.empty()) recover_simulator();
    return fault.empty();
}

Bytes check(const Product& product) {
    check_outcome(product, product.call());
    return product.bits();
}

Bytes check(const Device& device, const Case& spec) {
    INFO("device ", device.name());
    return check(Product(device, spec));
}

void check_everywhere(const Case& spec) {
    for (const Device& device : devices()) check(device, spec);
}

}  // namespace conformance
