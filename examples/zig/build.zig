const std = @import("std");

pub fn build(b: *std.Build) void {
    const target = b.standardTargetOptions(.{});
    const optimize = b.standardOptimizeOption(.{});
    const bmm = b.dependency("bmm", .{ .target = target, .optimize = optimize });
    const program = b.addExecutable(.{ .name = "quick_start", .root_module = b.createModule(.{
        .root_source_file = b.path("quick_start.zig"),
        .target = target,
        .optimize = optimize,
        .imports = &.{.{ .name = "bmm", .module = bmm.module("bmm") }},
    }) });
    b.step("run", "Run the example").dependOn(&b.addRunArtifact(program).step);
}
