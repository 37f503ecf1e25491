// Draws all of a call's operands as views of one buffer, and compares the result with that of separate
// copies. Whether two operands share a byte is decided by marking the bytes, one by one.
#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <sstream>

#include "harness/test.hpp"

namespace conformance {
namespace {

// Where an operand lies in the buffer.
struct Spot {
    bmm_dtype type;
    Shape shape, strides{};
    int64_t byte = 0;  // of element [0, ..., 0]

    template <class Visit>
    void for_each_element(const Visit& visit, size_t axis, int64_t at, int64_t size) const {
        if (axis == shape.size()) return visit(at, size);
        for (int64_t i = 0; i < shape[axis]; ++i)
            for_each_element(visit, axis + 1, at + i * strides[axis] * size, size);
    }
    template <class Visit>
    void for_each_element(const Visit& visit) const {
        for_each_element(visit, 0, byte, size_of(type));
    }
    // From its lowest byte to just past its highest.
    std::pair<int64_t, int64_t> range() const {
        std::pair range{byte, byte + size_of(type)};
        for (size_t d = 0; d < shape.size(); ++d)
            (strides[d] < 0 ? range.first : range.second) += (shape[d] - 1) * strides[d] * size_of(type);
        return range;
    }
};

class Marks {
public:
    explicit Marks(const Spot& spot) : is_marked_(spot.range().second) {
        spot.for_each_element([&](int64_t at, int64_t size) {
            has_repeat = has_repeat || is_marked_[at] != 0;
            std::memset(&is_marked_[at], 1, size);
        });
    }

    bool meet(const Spot& other) const {
        bool met = false;
        other.for_each_element([&](int64_t at, int64_t size) {
            for (int64_t i = at; i < std::min(at + size, std::ssize(is_marked_)); ++i)
                met = met || is_marked_[i] != 0;
        });
        return met;
    }

    bool has_repeat = false;

private:
    Bytes is_marked_;
};

// Puts operands either anywhere in a small space, or side by side in the buffer's lines, as blocks of one
// matrix are.
class Placer {
public:
    Placer(Random& random, int64_t line_bytes)
        : random_(random), line_bytes_(random.one_in(3) ? 0 : line_bytes) {}

