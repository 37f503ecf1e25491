//! The Zig package, whose sources are in bindings/zig. It links an installed libbmm, which CMake builds.

const std = @import("std");

pub fn build(b: *std.Build) void {
    const target = b.standardTargetOptions(.{});
    const optimize = b.standardOptimizeOption(.{});
    const lib_dir = b.option([]const u8, "lib_dir", "The folder of libbmm.so (default: ask pkg-config)");

    const header = b.addTranslateC(.{
        .root_source_file = b.path("include/bmm/bmm.h"),
        .target = target,
        .optimize = optimize,
    });
    const bmm = b.addModule("bmm", .{
        .root_source_file = b.path("bindings/zig/bmm.zig"),
        .target = target,
        .optimize = optimize,
        .link_libc = true,
        .imports = &.{.{ .name = "c", .module = header.createModule() }},
    });
    if (lib_dir) |folder| bmm.addLibraryPath(.{ .cwd_relative = folder });
    bmm.linkSystemLibrary("bmm", .{ .use_pkg_config = if (lib_dir == null) .yes else .no });

    const tests = b.addTest(.{ .root_module = bmm });
    b.step("test", "Test the package").dependOn(&b.addRunArtifact(tests).step);
}
