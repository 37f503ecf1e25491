//! The BLAS forms, over slices of the stream's device's memory. A slice that is too short is refused.

const std = @import("std");
const c = @import("c");
const errors = @import("errors.zig");
const types = @import("types.zig");
const Options = @import("products.zig").Options;
const Stream = @import("handles.zig").Stream;
const Error = errors.Error;
const Layout = types.Layout;
const Transpose = types.Transpose;
const check = errors.check;
const code = types.dtypeCode;
const size = types.size;

/// `batch` products C = op(A) @ op(B), where op(A) is m x k. A stride of 0 shares an input.
/// The pointer-array forms ignore the strides.
pub const Gemm = struct {
    layout: Layout = .row_major,
    trans_a: Transpose = .no,
    trans_b: Transpose = .no,
    m: usize,
    n: usize,
    k: usize,
    lda: usize,
    ldb: usize,
    ldc: usize,
    stride_a: usize = 0,
    stride_b: usize = 0,
    stride_c: usize = 0,
    batch: usize = 1,

    inline fn checkSlices(g: Gemm, a: usize, b: usize, out: usize, outputs: usize) Error!void {
        try checkLength("a", a, span(g.layout, g.trans_a, g.m, g.k, g.lda), g.stride_a, g.batch);
        try checkLength("b", b, span(g.layout, g.trans_b, g.k, g.n, g.ldb), g.stride_b, g.batch);
        try checkLength("c", out, span(g.layout, .no, g.m, g.n, g.ldc), g.stride_c, outputs);
    }

    /// The arguments that every form starts with.
    inline fn head(g: Gemm, stream: Stream) struct { *c.bmm_stream, i32, i32, i32, i64, i64, i64 } {
        return .{ stream.handle, @intFromEnum(g.layout), @intFromEnum(g.trans_a), @intFromEnum(g.trans_b), size(g.m), size(g.n), size(g.k) };
    }
};

/// `batch` products y = op(A) @ x, where A is m x n. A negative increment walks its vector backwards.
pub const Gemv = struct {
    layout: Layout = .row_major,
    trans: Transpose = .no,
    m: usize,
    n: usize,
    lda: usize,
    incx: isize = 1,
    incy: isize = 1,
    stride_a: usize = 0,
    stride_x: usize = 0,
    stride_y: usize = 0,
    batch: usize = 1,

    inline fn head(g: Gemv, stream: Stream) struct { *c.bmm_stream, i32, i32, i64, i64 } {
        return .{ stream.handle, @intFromEnum(g.layout), @intFromEnum(g.trans), size(g.m), size(g.n) };
    }
};

/// `count` products of one size. It has the layout of the C API's `bmm_gemm_group`.
pub const Group = extern struct {
    trans_a: Transpose = .no,
    trans_b: Transpose = .no,
    m: usize,
    n: usize,
    k: usize,
    lda: usize,
    ldb: usize,
    ldc: usize,
    count: usize = 1,
    alpha: f64 = 1,
    beta: f64 = 0,
    alpha_imag: f64 = 0,
    beta_imag: f64 = 0,

    comptime {
        std.debug.assert(@sizeOf(Group) == @sizeOf(c.bmm_gemm_group));
        for (std.meta.fieldNames(Group)) |name| std.debug.assert(@offsetOf(Group, name) == @offsetOf(c.bmm_gemm_group, name));
    }
};

/// The elements from a matrix's first to its last.
inline fn span(layout: Layout, trans: Transpose, rows: usize, columns: usize, ld: usize) usize {
    if (rows == 0 or columns == 0) return 0;
    const by_rows = (layout == .row_major) == (trans == .no);
    return if (by_rows) (rows - 1) *| ld +| columns else (columns - 1) *| ld +| rows;
}

inline fn checkLength(name: []const u8, length: usize, one: usize, stride: usize, batch: usize) Error!void {
    const needed = if (one == 0 or batch == 0) 0 else (batch - 1) *| stride +| one;
    if (length < needed) return tooShort(name, length, needed);
}

fn tooShort(name: []const u8, length: usize, needed: usize) Error {
    return errors.reject("{s} has {} elements, but the call reaches {}", .{ name, length, needed });
}