    // A BLAS matrix has adjacent columns, and rows that go forwards.
    Spot place(bmm_dtype type, const Shape& shape, bool is_blas) {
        Spot spot{type, shape, Shape(shape.size())};
        const int64_t size = size_of(type);
        std::vector<size_t> axes(shape.size());
        std::iota(axes.rbegin(), axes.rend(), 0);
        for (size_t i = 1; i < axes.size() && !is_blas; ++i) {
            if (random_.one_in(3)) std::swap(axes[i], axes[random_.between(0, static_cast<int64_t>(i) - 1)]);
        }
        // A line for each few elements would take too much memory.
        if (line_bytes_ != 0 && count_of(shape) > 1000 && axes[0] + 2 < shape.size())
            std::swap(axes[0], axes[1]);
        int64_t stride = !is_blas && random_.one_in(6) ? 2 : 1;
        const int64_t width = stride * shape[axes[0]] * size;
        for (const size_t axis : axes) {
            spot.strides[axis] = stride;
            stride = stride * shape[axis] + random_.among({0, 0, 0, 1, 4});
            if (line_bytes_ != 0)
                stride = (stride * size + line_bytes_ - 1) / line_bytes_ * line_bytes_ / size;
            if (random_.one_in(8) && !(is_blas && axis + 2 >= shape.size())) spot.strides[axis] *= -1;
        }
        const auto [lowest, end] = spot.range();
        int64_t start = random_.between(0, std::max(end - lowest, reach_));
        reach_ = std::max(reach_, end - lowest);
        if (line_bytes_ != 0) {
            start = std::max<int64_t>(0, column_ - (random_.one_in(8) ? 1 : 1 - size)) / size * size;
            column_ = start + width;
            start += random_.between(0, 2) * line_bytes_;
        }
        spot.byte = start / size * size - lowest;
        return spot;
    }

private:
    Random& random_;
    int64_t line_bytes_, column_ = 0, reach_ = 0;
};

// Small whole numbers, whose bytes are small whole numbers or nearly so in every narrower type too. So sums
// are exact, and a result does not depend on the kernel.
Bytes draw_bytes(Random& random, int64_t count, bool are_doubles) {
    Bytes bytes((count + 15) / 16 * 16);
    const bmm_dtype type = are_doubles ? BMM_F64 : BMM_F32;
    const size_t size = size_of(type), period = size * 1009;
    for (size_t at = 0; at < std::min(period, bytes.size()); at += size)
        encode(type, static_cast<double>(random.between(-1, 2)), &bytes[at]);
    for (size_t at = period; at < bytes.size(); at += period)
        std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
    return bytes;
}

Tensor buffer_of(const Device& device, const Bytes& bytes) {
    Tensor buffer = device.zeros(BMM_I8, {std::ssize(bytes)});
    must(bmm_tensor_upload(device.stream(), buffer.get(), bytes.data(), bytes.size()));
    return buffer;
}

// Kernels may differ in the sign of a zero.
bool have_equal_values(Bytes left, const Bytes& right, const Spot& output) {
    if (left == right) return true;
    output.for_each_element([&](int64_t at, int64_t size) {
        if (decode(output.type, &left[at]) == decode(output.type, &right[at]))
            std::memcpy(&left[at], &right[at], size);
    });
    return left == right;
}

enum class Call { kMatmul, kRaggedM, kRaggedN, kRaggedK, kStridedEx, kSgemm, kSgemv, kCopy, kCount };

class Drawn {
public:
    Drawn(const Device& device, uint64_t seed)
        : device_(device), random_(seed), call_(static_cast<Call>(seed % static_cast<int>(Call::kCount))) {
        const bool is_large = random_.one_in(7);
        m_ = random_.between(1, is_large ? device.scaled(200, 70) : 9);
        n_ = random_.one_in(3) ? m_ : random_.between(1, is_large ? device.scaled(200, 70) : 9);
        k_ = random_.between(1, is_large ? device.scaled(600, 100) : 9);
        count_ = call_ == Call::kSgemm ? 1 : random_.between(1, is_large ? 2 : 4);
        alpha_ = random_.among({1, 1, 1, 1, 2, 0});
        beta_ = random_.among({0, 1, -2});
        if (call_ != Call::kSgemm && call_ != Call::kSgemv) {
            types_ = random_.among<Types>({all(BMM_F32),
                                           all(BMM_F32),
                                           all(BMM_BF16),
                                           all(BMM_F64),
                                           all(BMM_C64),
                                           {BMM_F16, BMM_I8, BMM_F32},
                                           {BMM_I8, BMM_I8, BMM_I32}});
        }
        Placer placer(random_,
                      (k_ + 3 * std::max(m_, n_) + 24) / 4 * 4 * std::max<int64_t>(size_of(types_.c), 4));
        place_operands(placer);
        if (call_ <= Call::kStridedEx) place_options(placer);
        int64_t end = c_.range().second;
        for (const auto& [name, spot] : inputs_) end = std::max(end, spot.range().second);
        bytes_ = draw_bytes(random_, end + 64, types_.a == BMM_F64);
        if (is_ragged()) place_offsets(end);
    }

