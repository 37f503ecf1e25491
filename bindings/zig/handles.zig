//! Contexts, streams and events. They can be deinitialised in any order, even with work in flight.

const std = @import("std");
const c = @import("c");
const errors = @import("errors.zig");
const types = @import("types.zig");
const Error = errors.Error;
const check = errors.check;

/// The caller's parallel loop, which takes the place of libbmm's threads.
pub const ParallelFor = struct {
    function: @FieldType(c.bmm_context_options, "parallel_for"),
    user: ?*anyopaque,

    /// The tasks of one loop.
    pub const Tasks = struct {
        count: usize,
        function: *const fn (?*anyopaque, i64) callconv(.c) void,
        job: ?*anyopaque,

        /// Runs one task, on any thread.
        pub fn run(tasks: Tasks, index: usize) void {
            tasks.function(tasks.job, @intCast(index));
        }
    };

    /// `loop` runs each task once, and returns when all have returned. It may be called from several threads at
    /// once. `user` is a pointer, and must outlive the context and all that holds it.
    pub fn init(user: anytype, comptime loop: fn (@TypeOf(user), Tasks) void) ParallelFor {
        const User = @TypeOf(user);
        const forward = struct {
            fn call(erased: ?*anyopaque, count: i64, task: ?@FieldType(Tasks, "function"), job: ?*anyopaque) callconv(.c) void {
                const original: User = @ptrCast(@alignCast(erased));
                loop(original, .{ .count = @intCast(count), .function = task.?, .job = job });
            }
        };
        return .{ .function = forward.call, .user = @ptrCast(@constCast(user)) };
    }
};

/// A device, with its settings and tuning.
pub const Context = struct {
    handle: *c.bmm_context,

    /// An unset field takes the environment's value, or else the default.
    pub const Options = struct {
        tuning_file: ?[:0]const u8 = null,
        threads: usize = 0,
        precision: types.Precision = .default,
        batch_invariant: ?bool = null,
        pointer_checks: ?bool = null,
        autotune: ?bool = null,
        /// `threads` is then its width.
        parallel_for: ?ParallelFor = null,
    };

    /// `name` is "cpu", "cuda", "cuda:N" or "auto".
    pub fn init(name: [:0]const u8, options: Options) Error!Context {
        const raw: c.bmm_context_options = .{
            .struct_size = @sizeOf(c.bmm_context_options),
            .tuning_file = types.optionalString(options.tuning_file),
            .threads = types.size(options.threads),
            .precision = @intFromEnum(options.precision),
            .batch_invariant = types.toSwitch(options.batch_invariant),
            .pointer_checks = types.toSwitch(options.pointer_checks),
            .autotune = types.toSwitch(options.autotune),
            .parallel_for = if (options.parallel_for) |loop| loop.function else null,
            .parallel_user = if (options.parallel_for) |loop| loop.user else null,
        };
        return .{ .handle = try errors.create(c.bmm_context, c.bmm_context_create, .{ name.ptr, &raw }) };
    }

    pub fn deinit(context: Context) void {
        c.bmm_context_release(context.handle);
    }

    /// "cpu" or "cuda:N".
    pub fn device(context: Context) [:0]const u8 {
        return std.mem.span(c.bmm_context_device(context.handle));
    }

    pub fn model(context: Context) [:0]const u8 {
        return std.mem.span(c.bmm_context_model(context.handle));
    }

    pub fn threads(context: Context) usize {
        return @intCast(c.bmm_context_threads(context.handle));
    }

    /// The name of one of the device's kernels; null past the last.
    pub fn kernel(context: Context, index: usize) ?[:0]const u8 {
        return std.mem.span(c.bmm_context_kernel(context.handle, types.size(index)) orelse return null);
    }

    /// Borrowed: it lives as long as the context, and needs no `deinit`.
    pub fn defaultStream(context: Context) Stream {
        return .{ .handle = c.bmm_context_default_stream(context.handle).? };
    }

    /// Null means the context's tuning file.
    pub fn saveTuning(context: Context, path: ?[:0]const u8) Error!void {
        return check(c.bmm_context_save_tuning(context.handle, types.optionalString(path)));
    }
};

