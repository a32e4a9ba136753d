/*
 * driver.h: the daemon's half of a runtime driver, and the state of runtimes and machines. Private
 * to src/runtime.
 *
 * A driver is one way to run machines. It has this half, in the table of runtime.c, and a half that
 * runs in the launcher (launcher/supervisor.h), in the table of launcher/main.c.
 */
#pragma once

#include "runtime/spares.h"

struct runtime {
    const struct runtime_driver *driver;
    void *driver_state; /* set by the driver's `activate`, or NULL */
    struct runtime_traits traits;
    struct launcher_link launcher;
    int dir_fd;                /* runtime/ in the data directory */
    _Atomic int64_t *deadline; /* shared with every supervisor */
    int deadline_fd;
    int64_t unattended_ms;
    unsigned spare_count;
    struct spares *spares;
    bool cold_boots;
};

struct adopted_server {
    int pidfd;
    clockid_t clock;
    int64_t cpu_ms; /* as last read */
};

struct machine {
    struct runtime *runtime;
    pthread_mutex_t mutex;
    struct supervisor_link supervisor;
    char project[ID_SIZE];
    struct machine_shape shape;
    struct boot_config boot;
    struct message_fds disks;
    atomic_bool started, crashed;
    /* A VM's driver sets these as it starts the machine. */
    struct host_model model;
    int monitor;     /* as in struct vm */
    int memory_file; /* what its memory is a private copy of, or -1 */
    /* Only Firecracker's driver uses these. */
    int dumped_pages; /* `pages` of struct machine_memory */
    int new_channel;  /* for machine_take_new_channel */
    enum { VM_RUNS, VM_SNAPSHOT_BEGUN, VM_SNAPSHOT_WRITTEN } stage;

    pthread_mutex_t usage_mutex; /* guards what follows; never held during a request */
    struct machine_usage usage;  /* the latest that could be had, without the disk servers' */
    struct adopted_server servers[MACHINE_MAX_DISKS];
    size_t server_count;
    int64_t passing_servers_cpu_ms;
};

struct runtime_driver {
    enum driver_id id;
    bool (*can_accelerate)(void); /* may be NULL */
    const struct runtime_traits *(*traits)(bool accelerated);
    int (*check_host)(struct err *e);
    int (*name_program)(char out[static PATH_MAX], struct err *e);
    /* Appends the descriptors that the launcher's half needs to `fds`. It may take the agent's. */
    int (*open_programs)(int *agent_fd, struct message_fds *fds, struct err *e);
    /* Starts a reserved machine, and sees that its agent gets `boot`. */
    int (*start)(struct machine *m, int *channel_fd, struct err *e);

    /* These are as in runtime.h, and NULL unless the trait `saves_memory` is set. */
    const struct vmm *vmm;
    int (*describe_host)(const struct runtime *runtime, struct host_model *out, struct err *e);
    int (*restore)(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
                   struct err *e);
    int (*open_memory)(struct machine *m, struct machine_memory *out, struct err *e);
    int (*pause)(struct machine *m, struct buf *devices, struct err *e);
    void (*unpause)(struct machine *m);
    void (*recover)(struct machine *m);

    /* `activate` may be NULL. The other two are called only if it has set `driver_state`. */
    int (*activate)(struct runtime *runtime, struct err *e);
    void (*forget_project)(void *state, const char *project);
    void (*close)(void *state);
};

/* Returns a machine that has no supervisor yet, or NULL if memory ran out. */
struct machine *machine_new(struct runtime *runtime);

extern const struct runtime_driver container_driver, qemu_driver, firecracker_driver;
