//! What the Zig package adds to a 4x4x4 f32 product. `run` gives the method.

const std = @import("std");
const bmm = @import("bmm");

const rounds = 500;
const calls = 1000;

/// Hides a value from the optimiser.
fn unknown(comptime T: type, value: T) T {
    var copy = value;
    return @as(*volatile T, &copy).*;
}

const Product = struct {
    stream: bmm.Stream,
    a: bmm.Tensor(f32),
    b: bmm.Tensor(f32),
    c: bmm.Tensor(f32),
    data: [3][]f32,

    const raw_options = (bmm.Options{ .split_k = 1 }).toC();

    fn matmul(p: Product, comptime wrapped: bool) !void {
        const beta = unknown(f64, 1);
        if (wrapped) return bmm.matmul(p.stream, p.a, p.b, p.c, .{ .beta = beta });
        return bmm.check(bmm.c.bmm_matmul(p.stream.handle, 1, p.a.handle, p.b.handle, beta, p.c.handle, null));
    }

    fn options(p: Product, comptime wrapped: bool) !void {
        const beta = unknown(f64, 1);
        if (wrapped) return bmm.matmul(p.stream, p.a, p.b, p.c, .{ .beta = beta, .split_k = 1 });
        return bmm.check(bmm.c.bmm_matmul(p.stream.handle, 1, p.a.handle, p.b.handle, beta, p.c.handle, &raw_options));
    }

    fn sgemm(p: Product, comptime wrapped: bool) !void {
        const n, const batch = .{ unknown(u32, 4), unknown(u32, 1) };
        const x, const y, const z = p.data;
        if (wrapped) return bmm.sgemmStridedBatched(p.stream, .row_major, .no, .no, n, n, n, 1, x, n, 0, y, n, 0, 0, z, n, 0, batch);
        const layout, const no = .{ bmm.c.BMM_ROW_MAJOR, bmm.c.BMM_NO_TRANS };
        return bmm.check(bmm.c.bmm_sgemm_strided_batched(p.stream.handle, layout, no, no, n, n, n, //
            1, x.ptr, n, 0, y.ptr, n, 0, 0, z.ptr, n, 0, batch));
    }
};

pub fn main() !void {
    const cpu = try bmm.Context.init("cpu", .{});
    defer cpu.deinit();
    var product: Product = undefined;
    product.stream = cpu.defaultStream();
    for ([_]*bmm.Tensor(f32){ &product.a, &product.b, &product.c }, &product.data) |tensor, *data| {
        tensor.* = try .init(product.stream, &.{ 4, 4 });
        data.* = tensor.data().?[0..tensor.count()];
    }
    defer for ([_]bmm.Tensor(f32){ product.a, product.b, product.c }) |tensor| tensor.deinit();

    var timer = try std.time.Timer.start();
    inline for (.{ "matmul", "options", "sgemm" }) |name| {
        var best: [2]f64 = @splat(1e30);
        for (0..rounds) |_| {
            inline for (.{ false, true }, &best) |wrapped, *time| {
                timer.reset();
                for (0..calls) |_| try @field(Product, name)(product, wrapped);
                time.* = @min(time.*, @as(f64, @floatFromInt(timer.read())) / calls);
            }
        }
        _ = std.c.printf("Zig   %-8s %8.1f %8.1f %8.1f\n", name, best[0], best[1], best[1] - best[0]);
    }
}
