// Reads and writes the text form of shapes.
#include "shapes/shape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <numeric>
#include <span>

#include "shapes/element.hpp"
#include "shapes/text.hpp"

namespace bench {

const char* const kShapeGrammar =
    R"(A shape is [BATCHx...]MxNxK, then any of these words, in any order and letter case:
  f32 f64 f16 bf16 i8 u8 e4m3 e5m2 c64 c128
                     the inputs' type (default f32); a=TYPE, b=TYPE and c=TYPE set one operand's
  NN NT TN TT        transposes of row-major A and B (default NN)
  share-a share-b    one matrix serves the whole of the last batch dimension
  interleave-c       the last batch dimension lies within C's rows, as attention heads do
  trans-c            C is column-major
  padded             stored rows, and items, have gaps between them
  inner-a inner-b inner-c
                     that operand's last batch dimension has a stride of 1
  spaced-a spaced-b spaced-c
                     every other element of that operand is a gap
  reduce             sum over the last batch dimension
  misaligned         operands start one element past an aligned address
  tf32 tf32x3        the precision of f32 products
  invariant          batch-invariant mode
  bias addend        add a bias per column; add a tensor of C's shape
  relu gelu gelu-tanh silu
                     the activation; bias-relu is short for bias relu, and so on
  scale-a scale-b    a scale per row of A; a scale per column of B
  scale-tensor       one scale for each 8-bit input
  scale-block        for 8-bit inputs, a scale per 1x128 of A and per 128x128 of B
  scale-32           for an 8-bit B, a scale per 32 terms of each column
  packed             B goes through bmm_tensor_pack, which is not timed
  bias-c addend-c    an in-place residual: the bias, or the addend, is c itself
  one-buffer         the rows of A, B and C take turns in one buffer
  overlap            C starts on the last element of A, so libbmm has to copy A
  tiny-alpha         f32 with an alpha of 1e-40
  zero-alpha         an alpha of 0
  copy               no product: bmm_tensor_copy from A to C, so K must equal N
  tensors            through bmm_matmul, even if a BLAS form could do it
  plan               through a bmm_plan, whose making is not timed
  pointers shuffled  pointer arrays, in the order of memory or in a random one
  ragged skewed      BATCH groups of M rows on average, of similar or of very unequal sizes
  ragged-k           BATCH groups of K terms on average, each with its own C
  grouped            BATCH products, with sizes drawn from 1 to M, N and K
  even               the groups of ragged, ragged-k or grouped have one size
"SHAPE vs SHAPE" also compares libbmm's speed on the first with that on the second.)";

namespace {

constexpr Flag kFlags[] = {{"share-a", &Shape::share_a},
                           {"share-b", &Shape::share_b},
                           {"interleave-c", &Shape::interleave_c},
                           {"misaligned", &Shape::misaligned},
                           {"invariant", &Shape::invariant},
                           {"bias", &Shape::bias},
                           {"addend", &Shape::addend},
                           {"scale-a", &Shape::scale_a},
                           {"scale-b", &Shape::scale_b},
                           {"scale-tensor", &Shape::scale_tensor},
                           {"scale-block", &Shape::scale_block},
                           {"bias-c", &Shape::bias_c},
                           {"addend-c", &Shape::addend_c},
                           {"one-buffer", &Shape::one_buffer},
                           {"overlap", &Shape::overlap},
                           {"tiny-alpha", &Shape::tiny_alpha},
                           {"tensors", &Shape::tensors},
                           {"plan", &Shape::plan},
                           {"pointers", &Shape::pointers},
                           {"shuffled", &Shape::shuffled},
                           {"ragged", &Shape::ragged},
                           {"skewed", &Shape::skewed},
                           {"grouped", &Shape::grouped},
                           {"ragged-k", &Shape::ragged_k},
                           {"even", &Shape::even},
                           {"zero-alpha", &Shape::zero_alpha},
                           {"trans-c", &Shape::trans_c},
                           {"padded", &Shape::padded},
                           {"inner-a", &Shape::inner_a},
                           {"inner-b", &Shape::inner_b},
                           {"inner-c", &Shape::inner_c},
                           {"spaced-a", &Shape::spaced_a},
                           {"spaced-b", &Shape::spaced_b},
                           {"spaced-c", &Shape::spaced_c},
                           {"reduce", &Shape::reduce},
                           {"scale-32", &Shape::scale_32},
                           {"packed", &Shape::packed},
                           {"copy", &Shape::copy}};

// By bmm_activation.
constexpr std::array<std::string_view, 5> kActivations{"", "relu", "gelu", "gelu-tanh", "silu"};
constexpr std::string_view kWithBias = "bias-";

// The peers take 32-bit sizes.
constexpr int64_t kMaxSize = INT32_MAX;

// Joins what spaces have parted in "16 x 32 x 8" and "b = i8", and makes the signs plain.
std::vector<std::string> plain_words(std::string_view text) {
    std::vector<std::string> words;
    const auto is_joint = [](char letter) { return letter == 'x' || letter == 'X' || letter == '='; };
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    for (const std::string& word : words_of(replaced(replaced(text, "\u00D7", "x"), "*", "x"))) {
        const char before = words.empty() ? ' ' : words.back().back();
        const bool continues = before == '=' || word[0] == '=' || (is_digit(before) && is_joint(word[0])) ||
                               (is_joint(before) && is_digit(word[0]));
        (continues && !words.empty() ? words.back() : words.emplace_back()) += word;
    }
    return words;
}

void parse_sizes(std::string_view text, Shape& shape) {
    std::vector<int64_t> sizes;
    for (size_t start = 0; start <= text.size();) {
        const size_t stop = std::min(text.find_first_of("xX", start), text.size());
        const std::string_view digits = text.substr(start, stop - start);
        int64_t size = 0;
        const auto parsed = std::from_chars(digits.begin(), digits.end(), size);
        if (parsed.ptr != digits.end() || size < 1 || size > kMaxSize) {
            refuse("size '{:.100}' in '{:.100}' is not a whole number from 1 to {}", digits, text, kMaxSize);
        }
        sizes.push_back(size);
        start = stop + 1;
    }
    if (sizes.size() < 3 || sizes.size() > BMM_MAX_RANK + 1) {
        refuse("'{:.100}' has {} sizes, but [BATCHx...]MxNxK has 3 to {}", text, sizes.size(),
               BMM_MAX_RANK + 1);
    }
    shape.batch.assign(sizes.begin(), sizes.end() - 3);
    shape.m = sizes.end()[-3];
    shape.n = sizes.end()[-2];
    shape.k = sizes.end()[-1];
    const double products = std::accumulate(shape.batch.begin(), shape.batch.end(), 1.0, std::multiplies());
    if (products * std::max({shape.m * shape.k, shape.k * shape.n, shape.m * shape.n}) > kMaxElements) {
        refuse("'{:.100}' has an operand of more than 2^40 elements", text);
    }
}

bmm_dtype usual_output(const Shape& shape) {
    if (is_integer_byte(shape.a_type)) return is_integer_byte(shape.b_type) ? BMM_I32 : BMM_F32;
    return is_fp8(shape.a_type) ? BMM_BF16 : shape.a_type;
}

// What the words say of each matter that has one answer. Their order makes no difference.
class Settings {
public:
    void set(const std::string& matter, int32_t value, const std::string& word) {
        const auto& [earlier_value, earlier_word] = said_.try_emplace(matter, value, word).first->second;
        if (earlier_value != value) refuse("'{}' contradicts '{}'", word, earlier_word);
    }
    int32_t get(const std::string& matter, int32_t otherwise) const {
        const auto found = said_.find(matter);
        return found == said_.end() ? otherwise : found->second.first;
    }

private:
    std::map<std::string, std::pair<int32_t, std::string>> said_;
};

void read_word(const std::string& typed, Shape& shape, Settings& settings) {
    std::string word = lower_case(typed);
    for (const char* dash : {"_", "\u2010", "\u2011", "\u2013"}) word = replaced(word, dash, "-");
    const size_t prefix = word.starts_with(kWithBias) ? kWithBias.size() : 0;
    const auto* activation = std::find(kActivations.begin() + 1, kActivations.end(), word.substr(prefix));
    if (const auto* flag = std::ranges::find(kFlags, word, &Flag::word); flag != std::end(kFlags)) {
        shape.*flag->member = true;
    } else if (activation != kActivations.end()) {
        settings.set("activation", activation - kActivations.begin(), typed);
        shape.bias |= prefix > 0;
    } else if (word == "nn" || word == "nt" || word == "tn" || word == "tt") {
        settings.set("trans a", word[0] == 't', typed);
        settings.set("trans b", word[1] == 't', typed);
    } else if (word == "tf32" || word == "tf32x3") {
        settings.set("precision", word == "tf32" ? BMM_PRECISION_TF32 : BMM_PRECISION_TF32X3, typed);
    } else if (const auto both = dtype_named(word)) {
        settings.set("inputs", *both, typed);
    } else if (word.starts_with("a=") || word.starts_with("b=") || word.starts_with("c=")) {
        const auto dtype = dtype_named(word.substr(2));
        if (!dtype) refuse("unknown type '{:.100}' in '{:.100}'", typed.substr(2), typed);
        settings.set(word.substr(0, 1), *dtype, typed);
    } else {
        refuse("unknown word '{:.100}' (--help lists them)", typed);
    }
}

void apply(const Settings& settings, Shape& shape) {
    shape.trans_a = settings.get("trans a", 0) != 0;
    shape.trans_b = settings.get("trans b", 0) != 0;
    shape.precision = settings.get("precision", BMM_PRECISION_DEFAULT);
    shape.activation = settings.get("activation", BMM_ACTIVATION_NONE);
    shape.a_type = settings.get("a", settings.get("inputs", BMM_F32));
    shape.b_type = settings.get("b", settings.get("inputs", BMM_F32));
    shape.c_type = settings.get("c", usual_output(shape));
}

Shape shape_from(std::span<const std::string> words) {
    if (words.empty()) refuse("a shape is missing");
    Shape shape;
    parse_sizes(words[0], shape);
    Settings settings;
    for (const std::string& word : words.subspan(1)) read_word(word, shape, settings);
    apply(settings, shape);
    check_combination(shape);
    return shape;
}

}  // namespace

std::span<const Flag> shape_flags() {
    return kFlags;
}

int64_t Shape::products() const {
    return std::accumulate(batch.begin(), batch.end(), int64_t{1}, std::multiplies());
}

bool Shape::is_plain_blas() const {
    const bool blas_type = a_type == BMM_F32 || a_type == BMM_F64 || is_complex(a_type);
    return blas_type && b_type == a_type && c_type == a_type && batch.size() <= 1 && !has_epilogue() &&
           !has_groups() && !tiny_alpha && !needs_tensors();
}

Shape parse_shape(std::string_view text) {
    return shape_from(plain_words(text));
}

Case parse_case(std::string_view text) {
    const std::vector<std::string> words = plain_words(text);
    const auto versus = std::ranges::find(words, "vs", lower_case);
    Case parsed{shape_from({words.begin(), versus}), std::nullopt};
    if (versus != words.end()) parsed.baseline = shape_from({versus + 1, words.end()});
    return parsed;
}

std::string to_string(const Shape& shape) {
    std::string text;
    for (const int64_t extent : shape.batch) text += fmt::format("{}x", extent);
    text += fmt::format("{}x{}x{} {}", shape.m, shape.n, shape.k, element(shape.a_type).name);
    if (shape.b_type != shape.a_type) text += fmt::format(" b={}", element(shape.b_type).name);
    if (shape.c_type != usual_output(shape)) text += fmt::format(" c={}", element(shape.c_type).name);
    text += fmt::format(" {}{}", shape.trans_a ? 'T' : 'N', shape.trans_b ? 'T' : 'N');
    if (shape.precision == BMM_PRECISION_TF32) text += " tf32";
    if (shape.precision == BMM_PRECISION_TF32X3) text += " tf32x3";
    for (const Flag& flag : kFlags) {
        if (shape.*flag.member) text += fmt::format(" {}", flag.word);
        if (flag.member == &Shape::bias && shape.activation != BMM_ACTIVATION_NONE)
            text += fmt::format("{}{}", shape.bias ? '-' : ' ', kActivations[shape.activation]);
    }
    return text;
}

}  // namespace bench
