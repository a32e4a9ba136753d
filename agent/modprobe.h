/*
 * modprobe.h: loads the kernel modules that the host supplies, when something first needs one.
 *
 * They match the running kernel and lie in memory, so no snapshot holds one. The kernel calls the
 * agent as its modprobe, and an image's own modprobe is configured to call it too.
 */
#pragma once

#include "base/err.h"
#include "runtime/boot_config.h"

#define MODPROBE_PROGRAM BOOT_OWN_DIR "/modprobe"

/* Call it in a VM once /run is mounted, and before the initramfs is covered. */
int modprobe_set_up(struct err *e);
/* Loads a module before that. */
int modprobe_at_boot(const char *name, struct err *e);
/* The program. Its last argument is a module's name or one of its aliases. */
int modprobe_main(int count, char **words);
