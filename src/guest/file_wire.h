/*
 * file_wire.h: what the host and the agent agree on about the built-ins for single files.
 *
 *   file-read PATH                     gives the file's bytes
 *   file-write PATH ENCODING [KEY VALUE]...   takes them; ENCODING is "gzip" or ""
 *   file-stat PATH, file-mkdir PATH    these give the path's own entry
 *   file-move PATH SOURCE              and so does this
 *   file-remove PATH
 *   file-list PATH DEPTH               gives the entries beneath it, each directory before its own
 *   file-watch PATH DEPTH DETAILS      gives changes; DEPTH is "all" or "", and DETAILS "yes" or
 * "". Each byte of input asks for a mark after the changes so far.
 *
 * They have root's rights. The task's user owns what they make, and its home is where ~ leads.
 *
 * drive-read, -write, -stat, -mkdir, -remove and -list do the same with a drive as their root, and
 * drive-change sets a path's owner and mode. They describe a link itself, and name no owner. Each
 * takes PATH MOUNT NEW UID GID MODE FORCE DEPTH. MOUNT is the drive's place among the session's,
 * NEW is "new" to open its top to every user, FORCE is "true" or "false", and "" is "not given".
 *
 * All but the reads give records: a u32 length, and that many bytes, which begin with a u8 kind.
 * The first record is the home. A text is a u32 length and that many bytes.
 *
 *   home    text path
 *   own     details
 *   entry   u32 depth (1 in the directory itself), text name, details
 *   change  u8 change, text path from the directory, and details unless the record ends there
 *   mark    nothing
 *
 * Details are u32 st_mode, u8 whether it is a link, u32 uid, u32 gid, u64 size, u64 atime, mtime
 * and ctime in ms, text owner, text group, text link target, and then a text key and a text value
 * for each attribute. The mode, the size and the attributes of a link are its target's.
 */
#pragma once

enum { FILE_MAX_RECORD = 32 << 10, FILE_MAX_DEPTH = 256, FILE_MAX_ATTRIBUTE_BYTES = 4096 };

/* A key is stored as the extended attribute with this prefix, which E2B's users know. */
#define FILE_ATTRIBUTE_PREFIX "user.e2b."

enum file_record { RECORD_HOME = 1, RECORD_OWN, RECORD_ENTRY, RECORD_CHANGE, RECORD_MARK };

enum file_change { FILE_CREATED = 1, FILE_WRITTEN, FILE_REMOVED, FILE_RENAMED, FILE_MODE_CHANGED };
