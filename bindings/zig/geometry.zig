//! The arithmetic of views. Strides and offsets wrap only where they reach no element.

const std = @import("std");
const c = @import("c");
const errors = @import("errors.zig");
const size = @import("types.zig").size;
const Error = errors.Error;
const reject = errors.reject;

const Geometry = @This();

offset: isize = 0,
rank: usize,
shape: [c.BMM_MAX_RANK]usize = undefined,
strides: [c.BMM_MAX_RANK]isize = undefined,

/// Null strides mean row-major.
pub fn init(shape: []const usize, strides: ?[]const isize) Error!Geometry {
    if (shape.len > c.BMM_MAX_RANK) return reject("shape has {} extents, but may have 16 at most", .{shape.len});
    var result: Geometry = .{ .rank = shape.len };
    @memcpy(result.shape[0..shape.len], shape);
    if (strides) |given| {
        if (given.len != shape.len) return reject("strides is {any}, but needs one for each extent of {any}", .{ given, shape });
        @memcpy(result.strides[0..shape.len], given);
    } else for (0..shape.len) |axis| {
        result.strides[axis] = size(count(shape[axis + 1 ..]));
    }
    return result;
}

/// The number of elements. Saturates at one that no tensor has.
pub fn count(shape: []const usize) usize {
    var product: usize = 1;
    for (shape) |length| product *|= length;
    return product;
}

fn extents(g: *const Geometry) []const usize {
    return g.shape[0..g.rank];
}

fn extent(g: Geometry, axis: usize) Error!usize {
    return if (axis < g.rank) g.shape[axis] else reject("axis is {}, but the shape is {any}", .{ axis, g.extents() });
}

pub fn isContiguous(g: Geometry) bool {
    for (0..g.rank) |axis| {
        if (g.shape[axis] > 1 and g.strides[axis] != count(g.extents()[axis + 1 ..])) return count(g.extents()) == 0;
    }
    return true;
}

fn along(g: Geometry, axis: usize, first: usize, length: usize, step: isize) Geometry {
    var result = g;
    result.offset = g.strides[axis] *% size(first);
    result.shape[axis] = length;
    result.strides[axis] *%= step;
    return result;
}

pub const Range = struct { start: usize = 0, end: ?usize = null, step: usize = 1 };

pub fn slice(g: Geometry, axis: usize, range: Range) Error!Geometry {
    const length = try g.extent(axis);
    const end = range.end orelse length;
    if (range.start > end or end > length or range.step == 0)
        return reject("range is {}..{} by {}, but must lie within 0..{} and have a step", .{ range.start, end, range.step, length });
    const kept = if (range.start == end) 0 else (end - range.start - 1) / range.step + 1;
    return g.along(axis, range.start, kept, size(range.step));
}

pub fn select(g: Geometry, axis: usize, index: usize) Error!Geometry {
    const length = try g.extent(axis);
    if (index >= length) return reject("index is {}, but must lie within 0..{}", .{ index, length });
    var result = g.along(axis, index, 1, 1);
    result.rank -= 1;
    @memcpy(result.shape[axis..result.rank], g.shape[axis + 1 .. g.rank]);
    @memcpy(result.strides[axis..result.rank], g.strides[axis + 1 .. g.rank]);
    return result;
}

pub fn flip(g: Geometry, axis: usize) Error!Geometry {
    const length = try g.extent(axis);
    return g.along(axis, length -| 1, length, -1);
}

pub fn transpose(g: Geometry) Error!Geometry {
    if (g.rank < 2) return reject("the shape is {any}, but a transpose needs two axes", .{g.extents()});
    var result = g;
    std.mem.reverse(usize, result.shape[g.rank - 2 .. g.rank]);
    std.mem.reverse(isize, result.strides[g.rank - 2 .. g.rank]);
    return result;
}

pub fn permute(g: Geometry, axes: []const usize) Error!Geometry {
    var result = g;
    var fits = axes.len == g.rank;
    for (0..g.rank) |axis| fits = fits and std.mem.indexOfScalar(usize, axes, axis) != null;
    if (!fits) return reject("axes is {any}, but must name each of 0..{} once", .{ axes, g.rank });
    for (axes, 0..) |from, to| {
        result.shape[to] = g.shape[from];
        result.strides[to] = g.strides[from];
    }
    return result;
}

pub fn reshape(g: Geometry, shape: []const usize) Error!Geometry {
    if (g.isContiguous() and count(shape) == count(g.extents())) return init(shape, null);
    return reject("shape is {any}, but needs a contiguous tensor with as many elements; this is {any} with strides {any}", .{ shape, g.extents(), g.strides[0..g.rank] });
}

pub fn broadcast(g: Geometry, shape: []const usize) Error!Geometry {
    var result = try init(shape, null);
    @memset(&result.strides, 0);
    var fits = shape.len >= g.rank;
    if (fits) for (0..g.rank, shape.len - g.rank..) |from, to| {
        if (g.shape[from] == 1) continue;
        fits = fits and g.shape[from] == shape[to];
        result.strides[to] = g.strides[from];
    };
    return if (fits) result else reject("shape is {any}, but {any} does not broadcast to it", .{ shape, g.extents() });
}