    // Returns what kind of call it was.
    std::string check() const {
        const Marks written(c_);
        bool shares = false, interleaves = false, starts_on_input = false;
        for (const auto& [name, spot] : inputs_) {
            if (!is_read(name)) continue;
            shares = shares || written.meet(spot);
            interleaves = interleaves ||
                          (spot.range().first < c_.range().second && c_.range().first < spot.range().second);
            starts_on_input =
                starts_on_input || (call_ != Call::kCopy && name.size() == 1 && spot.byte == c_.byte);
        }
        const Tensor together = buffer_of(device_, bytes_);
        const bmm_status status = run(data_of<char>(together), data_of<char>(together));
        if (written.has_repeat || starts_on_input) {
            CHECK_INVALID(status, "overlap");
            CHECK((device_.bytes(together) == bytes_));
            return "refused";
        }
        CHECK_OK(status);
        const Tensor inputs = buffer_of(device_, bytes_), output = buffer_of(device_, bytes_);
        CHECK_OK(run(data_of<char>(inputs), data_of<char>(output)));
        CHECK(have_equal_values(device_.bytes(together), device_.bytes(output), c_));
        return shares ? "overlapping" : interleaves ? "interleaved" : "apart";
    }

    std::string text() const {
        std::ostringstream text;
        const auto add = [&](const std::string& name, const Spot& spot) {
            text << "\n"
                 << name << ": " << format_of(spot.type).name << describe(spot.shape) << ", strides "
                 << describe(spot.strides) << ", at byte " << spot.byte;
        };
        text << "call " << static_cast<int>(call_) << ", alpha " << alpha_ << ", beta " << beta_;
        add("c", c_);
        for (const auto& [name, spot] : inputs_) add(name, spot);
        return text.str();
    }

private:
    bool is_ragged() const { return call_ >= Call::kRaggedM && call_ <= Call::kRaggedK; }

    bool is_read(const std::string& name) const {
        if (name == "addend") return beta_ != 0;
        return alpha_ != 0 || call_ == Call::kCopy || name == "bias" || name == "scale_c" ||
               name == "offsets";
    }

    void place_operands(Placer& placer) {
        const auto shape = [&](int64_t rows, int64_t columns, Call ragged_call) {
            return is_ragged() && call_ != ragged_call ? Shape{rows, columns} : Shape{count_, rows, columns};
        };
        const bool is_blas = call_ >= Call::kStridedEx && call_ <= Call::kSgemv;
        if (call_ == Call::kSgemv) n_ = 1;
        Shape of_c = shape(m_, n_, Call::kRaggedK), of_b = shape(k_, n_, Call::kRaggedM);
        reduces_ = call_ == Call::kMatmul && random_.one_in(5);
        if (reduces_) of_c[0] = 1;
        if (call_ == Call::kMatmul && random_.one_in(4)) of_b[0] = 1;
        inputs_.emplace(
            "a",
            placer.place(types_.a, call_ == Call::kCopy ? of_c : shape(m_, k_, Call::kRaggedN), is_blas));
        c_ = placer.place(types_.c, of_c, is_blas);
        if (call_ != Call::kCopy) inputs_.emplace("b", placer.place(types_.b, of_b, is_blas));
        if (random_.one_in(8) && of_c.size() == 3 && c_.strides[0] > 0)
            c_.strides[0] = std::max<int64_t>(
                1, random_.between(0, 2) * std::abs(c_.strides[1]) + random_.between(0, n_));
    }

    void place_options(Placer& placer) {
        for (const std::string name : {"addend", "bias", "scale_c", "scale_a", "scale_b"}) {
            const bool is_scale = name.starts_with("scale");
            if (!random_.one_in(3) || (is_scale && types_.c == BMM_F64)) continue;
            const bmm_dtype type = is_scale ? BMM_F32 : types_.c;
            Shape shape = name == "scale_a" ? Shape{m_, 1} : name == "scale_b" ? Shape{1, n_} : c_.shape;
            if (shape == c_.shape && type == c_.type && random_.one_in(2)) {
                Spot& like_c = inputs_.emplace(name, c_).first->second;
                if (m_ == n_ && random_.one_in(2))
                    std::swap(like_c.strides.end()[-1], like_c.strides.end()[-2]);
                if (random_.one_in(4)) like_c.byte += size_of(type);
                continue;
            }
            if (random_.one_in(2)) shape.end()[-2] = 1;
            inputs_.emplace(name, placer.place(type, shape, false));
        }
    }