/// The matrices that the entries point to cannot be checked.
fn checkArrays(a: usize, b: usize, out: usize, needed: usize) Error!void {
    if (@min(a, b, out) < needed) return errors.reject("the pointer arrays have {}, {} and {} entries, but each needs {}", .{ a, b, out, needed });
}

/// The s, d, c or z function for T, and its types of arguments.
fn Form(comptime T: type, comptime name: []const u8) type {
    return struct {
        const function = @field(c, "bmm_" ++ name_prefix ++ name);
        const name_prefix = switch (types.DType.of(T)) {
            .f32 => "s",
            .f64 => "d",
            .c64 => "c",
            .c128 => "z",
            else => @compileError("BLAS has no form for " ++ @typeName(T) ++ ": use gemmEx"),
        };
        const is_real = @typeInfo(T) == .float;
        const Data = if (is_real) T else anyopaque;

        /// Complex scalars go by address.
        inline fn scalar(value: *const T) if (is_real) T else *const T {
            return if (is_real) value.* else value;
        }
    };
}

inline fn inputs(comptime Data: type, array: anytype) [*c]const if (Data == anyopaque) ?*const Data else [*c]const Data {
    return @ptrCast(array.ptr);
}

inline fn outputArray(comptime Data: type, array: anytype) [*c]const if (Data == anyopaque) ?*Data else [*c]Data {
    return @ptrCast(array.ptr);
}

/// C = alpha * op(A) @ op(B) + beta * C for a strided batch, in f32, f64 or `std.math.Complex` of them.
pub inline fn gemm(comptime T: type, stream: Stream, g: Gemm, alpha: T, a: []const T, b: []const T, beta: T, out: []T) Error!void {
    const F = Form(T, "gemm_strided_batched");
    try g.checkSlices(a.len, b.len, out.len, g.batch);
    return check(@call(.auto, F.function, g.head(stream) ++
        .{ F.scalar(&alpha), a.ptr, size(g.lda), size(g.stride_a) } ++
        .{ b.ptr, size(g.ldb), size(g.stride_b) } ++
        .{ F.scalar(&beta), out.ptr, size(g.ldc), size(g.stride_c), size(g.batch) }));
}

/// `gemm` for any types, with options.
pub fn gemmEx(comptime A: type, comptime B: type, comptime C: type, stream: Stream, g: Gemm, a: []const A, b: []const B, out: []C, options: Options) Error!void {
    // The sum of an empty batch is still written.
    try g.checkSlices(a.len, b.len, out.len, if (options.reduce_batch and g.stride_c == 0) 1 else g.batch);
    const raw = options.toC();
    return check(@call(.auto, c.bmm_gemm_strided_batched_ex, g.head(stream) ++
        .{ options.alpha, a.ptr, code(A), size(g.lda), size(g.stride_a) } ++
        .{ b.ptr, code(B), size(g.ldb), size(g.stride_b) } ++
        .{ options.beta, out.ptr, code(C), size(g.ldc), size(g.stride_c), size(g.batch), Options.unlessDefault(&raw) }));
}

/// `gemm` for arrays of pointers, which lie in the device's memory too.
pub fn gemmBatched(comptime T: type, stream: Stream, g: Gemm, alpha: T, a: []const [*]const T, b: []const [*]const T, beta: T, out: []const [*]T) Error!void {
    const F = Form(T, "gemm_batched");
    try checkArrays(a.len, b.len, out.len, g.batch);
    return check(@call(.auto, F.function, g.head(stream) ++
        .{ F.scalar(&alpha), inputs(F.Data, a), size(g.lda) } ++
        .{ inputs(F.Data, b), size(g.ldb) } ++
        .{ F.scalar(&beta), outputArray(F.Data, out), size(g.ldc), size(g.batch) }));
}

