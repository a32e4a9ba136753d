/* isolation.h: what a container is given, and what is kept from it. Each list ends with a NULL. */
#pragma once

extern const struct capability {
    const char *name;
    unsigned number;
} container_capabilities[];

extern const struct mount_point {
    const char *destination, *type;
    unsigned long flags;
    const char *options;
} container_mounts[];

extern const struct sysctl {
    const char *name, *value;
} container_sysctls[];

extern const char *const container_masked_paths[], *const container_read_only_paths[];