    // Other inputs must not see the offsets, which are no small whole numbers as floats.
    void place_offsets(int64_t free_byte) {
        Spot spot{BMM_I32, {count_ + 1}, {1}, c_.byte / 4 * 4};
        const Marks marks(spot);
        if (std::ranges::any_of(inputs_, [&](const auto& input) { return marks.meet(input.second); }) ||
            beta_ != 0)
            spot.byte = (free_byte + 3) / 4 * 4;
        const int64_t extent = call_ == Call::kRaggedM ? m_ : call_ == Call::kRaggedN ? n_ : k_;
        int64_t offset = 0;
        spot.for_each_element([&](int64_t at, int64_t) {
            encode(BMM_I32, static_cast<double>(offset), &bytes_[at]);
            offset = random_.one_in(3) ? extent : random_.between(offset, extent);
        });
        inputs_.emplace("offsets", spot);
    }

    bmm_status run(char* inputs, char* output) const {
        std::map<std::string, Tensor> tensors;
        for (const auto& [name, spot] : inputs_)
            tensors[name] = device_.wrap(inputs + spot.byte, spot.type, spot.shape, spot.strides);
        const Tensor c = device_.wrap(output + c_.byte, c_.type, c_.shape, c_.strides);
        const Tensor &a = tensors["a"], &b = tensors["b"];
        bmm_stream* const stream = device_.stream();
        if (call_ == Call::kCopy) return bmm_tensor_copy(stream, c.get(), a.get());

        bmm_matmul_options options = default_options();
        options.flags = reduces_ ? BMM_REDUCE_BATCH : 0;
        options.addend = tensors["addend"].get();
        options.bias = tensors["bias"].get();
        options.scale_a = tensors["scale_a"].get();
        options.scale_b = tensors["scale_b"].get();
        options.scale_c = tensors["scale_c"].get();
        const Shape &of_a = inputs_.at("a").strides, &of_b = inputs_.at("b").strides, &of_c = c_.strides;
        const auto alpha = static_cast<float>(alpha_), beta = static_cast<float>(beta_);
        switch (call_) {
            case Call::kMatmul: return bmm_matmul(stream, alpha, a.get(), b.get(), beta, c.get(), &options);
            case Call::kStridedEx:
                return bmm_gemm_strided_batched_ex(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, m_, n_,
                                                   k_, alpha, data_of(a), types_.a, of_a[1], of_a[0],
                                                   data_of(b), types_.b, of_b[1], of_b[0], beta, data_of(c),
                                                   types_.c, of_c[1], of_c[0], count_, &options);
            case Call::kSgemm:
                return bmm_sgemm(stream, BMM_COL_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, n_, m_, k_, alpha,
                                 data_of(b), of_b[1], data_of(a), of_a[1], beta, data_of(c), of_c[1]);
            case Call::kSgemv:
                return bmm_sgemv_strided_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, m_, k_, alpha,
                                                 data_of(a), of_a[1], of_a[0], data_of(b), of_b[1], of_b[0],
                                                 beta, data_of(c), of_c[1], of_c[0], count_);
            default:
                return bmm_matmul_ragged(stream, alpha, a.get(), b.get(), beta, c.get(),
                                         tensors["offsets"].get(), &options);
        }
    }