/// `gemmBatched` for any types, with options.
pub fn gemmBatchedEx(comptime A: type, comptime B: type, comptime C: type, stream: Stream, g: Gemm, a: []const [*]const A, b: []const [*]const B, out: []const [*]C, options: Options) Error!void {
    try checkArrays(a.len, b.len, out.len, g.batch);
    const raw = options.toC();
    return check(@call(.auto, c.bmm_gemm_batched_ex, g.head(stream) ++
        .{ options.alpha, inputs(anyopaque, a), code(A), size(g.lda) } ++
        .{ inputs(anyopaque, b), code(B), size(g.ldb) } ++
        .{ options.beta, outputArray(anyopaque, out), code(C), size(g.ldc), size(g.batch), Options.unlessDefault(&raw) }));
}

/// Products of several sizes. The arrays hold the groups' pointers one after another.
pub fn gemmGrouped(comptime A: type, comptime B: type, comptime C: type, stream: Stream, layout: Layout, groups: []const Group, a: []const [*]const A, b: []const [*]const B, out: []const [*]C, options: Options) Error!void {
    if (options.alpha != 1 or options.beta != 0)
        return errors.reject("options sets alpha or beta, but a grouped call takes them from each group", .{});
    var total: usize = 0;
    for (groups) |group| total +|= group.count;
    try checkArrays(a.len, b.len, out.len, total);
    return check(c.bmm_gemm_grouped_ex(stream.handle, @intFromEnum(layout), @ptrCast(groups.ptr), size(groups.len), //
        inputs(anyopaque, a), code(A), inputs(anyopaque, b), code(B), outputArray(anyopaque, out), code(C), &options.toC()));
}

/// y = alpha * op(A) @ x + beta * y for a strided batch.
pub fn gemv(comptime T: type, stream: Stream, g: Gemv, alpha: T, a: []const T, x: []const T, beta: T, y: []T) Error!void {
    const F = Form(T, "gemv_strided_batched");
    const x_length, const y_length = if (g.trans == .no) .{ g.n, g.m } else .{ g.m, g.n };
    try checkLength("a", a.len, span(g.layout, .no, g.m, g.n, g.lda), g.stride_a, g.batch);
    try checkLength("x", x.len, span(.row_major, .no, x_length, 1, @abs(g.incx)), g.stride_x, g.batch);
    try checkLength("y", y.len, span(.row_major, .no, y_length, 1, @abs(g.incy)), g.stride_y, g.batch);
    return check(@call(.auto, F.function, g.head(stream) ++
        .{ F.scalar(&alpha), a.ptr, size(g.lda), size(g.stride_a) } ++
        .{ x.ptr, g.incx, size(g.stride_x) } ++
        .{ F.scalar(&beta), y.ptr, g.incy, size(g.stride_y), size(g.batch) }));
}

/// `gemv` for arrays of pointers.
pub fn gemvBatched(comptime T: type, stream: Stream, g: Gemv, alpha: T, a: []const [*]const T, x: []const [*]const T, beta: T, y: []const [*]T) Error!void {
    const F = Form(T, "gemv_batched");
    try checkArrays(a.len, x.len, y.len, g.batch);
    return check(@call(.auto, F.function, g.head(stream) ++
        .{ F.scalar(&alpha), inputs(F.Data, a), size(g.lda) } ++
        .{ inputs(F.Data, x), g.incx } ++
        .{ F.scalar(&beta), outputArray(F.Data, y), g.incy, size(g.batch) }));
}

/// `gemm` with its arguments in the order of C, CBLAS and cuBLAS.
pub fn Cblas(comptime T: type) type {
    return struct {
        // zig fmt: off
        pub inline fn gemmStridedBatched(
            stream: Stream, layout: Layout, trans_a: Transpose, trans_b: Transpose, m: usize, n: usize, k: usize,
            alpha: T, a: []const T, lda: usize, stride_a: usize, b: []const T, ldb: usize, stride_b: usize,
            beta: T, out: []T, ldc: usize, stride_c: usize, batch: usize,
        ) Error!void {
            return gemm(T, stream, .{
                .layout = layout, .trans_a = trans_a, .trans_b = trans_b, .m = m, .n = n, .k = k,
                .lda = lda, .ldb = ldb, .ldc = ldc,
                .stride_a = stride_a, .stride_b = stride_b, .stride_c = stride_c, .batch = batch,
            }, alpha, a, b, beta, out);
        }
        // zig fmt: on
    };
}
