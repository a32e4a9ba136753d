/*
 * file_task.h: one of the built-ins of file_wire.h, at work in a guest.
 *
 * Threads: not shared. The guest must outlive it.
 */
#pragma once

#include "guest/file_records.h"
#include "guest/stream.h"

/* The most entries that one listing may have. */
#define FILE_MAX_ENTRIES 1000000

struct file_spec {
    const char *builtin;
    const char *user;       /* "" for the session's own */
    const char *path;       /* a relative one starts from the user's home, and "" is the cwd */
    const json_t *options;  /* the built-in's further arguments, or NULL */
    enum file_record gives; /* 0 for plain bytes */
    unsigned depth;         /* of a listing */
    bool takes_input;
};

/* Gives such a path as the agent takes it: absolute, or beginning with ~. */
int file_path_for_guest(const struct guest *guest, const char *path, char out[static PATH_MAX],
                        struct err *e);

struct file_task;

/* A missing file is refused with -ENOENT, here or later. */
int file_task_open(struct guest *guest, const struct file_spec *spec, struct file_task **out,
                   struct err *e);
void file_task_close(struct file_task *task);
DEFINE_DROP(struct file_task *, file_task_close)
#define AUTO_FILE_TASK AUTO(file_task_close_drop)

/* For its input, and for plain bytes. */
struct stream *file_task_stream(const struct file_task *task);
/* Gives the next record but the home. Returns 1, 0 once it has ended well, or -EAGAIN. */
int file_task_next(struct file_task *task, struct file_entry *out, int64_t deadline, struct err *e);
/* Asks a watch for a mark after its changes so far, unless an earlier one is still to come. */
void file_task_ask_for_mark(struct file_task *task);
