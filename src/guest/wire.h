/*
 * wire.h: the protocol between the daemon and the agent, over one byte stream.
 *
 * A frame is a header (u32 stream, u8 type, u32 length; little-endian) and a payload. Only the host
 * opens streams, and each ends with one final frame from the guest: DONE, EXITED or FAILED.
 *
 * Each side may have WIRE_WINDOW bytes of a stream's data outstanding, and gets credit back as the
 * other passes them on. So neither ever stops reading, and one slow stream holds up no other.
 *
 * The host can take the channel up again at any byte: after its daemon has died, and in a guest
 * that was restored from its memory. It sends the marker, which makes the agent drop any torn frame
 * before it, and then ATTACH. The host's frames end with one more byte, a zero, and the marker has
 * none, so a part of the marker never passes for the rest of a frame. The agent keeps a command's
 * output until it has credit for it, and its outcome until CANCEL, so it can send both again.
 *
 * On vsock, a snapshot of memory ends the connection. So there the agent sends nothing between its
 * answer to OPEN_HOLD and the host's next request, and both go on in a new connection.
 *
 * A change here raises CHANNEL_VERSION.
 *
 * The guest's frames carry bytes and small integers. There is no field for a URL, an id, an
 * address, a size or a checksum; their payloads are defined by the boundary table.
 */
#pragma once

enum {
    WIRE_HEADER_SIZE = 9,
    WIRE_MAX_DATA = 64 << 10,
    WIRE_MAX_REQUEST = 4 << 20,
    WIRE_MAX_ERROR_TEXT = 600,
    WIRE_MAX_TELEMETRY = 16 << 10,
    WIRE_WINDOW = 256 << 10,
    WIRE_MAX_STREAMS = 512,
    WIRE_MARKER_SIZE = 16,
};

enum wire_request {
    /*
     * u8 kind, u16 flags, u16 port, u16 columns, u16 rows, text user, text cwd, then three lists:
     * arguments, the session's environment, the command's. A list is a u32 count and that many
     * texts; a text is a u32 length and that many bytes, of which the last is a NUL.
     */
    WIRE_REQUEST_OPEN = 0x81,
    WIRE_REQUEST_INPUT,      /* bytes */
    WIRE_REQUEST_INPUT_END,  /* nothing */
    WIRE_REQUEST_CREDIT,     /* u32 bytes of output */
    WIRE_REQUEST_MUTE,       /* nothing: throw further output away */
    WIRE_REQUEST_SIGNAL,     /* u32 signal, for the command's processes */
    WIRE_REQUEST_RESIZE,     /* u16 columns, u16 rows */
    WIRE_REQUEST_CANCEL,     /* nothing: end it now and reply FAILED, unless it has ended */
    WIRE_REQUEST_TIME_LIMIT, /* u64 milliseconds, after which to kill it in case the host cannot */

    /* The rest are for the whole guest, on stream 0. */
    WIRE_REQUEST_MARKER, /* the marker, which is random, so that no one's data holds it by chance */
    /*
     * As many random bytes as a marker has, which the agent sends back bare, ahead of any further
     * frame. Then for each command that goes on: u32 stream, u64 bytes of output that the host has,
     * u64 bytes of input that it has sent. The agent cancels all other streams in silence. For each
     * of these it sends RESUMED, and then whatever the host would not know without being told
     * again.
     */
    WIRE_REQUEST_ATTACH,
    WIRE_REQUEST_WAKE,    /* u64 time in ms, 32 bytes of entropy, and the new hostname */
    WIRE_REQUEST_RELEASE, /* nothing: the end of OPEN_HOLD */
};

enum wire_kind {
    OPEN_PROGRAM = 1,
    OPEN_BUILTIN,   /* like a program, but the first argument names a part of the agent */
    OPEN_TUNNEL,    /* a TCP connection to `port` on the guest's loopback */
    OPEN_TELEMETRY, /* the latest published values, as "name value" lines */
    OPEN_HOLD,      /* freezes every process of a VM but the agent, until WIRE_REQUEST_RELEASE */
};

enum wire_flag {
    OPEN_AS_ROOT = 1 << 0,
    OPEN_NO_NEW_PRIVILEGES = 1 << 1,
    OPEN_WITH_INPUT = 1 << 2,
    OPEN_WITH_OUTPUT = 1 << 3,
    OPEN_ON_TERMINAL = 1 << 4,
    /* Ends with DONE or FAILED, not with an exit code. Standard error becomes the error text. */
    OPEN_PASS_OR_FAIL = 1 << 5,
    /* The directory is the session's, and is made for the default user if it is missing. */
    OPEN_MAKE_DIRECTORY = 1 << 6,
    OPEN_RESUMABLE = 1 << 7, /* a command, which WIRE_REQUEST_ATTACH may name */
    /* The user must exist, and a directory or a file's path that begins with ~ is in its home. */
    OPEN_FOR_USER = 1 << 8,
};

enum wire_reply {
    WIRE_REPLY_STARTED = 1,
    WIRE_REPLY_STDOUT,
    WIRE_REPLY_STDERR,
    WIRE_REPLY_CREDIT,
    WIRE_REPLY_INPUT_CLOSED,
    WIRE_REPLY_DONE,
    WIRE_REPLY_EXITED,
    WIRE_REPLY_FAILED,
    WIRE_REPLY_RESUMED, /* with the number of input bytes that never arrived */
};

/* The host tells the last three apart from the first only in a task with OPEN_FOR_USER. */
enum wire_fault {
    FAULT_OTHER,
    FAULT_NO_FILE,
    FAULT_NO_PROGRAM,
    FAULT_NO_USER,
    FAULT_FILE_EXISTS,
    FAULT_DISK_FULL
};
