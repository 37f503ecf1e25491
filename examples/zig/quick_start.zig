//! A first program: a batch of two matrices times a shared one, as tensors and then as slices.

const std = @import("std");
const bmm = @import("bmm");

const a_values = [_]f32{ 1, 2, 3, 4, 5, 6, 7, 8 };
const b_values = [_]f32{ 10, 1 };

fn withTensors(result: *[4]f32) bmm.Error!void {
    const context = try bmm.Context.init("auto", .{});
    defer context.deinit();
    const stream = context.defaultStream();

    const a = try bmm.Tensor(f32).fromValues(stream, &.{ 2, 2, 2 }, &a_values);
    defer a.deinit();
    const b = try bmm.Tensor(f32).fromValues(stream, &.{ 2, 1 }, &b_values);
    defer b.deinit();
    const c = try bmm.Tensor(f32).init(stream, &.{ 2, 2, 1 });
    defer c.deinit();

    try bmm.matmul(stream, a, b, c, .{});
    try c.download(stream, result);
}

fn withSlices(result: *[4]f32) bmm.Error!void {
    const cpu = try bmm.Context.init("cpu", .{});
    defer cpu.deinit();
    try bmm.sgemmStridedBatched(cpu.defaultStream(), .row_major, .no, .no, 2, 1, 2, //
        1, &a_values, 2, 4, &b_values, 1, 0, 0, result, 1, 2, 2);
}

pub fn main() !void {
    inline for (.{ withTensors, withSlices }) |multiply| {
        var result: [4]f32 = @splat(0);
        multiply(&result) catch |err| {
            std.log.err("{s}", .{bmm.lastError()});
            return err;
        };
        std.debug.print("{any} by {s}\n", .{ result, bmm.lastKernel() });
        if (!std.mem.eql(f32, &result, &.{ 12, 34, 56, 78 })) return error.WrongResult;
    }
}
