/*
 * rows.h: the platform's state, a struct for each table.
 *
 * Trust: every value is the host's own or came in a tenant's authenticated request; none came from
 *        a guest. Rows are not signed, so whatever selects a disk is checked against its envelope.
 * Units: times are Unix milliseconds and durations are milliseconds. "" and 0 mean none.
 */
#pragma once

#include "base/id.h"
#include "net/request_rules.h"
#include "records/settings.h"

#define IMAGE_NAME_SIZE 256
#define DRIVE_REGION_SIZE 65

#define ADDRESS_SIZE 256
#define BOOT_REASON_SIZE 256
#define TAG_SET_SIZE 33

/* Declares name_table, and name_row_clear for use with AUTO. */
#define DECLARE_TABLE(name)                                                                        \
    extern const struct table name##_table;                                                        \
    static inline void name##_row_clear(struct name##_row *row)                                    \
    {                                                                                              \
        row_clear(&name##_table, row);                                                             \
    }

/* A deleted project stays as a tombstone without keys, so that its objects are known to be dead. */
struct project_row {
    char id[ID_SIZE], name[NAME_SIZE], team_id[ID_SIZE];
    char *wrapped_keys;
    json_t *limits; /* only those that the operator has set */
    int64_t stored_bytes, sandbox_count;
    int64_t secret_changes; /* how often a secret has been set or removed */
    int64_t created_at, deleted_at;
};
DECLARE_TABLE(project)

/* A token carries its own project and rights under a MAC. Its row can only revoke it. */
struct token_row {
    char id[ID_SIZE], project_id[ID_SIZE], label[NAME_SIZE];
    bool read_only;
    char scope_sandbox[NAME_SIZE], scope_tag[2 * NAME_SIZE]; /* a name, or name:value */
    int64_t created_at, expires_at, revoked_at;
};
DECLARE_TABLE(token)

/* Only `sealed` is acted on. The domains and the header repeat a part of it, for lists. */
struct secret_row {
    char id[ID_SIZE], project_id[ID_SIZE], name[NAME_SIZE];
    json_t *domains;
    char header[RULE_MAX_HEADER_NAME + 1];
    char *sealed;
    int64_t version;  /* how many values it has had */
    json_t *metadata; /* the tenant's own labels */
    int64_t created_at, updated_at;
};
DECLARE_TABLE(secret)

struct image_row {
    char id[ID_SIZE];
    char name[IMAGE_NAME_SIZE]; /* empty until it is imported, and once it is removed or replaced */
    char node_id[ID_SIZE];      /* the host that is still importing it */
    char *wrapped_keys, *envelope;
    json_t *config;
    int64_t stored_bytes, created_at;
};
DECLARE_TABLE(image)

struct project_image_row {
    char id[ID_SIZE], project_id[ID_SIZE];
    char name[IMAGE_NAME_SIZE]; /* empty once it is removed or replaced */
    char snapshot_id[ID_SIZE];
    char checksum[96]; /* this and the size are the snapshot's, so that a list needs no join */
    int64_t disk_size;
    json_t *config;
    int64_t created_at;
};
DECLARE_TABLE(project_image)

#define BUILD_ID_SIZE 37 /* a UUID */

enum build_status { BUILD_WAITING, BUILD_RUNNING, BUILD_READY, BUILD_FAILED };
extern const char *const build_status_words[];

enum build_kind { BUILD_OF_TEMPLATE, BUILD_OF_DOCKERFILE, BUILD_OF_PULL };
extern const char *const build_kind_words[];

/*
 * A template's build outlasts its request, and its output and failure are in its host's log of it.
 * The other kinds send theirs to their client alone.
 */
struct build_row {
    char id[BUILD_ID_SIZE], project_id[ID_SIZE], node_id[ID_SIZE];
    char name[IMAGE_NAME_SIZE]; /* without a tag */
    json_t *images;             /* a list of the names that its result gets */
    enum build_kind kind;
    enum build_status status;
    int64_t vcpus, memory_mb;
    int64_t created_at, updated_at;
};
DECLARE_TABLE(build)

enum status {
    STATUS_PENDING,
    STATUS_RUNNING,
    STATUS_STOPPING,
    STATUS_SNAPSHOTTING,
    STATUS_STOPPED,
    STATUS_FAILED,
};
extern const char *const status_words[];

struct sandbox_row {
    char id[ID_SIZE], project_id[ID_SIZE], name[NAME_SIZE];
    char image_id[ID_SIZE], image_name[IMAGE_NAME_SIZE];
    char project_image_id[ID_SIZE]; /* whose settings replace the base image's, if any */
    struct sandbox_settings settings;
    char session_id[ID_SIZE];  /* the latest */
    char snapshot_id[ID_SIZE]; /* what the next session starts from */
    bool snapshot_chosen;      /* by the tenant, so no automatic snapshot may replace it */
    int64_t delete_at; /* when a stopped sandbox is due for deletion by its settings, or 0 */
    bool wake_blocked; /* the operator has stopped it, so no visit may start it */
    /* Copies from the latest session, so that a list needs no join. */
    enum status status;
    char cwd[CWD_SIZE];
    int64_t expires_at;
    int64_t created_at, updated_at, status_updated_at;
    int64_t total_duration, total_cpu, total_ingress, total_egress;
    /* Only fleet_view reads these. The host is empty once its latest session has ended. */
    char project_name[NAME_SIZE], node_id[ID_SIZE];
};
DECLARE_TABLE(sandbox)
/* Sandboxes as the operator sees them. It cannot be written to. */
extern const struct table fleet_view;

/*
 * An SQL condition. A deleted sandbox's tags stay while they put its snapshots in a token's scope.
 */
#define TAG_CAN_GO                                                                                 \
    "NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = tags.sandbox_id)"                    \
    " AND NOT EXISTS (SELECT 1 FROM snapshots WHERE snapshots.sandbox_id = tags.sandbox_id"        \
    " AND status = 'created')"

struct port_row {
    char subdomain[ID_SIZE], sandbox_id[ID_SIZE];
    int64_t port;
    char token[ID_SIZE]; /* what a visitor must show; empty for a public port */
};
DECLARE_TABLE(port)

struct session_row {
    char id[ID_SIZE], project_id[ID_SIZE], sandbox_id[ID_SIZE], sandbox_name[NAME_SIZE];
    char node_id[ID_SIZE];
    enum status status;
    char stop_reason[16];
    char image_id[ID_SIZE], source_snapshot[ID_SIZE];
    int64_t vcpus, memory_mb, timeout;
    char cwd[CWD_SIZE];
    struct network_policy network_policy;
    int64_t created_at, updated_at, started_at, requested_stop_at, ended_at, snapshotted_at;
    int64_t seen_at; /* when its usage was last noted, so it lasted at least until then */
    int64_t cpu, ingress, egress, log_bytes; /* measured by the host */
    int64_t port_ingress, port_egress;       /* of exposed ports, which the gateway does not see */
    /* These are as they were at `seen_at`; see sandbox/usage_history.h. */
    int64_t cpu_percent, memory_bytes, cache_bytes, written_bytes, oom_kills;
    /* How much of the session is in the metering, and up to when; see project/metering.h. */
    int64_t metered_at, metered_cpu, metered_duration, metered_ingress, metered_egress;
    bool has_logs;
    /*
     * If it started from a snapshot of processes, either they run on in it, or this says why not.
     */
    bool processes_restored;
    char boot_reason[BOOT_REASON_SIZE];
};
DECLARE_TABLE(session)

/* A role is also the disk's place in its machine: mount n of the settings is DISK_MOUNT + n. */
enum disk_role { DISK_ROOT, DISK_MOUNT };
#define SESSION_MAX_DISKS (DISK_MOUNT + SANDBOX_MAX_MOUNTS)
extern const char *const disk_role_words[];

/*
 * A disk is a snapshot or an image, plus overlays that lie in disks/<id> on one host. Its row lasts
 * as long as the overlays do. One whose session has ended is unsaved: it holds work that no
 * snapshot has yet. Collection keeps each disk's parent, even if that was deleted, and its open
 * tag's packs. A drive has at most one disk that is not read-only, and that row is its holder.
 */
struct disk_row {
    char id[ID_SIZE]; /* starts with that of the session that it was made for */
    char project_id[ID_SIZE], node_id[ID_SIZE];
    char session_id[ID_SIZE]; /* the session that holds it */
    enum disk_role role;
    char parent_id[ID_SIZE]; /* the snapshot beneath the overlays; empty for the image */
    char open_tag[ID_SIZE];  /* in hex; it marks the packs that are in no snapshot yet */
    bool guest_written;
    bool unsaved;
    int64_t overlay_bytes;  /* measured when it became unsaved */
    char drive_id[ID_SIZE]; /* empty for a root disk */
    bool read_only;         /* whatever is written to it is thrown away */
    /* The snapshot whose memory its session may be reading. Collection keeps it like the parent. */
    char memory_id[ID_SIZE];
};
DECLARE_TABLE(disk)

struct drive_row {
    char id[ID_SIZE], project_id[ID_SIZE], name[DRIVE_NAME_SIZE];
    char region[DRIVE_REGION_SIZE]; /* a label that an API keeps here; empty if none was given */
    int64_t max_size;               /* as it was asked for */
    char image_id[ID_SIZE];         /* the blank disk that it began as */
    char snapshot_id[ID_SIZE];      /* its state; empty until it is first saved */
    char parent_id[ID_SIZE], root_id[ID_SIZE]; /* for a fork: its source, and the first source */
    int64_t created_at, updated_at;
    /* Only drive_view reads these, from the rows of its holder and of its state. */
    char session_id[ID_SIZE], sandbox_name[NAME_SIZE], checksum[96];
    int64_t size_bytes;
    bool guest_written;
};
DECLARE_TABLE(drive)
/* It cannot be written to. */
extern const struct table drive_view;

enum snapshot_status { SNAPSHOT_CREATED, SNAPSHOT_DELETED, SNAPSHOT_FAILED };
extern const char *const snapshot_status_words[];

enum snapshot_method {
    METHOD_MANUAL,
    METHOD_AUTOMATIC,  /* at a stop */
    METHOD_FORK,       /* for a live fork; dropped once no sandbox starts from it */
    METHOD_CHECKPOINT, /* likewise, on the operator's schedule */
    METHOD_RECOVERED,  /* found in the store with no row */
    METHOD_BUILD,      /* a step of an image's build; in no list */
    METHOD_DRIVE,      /* a drive's state, whose `sandbox_id` and `sandbox_name` are the drive's */
};
extern const char *const snapshot_method_words[];

struct snapshot_row {
    char id[ID_SIZE], project_id[ID_SIZE], sandbox_id[ID_SIZE], sandbox_name[NAME_SIZE];
    char session_id[ID_SIZE], parent_id[ID_SIZE], image_id[ID_SIZE];
    enum snapshot_status status;
    enum snapshot_method method;
    char *envelope;
    char checksum[96];
    int64_t size_bytes, disk_size;
    bool guest_written, frozen;
    int64_t created_at, updated_at, last_used_at;
    int64_t lifetime, expires_at;   /* counted from the last use */
    char project_image_id[ID_SIZE]; /* as its sandbox had it */
    bool pinned;                    /* it is a project's image, so it does not expire */
    char build_key[65];             /* under which the build cache finds it */
    int64_t cost;                   /* the stored bytes that it added to its project */
    char tag_set[TAG_SET_SIZE];     /* under which the metering has them, while it exists */
    /* These are set only if it holds processes. */
    char memory_checksum[96];
    int64_t memory_size_bytes, memory_mb, vcpus;
};
DECLARE_TABLE(snapshot)

struct node_row {
    char id[ID_SIZE], address[ADDRESS_SIZE], runtime[16];
    int64_t max_sandboxes, max_memory_mb;
    int64_t lease, heartbeat; /* it is lost once the count has stood still for a lease */
    int64_t seen_at;          /* by its own clock; never decides that it is lost */
    bool guest_writes_disks;  /* its runtime's trait */
    bool draining, gone;
};
DECLARE_TABLE(node)

struct activity_row {
    char id[ID_SIZE], project_id[ID_SIZE], actor[ID_SIZE], verb[40], object[IMAGE_NAME_SIZE];
    int64_t times, created_at;
};
DECLARE_TABLE(activity)

enum event_type {
    SANDBOX_CREATED_EVENT,
    SANDBOX_UPDATED_EVENT,
    SANDBOX_DELETED_EVENT,
    SESSION_RUNNING_EVENT,
    SESSION_STOPPING_EVENT,
    SESSION_STOPPED_EVENT,
    SESSION_FAILED_EVENT,
    SNAPSHOT_CREATED_EVENT,
    SNAPSHOT_DELETED_EVENT,
};
extern const char *const event_type_words[];

/*
 * Its key is the project and the id together. Two columns of `projects` go with it: `last_event` is
 * the latest id, and those up to `purged_event` are no longer kept. project_row leaves both out, so
 * that writing that row back cannot undo a count.
 */
struct event_row {
    char project_id[ID_SIZE];
    int64_t id;
    enum event_type type;
    char sandbox_name[NAME_SIZE], session_id[ID_SIZE], snapshot_id[ID_SIZE];
    char reason[16]; /* a session's `stop_reason`, or a new snapshot's method */
    int64_t created_at;
};
DECLARE_TABLE(event)
