#include "records/rows.h"

const char *const status_words[] = {"pending", "running", "stopping", "snapshotting",
                                    "stopped", "failed",  NULL};
const char *const build_status_words[] = {"waiting", "building", "ready", "error", NULL};
const char *const build_kind_words[] = {"template", "dockerfile", "pull", NULL};
const char *const disk_role_words[] = {"root", "mount1", "mount2", "mount3", "mount4", NULL};
_Static_assert(COUNT_OF(disk_role_words) == SESSION_MAX_DISKS + 1, "each role has a word");
const char *const snapshot_status_words[] = {"created", "deleted", "failed", NULL};
const char *const snapshot_method_words[] = {"manual",    "automatic", "fork",  "checkpoint",
                                             "recovered", "build",     "drive", NULL};
const char *const event_type_words[] = {"sandbox.created",  "sandbox.updated",
                                        "sandbox.deleted",  "session.running",
                                        "session.stopping", "session.stopped",
                                        "session.failed",   "snapshot.created",
                                        "snapshot.deleted", NULL};

/* The column's type follows from the member's, so the two cannot disagree. */
// clang-format off
#define TYPE_OF(member)                                                                            \
    _Generic(&((ROW *)NULL)->member,                                                               \
             int64_t *: COLUMN_NUMBER,                                                             \
             bool *: COLUMN_FLAG,                                                                  \
             char (*)[]: COLUMN_TEXT,                                                              \
             char **: COLUMN_LONG_TEXT,                                                            \
             json_t **: COLUMN_JSON)
#define C(member) {#member, TYPE_OF(member), offsetof(ROW, member), sizeof((ROW *)NULL)->member, NULL, NULL}
#define WORD(member, words) {#member, COLUMN_WORD, offsetof(ROW, member), sizeof(int), words, NULL}
#define STRUCT(member, codec) {#member, COLUMN_STRUCT, offsetof(ROW, member), 0, NULL, &(codec)}
#define TABLE(name, columns) {name, sizeof(ROW), columns, COUNT_OF(columns)}

#define ROW struct project_row
static const struct table_column project_columns[] = {
    C(id), C(name), C(team_id), C(wrapped_keys), C(limits), C(stored_bytes), C(sandbox_count),
    C(secret_changes), C(created_at), C(deleted_at),
};
const struct table project_table = TABLE("projects", project_columns);
#undef ROW

#define ROW struct token_row
static const struct table_column token_columns[] = {
    C(id), C(project_id), C(label), C(read_only), C(created_at), C(expires_at), C(revoked_at),
    C(scope_sandbox), C(scope_tag),
};
const struct table token_table = TABLE("tokens", token_columns);
#undef ROW

#define ROW struct secret_row
static const struct table_column secret_columns[] = {
    C(id), C(project_id), C(name), C(domains), C(header), C(sealed), C(version), C(metadata),
    C(created_at), C(updated_at),
};
const struct table secret_table = TABLE("secrets", secret_columns);
#undef ROW

#define ROW struct image_row
static const struct table_column image_columns[] = {
    C(id), C(name), C(node_id), C(wrapped_keys), C(envelope), C(config), C(stored_bytes),
    C(created_at),
};
const struct table image_table = TABLE("images", image_columns);
#undef ROW

#define ROW struct project_image_row
static const struct table_column project_image_columns[] = {
    C(id), C(project_id), C(name), C(snapshot_id), C(checksum), C(disk_size), C(config),
    C(created_at),
};
const struct table project_image_table = TABLE("project_images", project_image_columns);
#undef ROW

#define ROW struct build_row
static const struct table_column build_columns[] = {
    C(id), C(project_id), C(node_id), C(name), C(images), WORD(status, build_status_words),
    WORD(kind, build_kind_words), C(vcpus), C(memory_mb), C(created_at), C(updated_at),
};
const struct table build_table = TABLE("builds", build_columns);
#undef ROW

#define ROW struct sandbox_row
#define SANDBOX_COLUMNS                                                                            \
    C(id), C(project_id), C(name), C(image_id), C(image_name), STRUCT(settings, settings_codec),   \
    C(session_id), C(snapshot_id), C(snapshot_chosen), C(wake_blocked), C(project_image_id),       \
    C(delete_at), WORD(status, status_words), C(cwd), C(expires_at), C(created_at), C(updated_at), \
    C(status_updated_at), C(total_duration), C(total_cpu), C(total_ingress), C(total_egress)
static const struct table_column sandbox_columns[] = {SANDBOX_COLUMNS};
const struct table sandbox_table = TABLE("sandboxes", sandbox_columns);

