/* boot_steps.h: the parts of boot(), in the order in which it takes them. */
#pragma once

#include "base/err.h"
#include "runtime/boot_config.h"

/* Mounts a VM's kernel filesystems, loads its drivers, and readies vm_channel.h. */
int boot_vm_begin(struct err *e);
/* Sets a VM's entropy and clock, since it may be one of many resumed from the same memory. */
int boot_vm_wake(const struct boot_config *boot, struct err *e);

/* Makes /disk0 the root, and takes along /proc, /sys, /dev, and /run or only our part of it. */
int boot_switch_root(bool from_initramfs, bool with_all_of_run, struct err *e);
/* Sets the hostname, and renews the files that must differ between copies of one disk. */
int boot_take_identity(const struct boot_config *boot, struct err *e);
/* The same, where those files are in place already. */
int boot_renew_identity(const struct boot_config *boot, struct err *e);
/* Copies the image's own /run, which ours hides, into ours. What does not fit is left out. */
void boot_fill_run(int image_run_fd);
/* Mounts each drive at its path. `mounts` is as for boot_attach. */
int boot_mount_drives(const struct boot_config *boot, const int *mounts, struct err *e);

/* Confines a container. This cannot be undone. */
int boot_confine(int filter_fd, struct err *e);

/*
 * Puts disk `index` at `target`. `mounts` holds a container's disks, which the host has mounted
 * with flags of its own choice. It is NULL in a VM.
 */
int boot_attach(unsigned index, const int *mounts, const char *target, unsigned long flags,
                struct err *e);
/* Makes the mount point if it is missing. */
int boot_mount(const char *type, const char *target, unsigned long flags, const char *options,
               struct err *e);
int boot_write(const char *path, const char *text, struct err *e);
/*
 * Mounts a file in memory over `target`, so that snapshots hold none of it. A symbolic link is
 * covered, not followed. Where the tenant has left no place for the file, the file is left out.
 */
int boot_cover(const char *target, const char *text, struct err *e);
/* Writes the path of that file in memory. Returns `out`. */
const char *boot_cover_source(char out[static 64], const char *target);
/* Writes a line to the console, which ends up in the daemon's log. */
void boot_warn(const char *format, ...) PRINTF(1, 2);
