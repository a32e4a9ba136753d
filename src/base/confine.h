/* confine.h: the mechanics of seccomp and Landlock. Each confined program has its own rules. */
#pragma once

#include <linux/landlock.h>
#include <seccomp.h>

#include "base/err.h"
#include "base/scope.h"

/* A seccomp filter that is being built. A failure sticks, and the load or the export reports it. */
struct call_filter {
    scmp_filter_ctx context;
    int failure;
};

/* `otherwise` is the action for a system call that no rule matches. */
struct call_filter call_filter_new(uint32_t otherwise);
void call_filter_free(struct call_filter *filter);
#define AUTO_CALL_FILTER AUTO(call_filter_free)

void call_filter_set(struct call_filter *filter, enum scmp_filter_attr attribute, uint32_t value);
/* `names` is separated by spaces. A name that libseccomp does not know here is skipped. */
void call_filter_add(struct call_filter *filter, uint32_t action, const char *names);
/* Adds a rule for one call, which applies when all of the SCMP_CMP conditions that follow hold. */
#define call_filter_add_if(filter, action, name, ...)                                              \
    call_filter_add_rule(filter, action, SCMP_SYS(name),                                           \
                         (const struct scmp_arg_cmp[]){__VA_ARGS__, {0}})
void call_filter_add_rule(struct call_filter *filter, uint32_t action, int call,
                          const struct scmp_arg_cmp *conditions);

int call_filter_load(struct call_filter *filter, struct err *e);
/* Returns a file that holds the BPF program, for another process to install. */
int call_filter_export(struct call_filter *filter, struct err *e);

/* Sets of Landlock rights. The last two are newer than some distributions' headers. */
#define FILES_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FILES_FIRST_VERSION ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define FILES_REFER (UINT64_C(1) << 13)
#define FILES_TRUNCATE (UINT64_C(1) << 14)

/* A rule grants rights beneath a path, if that can be opened, or with no path beneath `fd`. */
struct file_rule {
    uint64_t rights; /* 0 leaves the rule out */
    const char *path;
    int fd; /* one that is no directory needs no rule, and gets none */
};

/* Returns the kernel's version of Landlock, or -1 if it has none. */
int landlock_version(void);
/* Denies the `handled` rights, as far as the kernel knows them, wherever no rule grants them. */
int confine_files(uint64_t handled, const struct file_rule *rules, size_t count, struct err *e);
