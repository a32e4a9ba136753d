/*
 * settings.h: a sandbox's settings, in the core's own terms, and the form in which they are stored.
 *
 * The stored form is a JSON object with a "version". An API's words for the same things are in that
 * API's folder.
 */
#pragma once

#include "net/policy.h"
#include "records/table.h"

#define CWD_SIZE 1024
#define SANDBOX_MAX_PORTS 64
#define SANDBOX_MAX_MOUNTS 4
#define MOUNT_PATH_SIZE 257
#define DRIVE_NAME_SIZE 65
/* For a lifetime that the tenant has left to the default. A lifetime of 0 is for ever. */
#define LIFETIME_UNSET (-1)

/* A flag whose absence an API can show. */
enum toggle { TOGGLE_UNSET, TOGGLE_OFF, TOGGLE_ON };

/* The newest `count` snapshots get `lifetime`. Older ones are deleted, or get the ordinary one. */
struct retention_rule {
    int64_t count; /* 0 if there is no rule */
    int64_t lifetime;
    bool deletes_older;
    bool spares_manual; /* the rule is only for the snapshots that stops make */
};

struct port_list {
    size_t count;
    uint16_t numbers[SANDBOX_MAX_PORTS];
};

bool port_list_has(const struct port_list *list, int64_t port);
json_t *port_list_to_json(const struct port_list *list);

/* Fill it with mounts_add (sandbox/mounts.h), which checks each entry. */
struct mount_list {
    size_t count;
    struct drive_mount {
        char path[MOUNT_PATH_SIZE], drive[DRIVE_NAME_SIZE];
        bool read_only;
    } at[SANDBOX_MAX_MOUNTS];
};

struct sandbox_settings {
    int64_t vcpus, memory_mb, timeout;
    bool persistent;
    bool exclusive;          /* see sandbox/exclusive.h */
    enum toggle auto_resume; /* on unless set */
    enum toggle no_sudo;     /* off unless set */
    int64_t snapshot_lifetime;
    struct retention_rule retention;
    struct port_list ports;
    struct port_list private_ports; /* these need a token whenever they are among `ports` */
    json_t *start, *ready;          /* for every boot: a script, a list of arguments, or NULL */
    int64_t ready_timeout;          /* 0 for the default */
    int64_t stop_grace;             /* how long processes have between SIGTERM and SIGKILL */
    bool wake_on_visit;
    bool pauses_on_timeout;       /* a timeout keeps its processes too, where that can be done */
    bool ephemeral;               /* an end that leaves it no files deletes it */
    int64_t stopped_lifetime;     /* how long after any other stop it is deleted; 0 for never */
    char user[128], workdir[256]; /* in place of its image's, unless they are empty */
    struct mount_list mounts;
    char default_cwd[256]; /* for an image that names no working directory */
    json_t *env, *tags;    /* objects of strings */
    struct network_policy network_policy;
    json_t *annotations; /* an object of strings that an API keeps here and the core never reads */
};

extern const struct column_codec settings_codec, policy_codec;

/* The copy shares the JSON values, which are replaced and never changed in place. */
void settings_copy(struct sandbox_settings *to, const struct sandbox_settings *from);
void settings_clear(struct sandbox_settings *settings);
