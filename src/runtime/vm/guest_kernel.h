/*
 * guest_kernel.h: the distribution's kernel and an initramfs, for microVMs.
 *
 * The kernel and its drivers are kept in a cache that daemons share. The agent is added each time
 * a daemon starts, so the initramfs cannot fall behind the build.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/message.h"

struct guest_kernel {
    char directory[PATH_MAX];
    char release[128];
    bool has_optional_modules; /* an earlier release kept none */
};

/* Looks in $FIRSTHAND_KERNEL_DIR; else in the user's cache and then in /var/cache/firsthand. */
int guest_kernel_find(struct guest_kernel *out, struct err *e);

enum kernel_source {
    KERNEL_INSTALLED, /* /boot */
    KERNEL_ANY,       /* /boot, else a package that apt downloads; neither needs root */
    KERNEL_PACKAGED,
};

/* Fails, and says what to do, if its guests would lack the modules for Docker and FUSE. */
int guest_kernel_check_modules(const struct guest_kernel *kernel, struct err *e);

/* Fills the cache, unless it is filled and `replace` is false. */
int guest_kernel_prepare(enum kernel_source source, bool replace, struct guest_kernel *out,
                         struct err *e);

enum kernel_form { KERNEL_AS_PACKAGED, KERNEL_AS_ELF };

/*
 * Appends read-only files in memory to `fds`: the kernel, the initramfs, and if it is as packaged
 * the kernel's head. QEMU keeps a private copy of the kernel that it is given, so a VM that does
 * not boot gets only the head.
 */
enum { GUEST_KERNEL_ELF_FILES = 2, GUEST_KERNEL_FILES };
int guest_kernel_load(const struct guest_kernel *kernel, enum kernel_form form, int agent_fd,
                      struct message_fds *fds, struct err *e);
