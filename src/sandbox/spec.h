/*
 * spec.h: what an API asks of the lifecycle: a new sandbox, or a change to one's settings.
 *
 * The API has checked each value against the limits here. Texts stay the caller's.
 */
#pragma once

#include "base/clock.h"
#include "catalog/images.h"
#include "guest/guest.h"
#include "service/service.h"

#define MAX_SESSION_TIMEOUT (24 * HOUR_MS)
#define MAX_SNAPSHOT_LIFETIME (36500 * DAY_MS)
#define MAX_VCPUS 64
#define MIN_MEMORY_MB 128
#define MAX_MEMORY_MB (512 * 1024)
#define MAX_TAGS 32
#define MAX_SCRIPT_BYTES (16 * 1024)
#define MAX_READY_TIMEOUT (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */
#define MAX_STOP_GRACE (2 * MINUTE_MS)

/* The members of struct sandbox_settings that a patch can set. */
/* clang-format off */
#define PATCHABLE_SETTINGS(X) \
    X(VCPUS, vcpus) X(MEMORY, memory_mb) X(TIMEOUT, timeout) X(PERSISTENT, persistent) \
    X(AUTO_RESUME, auto_resume) X(NO_SUDO, no_sudo) X(SNAPSHOT_LIFETIME, snapshot_lifetime) \
    X(RETENTION, retention) X(PORTS, ports) X(DEFAULT_CWD, default_cwd) X(ENV, env) X(TAGS, tags) \
    X(NETWORK, network_policy) X(PRIVATE_PORTS, private_ports) X(START, start) X(READY, ready) \
    X(READY_TIMEOUT, ready_timeout) X(STOP_GRACE, stop_grace) X(WAKE_ON_VISIT, wake_on_visit) \
    X(MOUNTS, mounts) X(PAUSES_ON_TIMEOUT, pauses_on_timeout) X(EPHEMERAL, ephemeral) \
    X(STOPPED_LIFETIME, stopped_lifetime) X(USER, user) X(WORKDIR, workdir)
/* clang-format on */

#define SETTING_ID(id, member) SETTING_##id,
enum setting { PATCHABLE_SETTINGS(SETTING_ID) SETTING_COUNT };

/* A patch starts as zeros, and owns its values. Its annotations are added to the sandbox's. */
struct settings_patch {
    bool sets[SETTING_COUNT];
    struct sandbox_settings values;
};

/* Evaluates to the member, for assigning to, and marks it as set. */
#define PATCH(patch, id, member) (*((patch)->sets[SETTING_##id] = true, &(patch)->values.member))

void settings_patch_clear(struct settings_patch *patch);

struct sandbox_spec {
    const char *id;             /* NULL for a new one; an API that gives one has minted it itself */
    const char *name;           /* NULL for a random one */
    const char *image;          /* NULL for the default image, or in a fork for the source's */
    struct image_alias alias;   /* what `image` means if the operator has none of that name */
    const char *snapshot;       /* to start from in place of an image, or NULL */
    const char *base_image;     /* the id of an image to start from, for a build; or NULL */
    const json_t *image_config; /* for a build's one session, in place of the image's */
    bool live;                  /* a fork takes the source's disk as it is now */
    /* On, a live fork takes the processes too. Off, a snapshot's processes are not restored. */
    enum toggle processes;
    bool exclusive;                 /* only exclusive.c sets this */
    struct fetch_spec fetch;        /* what the guest fetches first, if it has a URL */
    struct settings_patch settings; /* applied to the defaults, or in a fork to the source's */
};

void sandbox_spec_clear(struct sandbox_spec *spec);

/*
 * Gives `base` with the patch applied. `base` is NULL for the defaults. A policy that this host
 * cannot enforce is refused.
 */
int settings_apply(const struct sandbox_settings *base, const struct settings_patch *patch,
                   bool has_network, struct sandbox_settings *out, struct err *e);
/* Returns the memory that settings_apply would give. */
int64_t settings_memory_mb(const struct sandbox_settings *base, const struct settings_patch *patch);
/* Returns how long a start may take to get ready. */
int64_t settings_ready_timeout(const struct sandbox_settings *settings);
/* Refuses all but deny-all on a host that gives sandboxes no network. */
int settings_check_policy(const struct network_policy *policy, bool has_network, struct err *e);