    const Device& device_;
    Random random_;
    Call call_;
    Types types_;
    int64_t m_, n_, k_, count_;
    int alpha_, beta_;
    bool reduces_ = false;
    Spot c_{};
    std::map<std::string, Spot> inputs_;
    Bytes bytes_;
};

// Each item has lines of its own, in which its A, B and C lie side by side, but for an occasional slip.
std::string check_pointer_arrays(const Device& cpu, uint64_t seed) {
    Random random(seed);
    const int64_t size = random.between(1, random.one_in(8) ? 70 : 6), line = 4 * size + 1;
    const int64_t count =
        random.one_in(8) && size <= 6 ? random.between(250, 300) : random.between(1, size > 6 ? 6 : 24);
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (random.one_in(3)) std::ranges::reverse(order);
    for (int64_t i = random.one_in(2) ? count : 1; i < count; ++i)
        std::swap(order[i], order[random.between(0, i)]);

    std::vector<std::array<Spot, 3>> items;
    for (const int64_t place : order) {
        const auto at = [&](int64_t column) {
            return Spot{BMM_F32, {size, size}, {line, 1}, 4 * (place * size * line + column)};
        };
        items.push_back({at(0), at(2 * size), at(size)});
    }
    auto& [a, b, c] = items[random.between(0, count - 1)];
    const int64_t slip = 4 * random.between(-size, 2 * size), who_slips = random.between(0, 3);
    for (auto& item : items) item[2].byte += who_slips == 0 || (who_slips == 1 && &item[2] == &c) ? slip : 0;
    bool is_bad = Marks(c).meet(a) || Marks(c).meet(b);
    if (count > 1 && random.one_in(6)) {
        items.front()[2] = items[random.between(1, count - 1)][2];
        is_bad = true;
    }

    const Bytes bytes = draw_bytes(random, 4 * count * size * line, false);
    const bool is_grouped = random.one_in(2);
    const auto run = [&](const Tensor& inputs, const Tensor& output) {
        std::vector<void*> arrays[3];
        for (const auto& item : items) {
            for (const int role : {0, 1, 2})
                arrays[role].push_back(data_of<char>(role == 2 ? output : inputs) + item[role].byte);
        }
        const bmm_gemm_group first{BMM_NO_TRANS, BMM_NO_TRANS, size, size,      size,
                                   line,         line,         line, count / 2, 1};
        bmm_gemm_group groups[] = {first, first};
        groups[1].count = count - first.count;
        return is_grouped
                   ? bmm_gemm_grouped_ex(cpu.stream(), BMM_ROW_MAJOR, groups, 2, arrays[0].data(), BMM_F32,
                                         arrays[1].data(), BMM_F32, arrays[2].data(), BMM_F32, nullptr)
                   : bmm_gemm_batched_ex(cpu.stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, size, size,
                                         size, 1, arrays[0].data(), BMM_F32, line, arrays[1].data(), BMM_F32,
                                         line, 0, arrays[2].data(), BMM_F32, line, count, nullptr);
    };
    const Tensor together = buffer_of(cpu, bytes), output = buffer_of(cpu, bytes);
    if (is_bad) {
        CHECK_INVALID(run(together, together), "overlap");
    } else {
        CHECK_OK(run(together, together));
        CHECK_OK(run(buffer_of(cpu, bytes), output));
    }
    CHECK((cpu.bytes(together) == cpu.bytes(output)));
    return is_bad ? "refused" : "interleaved";
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("operands in one buffer give the result of separate copies") {
    for (const std::string& name : device_names()) {
        const Device device(name, {.threads = 3});
        const int64_t count = device.scaled(800, 320);
        std::map<std::string, int64_t> kinds;
        for (int64_t seed = 0; seed < count; ++seed) {
            const Drawn drawn(device, seed);
            INFO("device ", name, ", seed ", seed, ": ", drawn.text());
            ++kinds[drawn.check()];
        }
        CHECK_GT(kinds["overlapping"], count / 5);
        CHECK_GT(kinds["interleaved"], count / 8);
        CHECK_GT(kinds["refused"], count / 50);
    }
}

TEST_CASE(
    "on the CPU, pointer arrays into one buffer are refused only if an output repeats or overlaps its "
    "inputs") {
    const Device* cpu = cpu_under_test();
    if (cpu == nullptr) return;
    std::map<std::string, int> kinds;
    for (uint64_t seed = 0; seed < 400; ++seed) {
        INFO("seed ", seed);
        ++kinds[check_pointer_arrays(*cpu, seed)];
    }
    CHECK_GT(kinds["interleaved"], 100);
    CHECK_GT(kinds["refused"], 100);
}

TEST_SUITE_END();

}  // namespace conformance