/// An ordered queue of work.
pub const Stream = struct {
    handle: *c.bmm_stream,

    /// A stream that does not wait for the default one.
    pub fn init(owner: Context) Error!Stream {
        return .{ .handle = try errors.create(c.bmm_stream, c.bmm_stream_create, .{owner.handle}) };
    }

    /// Borrows a cudaStream_t, which the caller keeps alive.
    pub fn wrapCuda(owner: Context, cuda_stream: ?*anyopaque) Error!Stream {
        return .{ .handle = try errors.create(c.bmm_stream, c.bmm_stream_wrap_cuda, .{ owner.handle, cuda_stream }) };
    }

    pub fn deinit(stream: Stream) void {
        c.bmm_stream_release(stream.handle);
    }

    pub fn synchronize(stream: Stream) Error!void {
        return check(c.bmm_stream_synchronize(stream.handle));
    }

    /// Makes later work wait for the event.
    pub fn wait(stream: Stream, event: Event) Error!void {
        return check(c.bmm_stream_wait_event(stream.handle, event.handle));
    }

    /// Calls `done` once with the pointer `user`, perhaps on another thread, when the work queued so far has
    /// ended. Its last argument says why the work failed, if it did.
    pub fn notify(stream: Stream, user: anytype, comptime done: fn (@TypeOf(user), Error!void, []const u8) void) Error!void {
        const User = @TypeOf(user);
        const forward = struct {
            fn call(erased: ?*anyopaque, status: c.bmm_status, message: [*c]const u8) callconv(.c) void {
                const original: User = @ptrCast(@alignCast(erased));
                if (status == c.BMM_OK) return done(original, {}, "");
                done(original, errors.fromStatus(status), std.mem.span(message));
            }
        };
        return check(c.bmm_stream_notify(stream.handle, forward.call, @ptrCast(@constCast(user))));
    }

    /// Lends device memory as scratch. Null ends the loan.
    pub fn setWorkspace(stream: Stream, workspace: ?[]align(256) u8) Error!void {
        const memory = workspace orelse return check(c.bmm_stream_set_workspace(stream.handle, null, 0));
        return check(c.bmm_stream_set_workspace(stream.handle, memory.ptr, memory.len));
    }

    /// Borrowed: do not `deinit` it.
    pub fn context(stream: Stream) Context {
        return .{ .handle = c.bmm_stream_context(stream.handle).? };
    }

    /// The cudaStream_t; null on the CPU.
    pub fn nativeHandle(stream: Stream) ?*anyopaque {
        return c.bmm_stream_native_handle(stream.handle);
    }
};

/// A point in a stream.
pub const Event = struct {
    handle: *c.bmm_event,

    pub fn init(context: Context) Error!Event {
        return .{ .handle = try errors.create(c.bmm_event, c.bmm_event_create, .{context.handle}) };
    }

    pub fn deinit(event: Event) void {
        c.bmm_event_release(event.handle);
    }

    pub fn record(event: Event, stream: Stream) Error!void {
        return check(c.bmm_event_record(event.handle, stream.handle));
    }

    pub fn synchronize(event: Event) Error!void {
        return check(c.bmm_event_synchronize(event.handle));
    }

    pub fn isComplete(event: Event) Error!bool {
        var complete: i32 = 0;
        try check(c.bmm_event_query(event.handle, &complete));
        return complete != 0;
    }

    /// Waits for both events.
    pub fn millisecondsSince(event: Event, start: Event) Error!f64 {
        var milliseconds: f64 = 0;
        try check(c.bmm_event_elapsed_ms(start.handle, event.handle, &milliseconds));
        return milliseconds;
    }
};