static const struct table_column fleet_columns[] = {SANDBOX_COLUMNS, C(project_name), C(node_id)};
const struct table fleet_view = TABLE(
    "(SELECT sandboxes.*,"
    "  (SELECT name FROM projects WHERE projects.id = sandboxes.project_id) AS project_name,"
    "  (SELECT node_id FROM sessions WHERE sessions.id = sandboxes.session_id AND ended_at = 0)"
    "  AS node_id FROM sandboxes) AS sandboxes",
    fleet_columns);
#undef ROW

#define ROW struct port_row
static const struct table_column port_columns[] = {
    C(subdomain), C(sandbox_id), C(port), C(token),
};
const struct table port_table = TABLE("routes", port_columns);
#undef ROW

#define ROW struct session_row
static const struct table_column session_columns[] = {
    C(id), C(project_id), C(sandbox_id), C(sandbox_name), C(node_id), WORD(status, status_words),
    C(stop_reason), C(image_id), C(source_snapshot), C(vcpus), C(memory_mb), C(timeout), C(cwd),
    STRUCT(network_policy, policy_codec), C(created_at), C(updated_at), C(started_at),
    C(requested_stop_at), C(ended_at), C(snapshotted_at), C(seen_at), C(cpu),
    C(ingress), C(egress), C(log_bytes), C(has_logs), C(processes_restored), C(boot_reason),
    C(cpu_percent), C(memory_bytes), C(cache_bytes), C(written_bytes), C(oom_kills), C(metered_at),
    C(metered_cpu), C(metered_duration), C(metered_ingress), C(metered_egress),
    C(port_ingress), C(port_egress),
};
const struct table session_table = TABLE("sessions", session_columns);
#undef ROW

#define ROW struct disk_row
static const struct table_column disk_columns[] = {
    C(id), C(project_id), C(node_id), C(session_id), WORD(role, disk_role_words), C(parent_id),
    C(open_tag), C(guest_written), C(unsaved), C(overlay_bytes), C(drive_id), C(read_only),
    C(memory_id),
};
const struct table disk_table = TABLE("disks", disk_columns);
#undef ROW

#define ROW struct drive_row
#define DRIVE_COLUMNS                                                                              \
    C(id), C(project_id), C(name), C(region), C(max_size), C(image_id), C(snapshot_id),            \
    C(parent_id), C(root_id), C(created_at), C(updated_at)
static const struct table_column drive_columns[] = {DRIVE_COLUMNS};
const struct table drive_table = TABLE("drives", drive_columns);

static const struct table_column drive_view_columns[] = {
    DRIVE_COLUMNS, C(session_id), C(sandbox_name), C(checksum), C(size_bytes), C(guest_written),
};
const struct table drive_view = TABLE(
    "(SELECT drives.*, disks.session_id, sessions.sandbox_name, state.checksum, state.size_bytes,"
    "  COALESCE(state.guest_written, 0) AS guest_written FROM drives"
    " LEFT JOIN disks ON disks.drive_id = drives.id AND disks.drive_id <> ''"
    "  AND disks.read_only = 0 AND disks.unsaved = 0"
    " LEFT JOIN sessions ON sessions.id = disks.session_id"
    " LEFT JOIN snapshots AS state ON state.id = drives.snapshot_id"
    "  AND state.status = 'created') AS drives",
    drive_view_columns);
#undef ROW

#define ROW struct snapshot_row
static const struct table_column snapshot_columns[] = {
    C(id), C(project_id), C(sandbox_id), C(sandbox_name), C(session_id), C(parent_id), C(image_id),
    WORD(status, snapshot_status_words), WORD(method, snapshot_method_words), C(envelope),
    C(checksum), C(size_bytes), C(disk_size), C(guest_written), C(frozen), C(created_at),
    C(updated_at), C(last_used_at), C(lifetime), C(expires_at), C(project_image_id), C(pinned),
    C(build_key), C(memory_checksum), C(memory_size_bytes), C(memory_mb), C(vcpus),
    C(cost), C(tag_set),
};
const struct table snapshot_table = TABLE("snapshots", snapshot_columns);
#undef ROW

#define ROW struct node_row
static const struct table_column node_columns[] = {
    C(id), C(address), C(runtime), C(max_sandboxes), C(max_memory_mb), C(lease), C(heartbeat),
    C(seen_at), C(guest_writes_disks), C(draining), C(gone),
};
const struct table node_table = TABLE("nodes", node_columns);
#undef ROW

#define ROW struct activity_row
static const struct table_column activity_columns[] = {
    C(id), C(project_id), C(actor), C(verb), C(object), C(times), C(created_at),
};
const struct table activity_table = TABLE("activity", activity_columns);
#undef ROW

#define ROW struct event_row
static const struct table_column event_columns[] = {
    C(project_id), C(id), WORD(type, event_type_words), C(sandbox_name), C(session_id),
    C(snapshot_id), C(reason), C(created_at),
};
const struct table event_table = TABLE("events", event_columns);
#undef ROW
// clang-format on
