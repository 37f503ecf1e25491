//! Statuses as errors, and the message behind the last one.

const std = @import("std");
const c = @import("c");

/// `lastError` says why. `Unexpected` is a status from a later libbmm.
pub const Error = error{ InvalidArgument, Unsupported, OutOfMemory, NoDevice, Device, Io, Internal, Unexpected };

threadlocal var own_message: [512]u8 = undefined;
/// Set while this thread's last failure is one that the package found, and not libbmm.
threadlocal var own_length: ?usize = null;

/// Why this thread's last failing call failed. Valid until its next failure.
pub fn lastError() []const u8 {
    return if (own_length) |length| own_message[0..length] else std.mem.span(c.bmm_last_error());
}

/// Turns the status of a call to the C API into an error.
pub inline fn check(status: c.bmm_status) Error!void {
    if (status == c.BMM_OK) return;
    own_length = null;
    return fromStatus(status);
}

pub fn fromStatus(status: c.bmm_status) Error {
    @branchHint(.cold);
    return switch (status) {
        c.BMM_ERROR_INVALID_ARGUMENT => error.InvalidArgument,
        c.BMM_ERROR_UNSUPPORTED => error.Unsupported,
        c.BMM_ERROR_OUT_OF_MEMORY => error.OutOfMemory,
        c.BMM_ERROR_NO_DEVICE => error.NoDevice,
        c.BMM_ERROR_DEVICE => error.Device,
        c.BMM_ERROR_IO => error.Io,
        c.BMM_ERROR_INTERNAL => error.Internal,
        else => error.Unexpected,
    };
}

/// Fails with this message, cut to fit.
pub fn reject(comptime format: []const u8, arguments: anytype) Error {
    @branchHint(.cold);
    var writer = std.Io.Writer.fixed(&own_message);
    writer.print(format, arguments) catch {};
    own_length = writer.end;
    return error.InvalidArgument;
}

/// Calls a function whose last argument receives a new handle.
pub fn create(comptime Handle: type, comptime function: anytype, arguments: anytype) Error!*Handle {
    var handle: ?*Handle = null;
    try check(@call(.auto, function, arguments ++ .{&handle}));
    return handle.?;
}
