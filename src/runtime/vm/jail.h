/*
 * jail.h: confines a VMM, so that a guest that takes it over has gained little. The two hooks are
 * for a child_spec, with a struct jail as their context.
 */
#pragma once

#include "base/confine.h"
#include "runtime/launcher/supervisor.h"
#include "runtime/vm/firecracker.h"

struct jail {
    const struct supervisor *supervisor;
    pid_t supervisor_pid;
    enum start_mode mode;
};

/*
 * Always: no new privileges, Landlock where the kernel has it, and a list of allowed system calls
 * on top of QEMU's own filter. As root also: a uid of its own, no network, no sight of other
 * processes, and a root directory with only the system's libraries and a few devices. So QEMU has
 * to lie under /usr. Unless the start is cold, standard input is the file of the memory.
 */
int qemu_jail_enter(const void *jail, struct err *e);

/*
 * It needs root, and does all that Firecracker's own jailer does. The root directory is read-only,
 * and has a copy of the program as JAIL_PROGRAM, and a few devices. Landlock and a list of allowed
 * system calls come on top of Firecracker's own filters.
 */
int firecracker_jail_enter(const void *jail, struct err *e);
/* Its last step, which needs no root. */
int firecracker_jail_restrict_calls(struct err *e);

#define JAIL_PROGRAM "/firecracker"

/* Besides those of firecracker.h, it takes these descriptors, and closes them. */
enum { JAIL_FD_PROGRAM = FIRECRACKER_FD_COUNT, JAIL_FD_DIR, JAIL_FD_NETWORK, JAIL_FD_COUNT };

/* The steps that both share, in order. */

/* Enters new namespaces, but for the network's, and an empty directory with only dev/ and proc/. */
int jail_begin_root(unsigned long mount_flags, const char *mount_options, struct err *e);
int jail_add_device(const struct jail *jail, const char *path, struct err *e);
/* Makes that directory the root, and leaves nothing of the old one. */
int jail_finish_root(struct err *e);
/* With root, it becomes the machine's own user. */
int jail_drop_privileges(const struct jail *jail, struct err *e);
/* As confine_files, unless the kernel has no Landlock. */
int jail_restrict_files(const struct file_rule *rules, size_t count, struct err *e);
/* Refuses the arguments with which a call could reach another process, or outlast the jail. */
void jail_refuse_other_processes(struct call_filter *filter);

/* The kernel reads only the low half of these arguments, so the high half must not count. */
#define ARGUMENT_HAS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)
#define ARGUMENT_IS(index, value) ARGUMENT_HAS(index, UINT32_MAX, value)
