// Copies a call's operands into the harness's dense arrays, and asks the reference for its verdict.
#include "claim.hpp"

#include <algorithm>

#include "harness/reference.hpp"
#include "reach.hpp"

namespace fuzz {
namespace {

using namespace conformance;

// The reference sums exactly in f64, so it says nothing about scalars that overflow or round in f32.
bool is_tame(Number scalar) {
    const auto tame = [](double part) { return part == 0 || (std::abs(part) >= 0.5 && std::abs(part) <= 2); };
    return tame(scalar.real()) && tame(scalar.imag());
}

class Restatement {
public:
    Restatement(const Device& device, const Claim& claim)
        : device_(device),
          claim_(claim),
          has_rows_(claim.a.shape().size() > 1),
          has_columns_(claim.b.shape().size() > 1),
          batch_rank_(std::max<int64_t>({0, std::ssize(claim.a.shape()) - 2, std::ssize(claim.b.shape()) - 2,
                                         std::ssize(claim.c.shape()) - has_rows_ - has_columns_})) {}

    std::string verdict() const {
        const Options& options = claim_.options;
        Part part{{},
                  array_of(claim_.a, has_rows_, true),
                  array_of(claim_.b, true, has_columns_),
                  array_of(claim_.c, has_rows_, has_columns_),
                  claim_.first_item};
        describe(part);
        const auto extra = [&](const std::optional<Operand>& operand, bool has_rows, bool has_columns) {
            return operand ? std::make_unique<Array>(array_of(*operand, has_rows, has_columns)) : nullptr;
        };
        const bool scale_is_matrix = has_columns_ || (options.scale_b && options.scale_b->shape().size() > 1);
        const Extras extras{extra(options.addend, has_rows_, has_columns_),
                            extra(options.bias, has_rows_, has_columns_), extra(options.scale_a, true, true),
                            extra(options.scale_b, true, scale_is_matrix),
                            extra(options.scale_c, has_rows_, has_columns_)};
        Array output = array_of(claim_.c, has_rows_, has_columns_);
        assign(output, claim_.c.values());
        const std::string fault = judge(part, extras, output.host(), false);
        return fault.empty() ? "" : fault + ": " + conformance::describe(part.spec);
    }

private:
    static void assign(Array& array, const Numbers& values) {
        const int64_t rows = array.rows(), columns = array.columns();
        array.assign(
            [&](int64_t item, int64_t i, int64_t j) { return values[(item * rows + i) * columns + j]; });
    }

    // As [batch..., rows, columns].
    Array array_of(const Operand& operand, bool has_rows, bool has_columns) const {
        Shape shape = operand.shape();
        const int64_t missing = batch_rank_ + has_rows + has_columns - std::ssize(shape);
        require(missing >= 0, "no accepted tensor has more dimensions than the product");
        shape.insert(shape.begin(), missing, 1);
        if (!has_columns) shape.push_back(1);
        if (!has_rows) shape.insert(shape.end() - 1, 1);
        Array array(device_, {operand.type(), shape, {}, Placement::kGuarded, kMarkByte, false});
        assign(array, operand.initial_values());
        return array;
    }

    void describe(Part& part) const {
        const bmm_matmul_options& fields = claim_.options.fields;
        Case& spec = part.spec;
        spec = {.form = claim_.form,
                .types = {part.a.type(), part.b.type(), part.c.type()},
                .m = part.a.rows(),
                .n = part.b.columns(),
                .k = part.a.columns(),
                .batch = part.c.batch_shape(),
                .weights = claim_.weights,
                .alpha = claim_.alpha,
                .beta = claim_.beta,
                .conjugate_a = claim_.conjugate_a != ((fields.flags & BMM_CONJ_A) != 0),
                .conjugate_b = claim_.conjugate_b != ((fields.flags & BMM_CONJ_B) != 0),
                .activation = fields.activation,
                .offsets = claim_.offsets,
                .precision = claim_.precision,
                .data = Data::kExact};
        if (fields.scale_a != nullptr)
            spec.scale_a = {BMM_F32, kEverything, fields.block_a[0], fields.block_a[1]};
        if (fields.scale_b != nullptr)
            spec.scale_b = {BMM_F32, kEverything, fields.block_b[0], fields.block_b[1]};
        require(part.b.rows() == spec.k && part.c.rows() == spec.m && part.c.columns() == spec.n,
                "accepted matrices agree");
        const bool may_sum = spec.is_ragged() || (fields.flags & BMM_REDUCE_BATCH) != 0;
        for (const Array* input : {&part.a, &part.b}) {
            for (int64_t d = 0; d < batch_rank_; ++d) {
                const int64_t extent = input->shape()[d];
                if (may_sum && spec.batch[d] == 1) spec.batch[d] = extent;
                require(extent == 1 || extent == spec.batch[d], "accepted batches broadcast");
            }
        }
    }

    const Device& device_;
    const Claim& claim_;
    bool has_rows_, has_columns_;
    int64_t batch_rank_;
};

}  // namespace

void check_claim(const Device& device, const Claim& claim, bool was_accepted) {
    std::vector<const Operand*> inputs{&claim.a, &claim.b};
    const Options& options = claim.options;
    for (const auto* extra :
         {&options.addend, &options.bias, &options.scale_a, &options.scale_b, &options.scale_c}) {
        if (*extra) inputs.push_back(&**extra);
    }
    for (const Operand* input : inputs) require(input->is_unchanged(), "inputs are not written");
    if (!was_accepted) return require(claim.c.is_unchanged(), "a refused call writes nothing");
    require(claim.c.has_unchanged_gaps(), "nothing is written between c's elements");
    if (claim.c.overlaps_itself())
        return require(claim.has_pointer_arrays,
                       "no accepted output overlaps itself, but for a pointer array's items");

    const bool can_be_judged = std::ranges::all_of(inputs, &Operand::is_made) &&
                               !claim.c.initial_values().empty() && is_tame(claim.alpha) &&
                               is_tame(claim.beta);
    if (!can_be_judged) return;
    const std::string fault = Restatement(device, claim).verdict();
    require(fault.empty(), fault);
    Reach::get().add(bmm_last_kernel());
}

}  // namespace fuzz
