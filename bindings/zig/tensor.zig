//! Tensors and their views. Each is a handle of its own that keeps the storage alive, and needs a `deinit`.

const std = @import("std");
const c = @import("c");
const errors = @import("errors.zig");
const types = @import("types.zig");
const Geometry = @import("geometry.zig");
const Context = @import("handles.zig").Context;
const Stream = @import("handles.zig").Stream;
const Error = errors.Error;
const check = errors.check;

/// A borrowed tensor of any element type, as options take.
pub const AnyTensor = struct { handle: *c.bmm_tensor };

/// A tensor of T, like `[]T`.
pub fn Tensor(comptime T: type) type {
    return Typed(T, true);
}

/// A tensor of T that cannot be written, like `[]const T`.
pub fn ConstTensor(comptime T: type) type {
    return Typed(T, false);
}

/// The handle of a tensor that is about to be written.
pub fn output(tensor: anytype) *c.bmm_tensor {
    if (!@TypeOf(tensor).is_writable) @compileError("neither a ConstTensor nor PackedWeights can be written");
    return tensor.handle;
}

pub fn optionalHandle(tensor: ?AnyTensor) ?*c.bmm_tensor {
    return (tensor orelse return null).handle;
}

pub fn shapeOf(handle: *const c.bmm_tensor) []const usize {
    return @ptrCast(c.bmm_tensor_shape(handle)[0..@intCast(c.bmm_tensor_rank(handle))]);
}

/// A new row-major tensor with the values of a tensor or of packed weights.
pub fn converted(comptime To: type, stream: Stream, source: anytype) Error!Tensor(To) {
    const result = try Tensor(To).init(stream, source.shape());
    errdefer result.deinit();
    try result.copyFrom(stream, source);
    return result;
}

/// Calls a function that ends with a rank, a shape, strides and the new handle.
fn describe(comptime function: anytype, arguments: anytype, g: *const Geometry) Error!*c.bmm_tensor {
    const rank: i32 = @intCast(g.rank);
    const shape: [*]const i64 = @ptrCast(&g.shape);
    const strides: [*]const i64 = @ptrCast(&g.strides);
    return errors.create(c.bmm_tensor, function, arguments ++ .{ rank, shape, strides });
}

