// Reads and writes the text form of shapes.
#include "shapes/shape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <functional>
#include <iterator>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "shapes/element.hpp"

namespace bench {

const char* const kShapeGrammar =
    R"(A shape is [BATCHx...]MxNxK, then any of these words:
  f32 f64 f16 bf16 i8 e4m3 e5m2 c64 c128
                     the inputs' type (default f32); a=TYPE, b=TYPE and c=TYPE set one operand's
  NN NT TN TT        transposes of row-major A and B (default NN)
  share-a share-b    one matrix serves the whole of the last batch dimension
  interleave-c       the last batch dimension lies within C's rows, as attention heads do
  misaligned         operands start one element past an aligned address
  tf32 tf32x3        the precision of f32 products
  invariant          batch-invariant mode
  bias-relu scale-b  a bias per column and ReLU; a scale per column of B
  ragged skewed      BATCH groups of M rows on average, of similar or of very unequal sizes
  grouped            BATCH products, with sizes drawn from 1 to M, N and K
"SHAPE vs SHAPE" also compares libbmm's speed on the first with that on the second.)";

namespace {

struct Flag {
    std::string_view word;
    bool Shape::* member;
};
constexpr std::array<Flag, 10> kFlags{{{"share-a", &Shape::share_a},
                                       {"share-b", &Shape::share_b},
                                       {"interleave-c", &Shape::interleave_c},
                                       {"misaligned", &Shape::misaligned},
                                       {"invariant", &Shape::invariant},
                                       {"bias-relu", &Shape::bias_relu},
                                       {"scale-b", &Shape::scale_b},
                                       {"ragged", &Shape::ragged},
                                       {"skewed", &Shape::skewed},
                                       {"grouped", &Shape::grouped}}};

// The peers take 32-bit sizes; the other limits keep byte counts and the list of groups within reach.
constexpr int64_t kMaxSize = INT32_MAX;
constexpr double kMaxElements = 0x1p40;
constexpr int64_t kMaxGroups = 1 << 20;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

std::vector<std::string> words_of(std::string_view text) {
    std::istringstream stream{std::string(text)};
    return {std::istream_iterator<std::string>(stream), {}};
}

void parse_sizes(std::string_view text, Shape& shape) {
    std::vector<int64_t> sizes;
    for (size_t start = 0; start <= text.size();) {
        const size_t stop = std::min(text.find('x', start), text.size());
        const std::string_view digits = text.substr(start, stop - start);
        int64_t size = 0;
        const auto parsed = std::from_chars(digits.begin(), digits.end(), size);
        if (parsed.ptr != digits.end() || size < 1 || size > kMaxSize) {
            refuse("size '{}' in '{}' is not a whole number from 1 to {}", digits, text, kMaxSize);
        }
        sizes.push_back(size);
        start = stop + 1;
    }
    if (sizes.size() < 3 || sizes.size() > BMM_MAX_RANK + 1) {
        refuse("'{}' has {} sizes, but [BATCHx...]MxNxK has 3 to {}", text, sizes.size(), BMM_MAX_RANK + 1);
    }
    shape.batch.assign(sizes.begin(), sizes.end() - 3);
    shape.m = sizes.end()[-3];
    shape.n = sizes.end()[-2];
    shape.k = sizes.end()[-1];
    const double products = std::accumulate(shape.batch.begin(), shape.batch.end(), 1.0, std::multiplies());
    if (products * std::max({shape.m * shape.k, shape.k * shape.n, shape.m * shape.n}) > kMaxElements) {
        refuse("'{}' has an operand of more than 2^40 elements", text);
    }
}

bmm_dtype usual_output(const Shape& shape) {
    if (shape.a_type == BMM_I8) return shape.b_type == BMM_I8 ? BMM_I32 : BMM_F32;
    return is_fp8(shape.a_type) ? BMM_BF16 : shape.a_type;
}

// Leaves c_type at 0 unless the word names it.
void apply_word(const std::string& word, Shape& shape) {
    if (const auto* flag = std::ranges::find(kFlags, word, &Flag::word); flag != kFlags.end()) {
        shape.*flag->member = true;
    } else if (word == "NN" || word == "NT" || word == "TN" || word == "TT") {
        shape.trans_a = word[0] == 'T';
        shape.trans_b = word[1] == 'T';
    } else if (word == "tf32" || word == "tf32x3") {
        shape.precision = word == "tf32" ? BMM_PRECISION_TF32 : BMM_PRECISION_TF32X3;
    } else if (const auto both = dtype_named(word)) {
        shape.a_type = shape.b_type = *both;
    } else if (word.starts_with("a=") || word.starts_with("b=") || word.starts_with("c=")) {
        const auto dtype = dtype_named(word.substr(2));
        if (!dtype) refuse("unknown type '{}' in '{}'", word.substr(2), word);
        (word[0] == 'a' ? shape.a_type : word[0] == 'b' ? shape.b_type : shape.c_type) = *dtype;
    } else {
        refuse("unknown word '{}' (--help lists them)", word);
    }
}

void check_combination(const Shape& shape) {
    const bool rearranged = shape.share_a || shape.share_b || shape.interleave_c;
    if (rearranged && shape.batch.empty()) refuse("share-a, share-b and interleave-c need a batch");
    if (!shape.has_groups()) return;
    if (shape.batch.size() != 1 || shape.batch[0] > kMaxGroups) {
        refuse("ragged, skewed and grouped need one batch size, of at most {}", kMaxGroups);
    }
    if (rearranged || (shape.grouped && (shape.is_ragged() || shape.has_epilogue()))) {
        refuse("groups cannot be shared or interleaved, and grouped takes no ragged, skewed, bias or scale");
    }
}

}  // namespace

int64_t Shape::products() const {
    return std::accumulate(batch.begin(), batch.end(), int64_t{1}, std::multiplies());
}

bool Shape::is_plain_blas() const {
    const bool blas_type = a_type == BMM_F32 || a_type == BMM_F64 || is_complex(a_type);
    return blas_type && b_type == a_type && c_type == a_type && batch.size() <= 1 && !has_epilogue() &&
           !has_groups();
}

Shape parse_shape(std::string_view text) {
    const std::vector<std::string> words = words_of(text);
    if (words.empty()) refuse("a shape is missing");
    Shape shape;
    shape.c_type = 0;
    parse_sizes(words[0], shape);
    for (size_t i = 1; i < words.size(); ++i) apply_word(words[i], shape);
    if (shape.c_type == 0) shape.c_type = usual_output(shape);
    check_combination(shape);
    return shape;
}

Case parse_case(std::string_view text) {
    const std::vector<std::string> words = words_of(text);
    const auto versus = std::ranges::find(words, "vs");
    Case parsed{parse_shape(fmt::to_string(fmt::join(words.begin(), versus, " "))), std::nullopt};
    if (versus != words.end()) {
        parsed.baseline = parse_shape(fmt::to_string(fmt::join(versus + 1, words.end(), " ")));
    }
    return parsed;
}

std::vector<Case> read_cases(const std::string& path) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    std::ifstream file(path);
    std::vector<Case> cases;
    std::vector<std::string> faults;
    std::string line;
    for (int64_t number = 1; std::getline(file, line); ++number) {
        if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
        line.resize(std::min(line.find('#'), line.size()));
        if (words_of(line).empty()) continue;
        try {
            if (line.find('\0') != std::string::npos) refuse("the line is not UTF-8 text");
            cases.push_back(parse_case(line));
        } catch (const std::invalid_argument& fault) {
            faults.push_back(fmt::format("{}:{}: {}", path, number, fault.what()));
        }
    }
    if (!file.eof()) refuse("cannot read {}: {}", path, std::strerror(errno));
    if (!faults.empty()) refuse("{}", fmt::join(faults, "\n"));
    if (cases.empty()) refuse("{} holds no shapes", path);
    return cases;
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
    }
    return text;
}

}  // namespace bench
