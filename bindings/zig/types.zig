//! Enumerations and element types.

const std = @import("std");
const c = @import("c");

// The bit patterns of the types that Zig lacks. `convert` and `copyFrom` make and read them.
pub const Bf16 = packed struct(u16) { bits: u16 };
pub const F8E4M3 = packed struct(u8) { bits: u8 };
pub const F8E5M2 = packed struct(u8) { bits: u8 };
pub const F8E8M0 = packed struct(u8) { bits: u8 };

pub const DType = enum(c.bmm_dtype) {
    f32 = c.BMM_F32,
    f64 = c.BMM_F64,
    f16 = c.BMM_F16,
    bf16 = c.BMM_BF16,
    i8 = c.BMM_I8,
    i32 = c.BMM_I32,
    c64 = c.BMM_C64,
    c128 = c.BMM_C128,
    f8e4m3 = c.BMM_F8E4M3,
    f8e5m2 = c.BMM_F8E5M2,
    i64 = c.BMM_I64,
    u8 = c.BMM_U8,
    f8e8m0 = c.BMM_F8E8M0,
    packed_weights = c.BMM_PACKED,
    _,

    pub fn of(comptime T: type) DType {
        return switch (T) {
            f32 => .f32,
            f64 => .f64,
            f16 => .f16,
            Bf16 => .bf16,
            i8 => .i8,
            i32 => .i32,
            std.math.Complex(f32) => complexOf(T, .c64),
            std.math.Complex(f64) => complexOf(T, .c128),
            F8E4M3 => .f8e4m3,
            F8E5M2 => .f8e5m2,
            i64 => .i64,
            u8 => .u8,
            F8E8M0 => .f8e8m0,
            else => @compileError("libbmm has no element type for " ++ @typeName(T)),
        };
    }

    /// Zig does not promise a plain struct's layout.
    fn complexOf(comptime T: type, dtype: DType) DType {
        comptime std.debug.assert(@offsetOf(T, "re") == 0 and @sizeOf(T) == 2 * @offsetOf(T, "im"));
        return dtype;
    }

    /// The bytes in one element; 0 for packed weights.
    pub fn bytes(dtype: DType) usize {
        return c.bmm_dtype_size(@intFromEnum(dtype));
    }

    pub fn name(dtype: DType) [:0]const u8 {
        return std.mem.span(c.bmm_dtype_name(@intFromEnum(dtype)) orelse return "");
    }
};

pub const Layout = enum(c.bmm_layout) { row_major = c.BMM_ROW_MAJOR, col_major = c.BMM_COL_MAJOR };

pub const Transpose = enum(c.bmm_transpose) { no = c.BMM_NO_TRANS, yes = c.BMM_TRANS, conjugate = c.BMM_CONJ_TRANS };

pub const Precision = enum(c.bmm_precision) {
    default = c.BMM_PRECISION_DEFAULT,
    full = c.BMM_PRECISION_FULL,
    tf32 = c.BMM_PRECISION_TF32,
    tf32x3 = c.BMM_PRECISION_TF32X3,
    int16 = c.BMM_PRECISION_INT16,
    int8 = c.BMM_PRECISION_INT8,
};

pub const Activation = enum(c.bmm_activation) {
    none = c.BMM_ACTIVATION_NONE,
    relu = c.BMM_ACTIVATION_RELU,
    gelu = c.BMM_ACTIVATION_GELU,
    gelu_tanh = c.BMM_ACTIVATION_GELU_TANH,
    silu = c.BMM_ACTIVATION_SILU,
};

pub const LogLevel = enum(c.bmm_log_level) {
    off = c.BMM_LOG_OFF,
    err = c.BMM_LOG_ERROR,
    warn = c.BMM_LOG_WARNING,
    info = c.BMM_LOG_INFO,
    debug = c.BMM_LOG_DEBUG,
    _,
};

pub fn dtypeCode(comptime T: type) c.bmm_dtype {
    return comptime @intFromEnum(DType.of(T));
}

/// A size too large for the C API arrives negative, and is refused there.
pub fn size(value: usize) i64 {
    return @bitCast(value);
}

pub fn toSwitch(setting: ?bool) c.bmm_switch {
    return if (setting orelse return c.BMM_INHERIT) c.BMM_ON else c.BMM_OFF;
}

pub fn optionalString(text: ?[:0]const u8) ?[*:0]const u8 {
    return (text orelse return null).ptr;
}
