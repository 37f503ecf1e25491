const std = @import("std");

pub fn build(b: *std.Build) void {
    const target = b.standardTargetOptions(.{});
    const optimize = b.standardOptimizeOption(.{});
    const bmm = b.dependency("bmm", .{ .target = target, .optimize = optimize });
    const program = b.addExecutable(.{ .name = "overhead", .root_module = b.createModule(.{
        .root_source_file = b.path("overhead.zig"),
        .target = target,
        .optimize = optimize,
        .imports = &.{.{ .name = "bmm", .module = bmm.module("bmm") }},
    }) });
    b.installArtifact(program);
}