fn Typed(comptime T: type, comptime writable: bool) type {
    return struct {
        handle: *c.bmm_tensor,

        const Self = @This();
        const Slice = if (writable) []T else []const T;
        const Pointer = if (writable) [*]T else [*]const T;
        pub const Element = T;
        pub const dtype = types.DType.of(T);
        pub const is_writable = writable;

        /// Zeroed and row-major, on the stream's device.
        pub fn init(stream: Stream, extents: []const usize) Error!Self {
            const rank = std.math.lossyCast(i32, extents.len);
            const list: [*]const i64 = @ptrCast(extents.ptr);
            return .{ .handle = try errors.create(c.bmm_tensor, c.bmm_tensor_create, .{ stream.handle, types.dtypeCode(T), rank, list }) };
        }

        /// Row-major, on the stream's device, holding a copy of `values`.
        pub fn fromValues(stream: Stream, extents: []const usize, values: []const T) Error!Self {
            const result = try Tensor(T).init(stream, extents);
            errdefer result.deinit();
            try result.upload(stream, values);
            return .{ .handle = result.handle };
        }

        /// Views a whole slice of the context's memory, row-major. The caller keeps the slice alive.
        pub fn wrap(owner: Context, memory: Slice, extents: []const usize) Error!Self {
            if (Geometry.count(extents) != memory.len)
                return errors.reject("shape is {any}, but must have exactly {} elements", .{ extents, memory.len });
            const address: *anyopaque = @ptrCast(@constCast(memory.ptr));
            return .{ .handle = try describe(c.bmm_tensor_wrap, .{ owner.handle, address, types.dtypeCode(T) }, &try Geometry.init(extents, null)) };
        }

        /// Views a slice of the context's memory with any strides that stay inside it, from `memory[offset]`.
        pub fn wrapStrided(owner: Context, memory: Slice, offset: usize, extents: []const usize, steps: []const isize) Error!Self {
            const whole = try wrap(owner, memory, &.{memory.len});
            defer whole.deinit();
            return whole.strided(types.size(offset), extents, steps);
        }

        /// Takes over `source`, unless this fails.
        pub fn fromDlpack(owner: Context, source: *c.struct_DLManagedTensorVersioned) Error!Self {
            // The type is known only after an import, so the first one is of a copy with no deleter.
            const Managed = extern struct { version: [2]u32, manager: ?*anyopaque, deleter: ?*anyopaque, rest: [7]u64 };
            const managed: *Managed = @ptrCast(@alignCast(source));
            if (managed.version[0] == 1) {
                var copy = managed.*;
                copy.deleter = null;
                const trial = try import(owner, @ptrCast(&copy));
                defer trial.deinit();
                const found: types.DType = @enumFromInt(c.bmm_tensor_dtype(trial.handle));
                if (found != dtype) return errors.reject("source holds {s}, but must hold {s}", .{ found.name(), dtype.name() });
            }
            return import(owner, source);
        }

        fn import(owner: Context, source: *c.struct_DLManagedTensorVersioned) Error!Self {
            return .{ .handle = try errors.create(c.bmm_tensor, c.bmm_tensor_from_dlpack, .{ owner.handle, source }) };
        }

        /// The receiver calls the result's deleter.
        pub fn toDlpack(self: Self) Error!*c.struct_DLManagedTensorVersioned {
            return errors.create(c.struct_DLManagedTensorVersioned, c.bmm_tensor_to_dlpack, .{self.handle});
        }

        pub fn deinit(self: Self) void {
            c.bmm_tensor_release(self.handle);
        }

        pub fn any(self: Self) AnyTensor {
            return .{ .handle = self.handle };
        }

        pub fn shape(self: Self) []const usize {
            return shapeOf(self.handle);
        }

        pub fn strides(self: Self) []const isize {
            return @ptrCast(c.bmm_tensor_strides(self.handle)[0..self.shape().len]);
        }

        /// The number of elements.
        pub fn count(self: Self) usize {
            return Geometry.count(self.shape());
        }

        pub fn isContiguous(self: Self) bool {
            return self.geometry().isContiguous();
        }

        /// Whether this views a read-only DLPack import.
        pub fn isReadOnly(self: Self) bool {
            return c.bmm_tensor_is_read_only(self.handle) != 0;
        }

        /// The device address of the first element; null if a new tensor is empty.
        pub fn data(self: Self) ?Pointer {
            return @ptrCast(@alignCast(c.bmm_tensor_data(self.handle)));
        }

        /// Borrowed: do not `deinit` it.
        pub fn context(self: Self) Context {
            return .{ .handle = c.bmm_tensor_context(self.handle).? };
        }

        fn geometry(self: Self) Geometry {
            return Geometry.init(self.shape(), self.strides()) catch unreachable;
        }

        fn derive(self: Self, g: Geometry) Error!Self {
            return .{ .handle = try describe(c.bmm_tensor_view, .{ self.handle, g.offset }, &g) };
        }

        /// Any view within the storage, starting `offset` elements from this one's first.
        pub fn strided(self: Self, offset: isize, extents: []const usize, steps: []const isize) Error!Self {
            var g = try Geometry.init(extents, steps);
            g.offset = offset;
            return self.derive(g);
        }

        pub fn slice(self: Self, axis: usize, range: Geometry.Range) Error!Self {
            return self.derive(try self.geometry().slice(axis, range));
        }

        /// Fixes one index, and drops its axis.
        pub fn select(self: Self, axis: usize, index: usize) Error!Self {
            return self.derive(try self.geometry().select(axis, index));
        }

        pub fn flip(self: Self, axis: usize) Error!Self {
            return self.derive(try self.geometry().flip(axis));
        }

        /// Swaps the last two axes.
        pub fn transpose(self: Self) Error!Self {
            return self.derive(try self.geometry().transpose());
        }

        /// Axis i of the result is `axes[i]` of this tensor.
        pub fn permute(self: Self, axes: []const usize) Error!Self {
            return self.derive(try self.geometry().permute(axes));
        }

        /// Only for a contiguous tensor.
        pub fn reshape(self: Self, extents: []const usize) Error!Self {
            return self.derive(try self.geometry().reshape(extents));
        }

        /// Repeats elements by NumPy's rules, without copying.
        pub fn broadcast(self: Self, extents: []const usize) Error!ConstTensor(T) {
            return .{ .handle = (try self.derive(try self.geometry().broadcast(extents))).handle };
        }

        /// `values` is row-major, and has exactly `count()` elements.
        pub fn upload(self: Self, stream: Stream, values: []const T) Error!void {
            return check(c.bmm_tensor_upload(stream.handle, output(self), values.ptr, values.len * @sizeOf(T)));
        }

        /// The reverse of `upload`. Waits for the stream.
        pub fn download(self: Self, stream: Stream, values: []T) Error!void {
            return check(c.bmm_tensor_download(stream.handle, self.handle, values.ptr, values.len * @sizeOf(T)));
        }

        /// The caller frees the result.
        pub fn downloadAlloc(self: Self, stream: Stream, allocator: std.mem.Allocator) Error![]T {
            const values = try allocator.alloc(T, self.count());
            errdefer allocator.free(values);
            try self.download(stream, values);
            return values;
        }

        pub fn fill(self: Self, stream: Stream, value: f64) Error!void {
            return check(c.bmm_tensor_fill(stream.handle, output(self), value));
        }

        pub fn fillUniform(self: Self, stream: Stream, low: f64, high: f64, seed: u64) Error!void {
            return check(c.bmm_tensor_fill_uniform(stream.handle, output(self), low, high, seed));
        }

        pub fn fillNormal(self: Self, stream: Stream, mean: f64, deviation: f64, seed: u64) Error!void {
            return check(c.bmm_tensor_fill_normal(stream.handle, output(self), mean, deviation, seed));
        }

        /// Broadcasts and converts a tensor of any type, or packed weights, on the device.
        pub fn copyFrom(self: Self, stream: Stream, source: anytype) Error!void {
            return check(c.bmm_tensor_copy(stream.handle, output(self), source.handle));
        }

        /// A new row-major tensor with these values, converted.
        pub fn convert(self: Self, comptime To: type, stream: Stream) Error!Tensor(To) {
            return converted(To, stream, self);
        }
    };
}
