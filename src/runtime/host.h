/* host.h: what this machine offers. A check that fails says what is missing and what to do. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/err.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

int host_find_qemu(char path[static PATH_MAX], struct err *e);
/* Finds $FIRSTHAND_OCI_RUNTIME. Gives "" if that is not set, since containers need none. */
int host_find_oci_runtime(char path[static PATH_MAX], struct err *e);
int host_check_program(const char *name, const char *package, struct err *e);

#define HOST_VERSION_SIZE 24
/* Runs a program with --version, and gives the digits and dots that follow its first words. */
int host_ask_version(const char *program, const char *first_words,
                     char out[static HOST_VERSION_SIZE], struct err *e);

int host_check_fuse(struct err *e);
int host_check_kernel_version(struct err *e);
/* /dev/kvm may open on a processor that cannot virtualise, and then hangs the guest. */
int host_check_kvm(struct err *e);
int host_check_ping(struct err *e);
int host_check_landlock(struct err *e);

/* These check all that a runtime needs, except the guest kernel of `vm`. */
int host_check_container(struct err *e);
int host_check_qemu(struct err *e);
/* What any VMM needs, besides itself. */
int host_check_vm(struct err *e);
