//! A layer's weights, packed once for many products.

const std = @import("std");
const c = @import("c");
const errors = @import("errors.zig");
const types = @import("types.zig");
const tensor = @import("tensor.zig");
const Context = @import("handles.zig").Context;
const Stream = @import("handles.zig").Stream;
const Error = errors.Error;

/// How a tensor of shape [..., n, a row] holds n x k weights.
pub const WeightFormat = union(enum) {
    /// One weight in each element.
    dense,
    /// Two codes from 0 to 15 in each u8, the low nibble first.
    u4,
    /// Two fp4 values in each u8, the low nibble first.
    e2m1,
    /// GGUF's blocks as u8, with the number that the file gives for their type.
    gguf: u32,

    fn toC(format: WeightFormat) c.bmm_weight_format {
        return switch (format) {
            .dense => c.BMM_WEIGHTS_DENSE,
            .u4 => c.BMM_WEIGHTS_U4,
            .e2m1 => c.BMM_WEIGHTS_E2M1,
            // Saturates, so that a damaged number cannot wrap round to another format.
            .gguf => |number| std.math.lossyCast(i32, number) +| c.BMM_WEIGHTS_GGUF,
        };
    }
};

/// A weight is scale * (code - zero).
pub const PackOptions = struct {
    format: WeightFormat = .dense,
    /// 0 means all that a row holds.
    k: usize = 0,
    /// The weights that share one scale, along n and along k.
    block: [2]usize = .{ 0, 0 },
    scale: ?tensor.AnyTensor = null,
    zero: ?tensor.AnyTensor = null,
};

/// Weights of shape [..., k, n], in the device's own layout. They can be `b` in a product, or be decoded.
pub const PackedWeights = struct {
    handle: *c.bmm_tensor,

    pub const is_writable = false;

    /// Keeps neither `data` nor the options' tensors.
    pub fn init(stream: Stream, data: anytype, options: PackOptions) Error!PackedWeights {
        const raw: c.bmm_pack_options = .{
            .struct_size = @sizeOf(c.bmm_pack_options),
            .format = options.format.toC(),
            .flags = 0,
            .k = types.size(options.k),
            .block = @bitCast(options.block),
            .scale = tensor.optionalHandle(options.scale),
            .zero = tensor.optionalHandle(options.zero),
        };
        return .{ .handle = try errors.create(c.bmm_tensor, c.bmm_tensor_pack, .{ stream.handle, data.handle, &raw }) };
    }

    pub fn deinit(weights: PackedWeights) void {
        c.bmm_tensor_release(weights.handle);
    }

    pub fn shape(weights: PackedWeights) []const usize {
        return tensor.shapeOf(weights.handle);
    }

    /// Borrowed: do not `deinit` it.
    pub fn context(weights: PackedWeights) Context {
        return .{ .handle = c.bmm_tensor_context(weights.handle).? };
    }

    /// A new row-major tensor of the decoded weights.
    pub fn convert(weights: PackedWeights, comptime To: type, stream: Stream) Error!tensor.Tensor(To) {
        return tensor.converted(To, stream, weights);
    }
};
