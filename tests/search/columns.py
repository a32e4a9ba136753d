"""How each column of the records is judged. One that is not listed here fails the search.

same      equals the honest run's, once minted ids are numbered in the order of their appearance
time      was set during the same request as in the honest run, by the test's own clock
measured  agrees with the function of the same name in measurements.py
"""

# The only ones that a workload gives a sandbox.
TAGS = {"made": "here"}


def columns(same="", time="", measured=""):
    kinds = {"same": same, "time": time, "measured": measured}
    return {name: kind for kind, names in kinds.items() for name in names.split()}


PROJECT_TABLES = {
    "projects": columns(
        same="id name team_id limits sandbox_count secret_changes purged_event",
        time="created_at deleted_at",
        measured="wrapped_keys stored_bytes total_cpu total_vcpu total_memory total_ingress "
                 "total_egress last_event"),
    "tokens": columns(
        same="id project_id label read_only scope_sandbox scope_tag",
        time="created_at expires_at revoked_at"),
    "sign_ins": columns(same="id project_id actor is_used", time="created_at expires_at"),
    "sessions": columns(
        same="id project_id sandbox_id sandbox_name node_id status stop_reason image_id "
             "source_snapshot vcpus memory_mb timeout cwd network_policy ingress egress has_logs "
             "processes_restored boot_reason oom_kills",
        time="created_at started_at requested_stop_at ended_at snapshotted_at",
        measured="updated_at seen_at cpu log_bytes cpu_percent memory_bytes cache_bytes "
                 "written_bytes metered_at metered_cpu metered_duration metered_ingress "
                 "metered_egress port_ingress port_egress"),
    "disks": columns(
        same="id project_id node_id session_id role parent_id open_tag guest_written unsaved "
             "drive_id read_only memory_id",
        measured="overlay_bytes"),
    "sandboxes": columns(
        same="id project_id name image_id image_name settings session_id snapshot_id "
             "snapshot_chosen wake_blocked project_image_id status cwd total_ingress total_egress "
             "delete_at",
        time="created_at updated_at status_updated_at",
        measured="expires_at total_duration total_cpu"),
    "drives": columns(
        same="id project_id name region max_size image_id snapshot_id parent_id root_id",
        time="created_at updated_at"),
    "project_images": columns(
        same="id project_id name snapshot_id checksum disk_size config", time="created_at"),
    "builds": columns(
        same="id project_id node_id name images kind status vcpus memory_mb",
        time="created_at updated_at"),
    "secrets": columns(
        same="id project_id name domains header sealed version metadata",
        time="created_at updated_at"),
    "project_keys": columns(same="project_id purpose sealed"),
    "prefetch_lists": columns(same="project_id subject blocks", time="updated_at"),
    "tags": columns(same="sandbox_id name value"),
    "routes": columns(same="subdomain sandbox_id port token"),
    "snapshots": columns(
        same="id project_id sandbox_id sandbox_name session_id parent_id image_id status method "
             "disk_size guest_written frozen lifetime project_image_id pinned build_key "
             "memory_checksum memory_size_bytes memory_mb vcpus",
        time="created_at updated_at last_used_at",
        measured="envelope checksum size_bytes expires_at cost tag_set"),
    "activity": columns(same="id project_id actor verb object times", time="created_at"),
    # The rows of these two depend on where the minutes fall, so the observer sums them up.
    "metering": columns(
        same="project_id",
        measured="cpu_ms vcpu_ms memory_mib_ms ingress egress sessions stored_change"),
    "metered_tags": columns(same="project_id", measured="strangers"),
    "events": columns(
        same="project_id type sandbox_name session_id snapshot_id reason", time="created_at",
        measured="id"),
}

# These are not in the database: the signed records in the store, the names of any other objects
# there, and the answer of GET /v1/project.
OTHER_TABLES = {
    "records": columns(
        same="key _type predicateType subject.name formatVersion owner id storageUrl diskBytes "
             "parent source.sandboxId source.sandboxName source.sessionId image.id image.checksum "
             "writer consistency keyId",
        time="createdAt", measured="subject.digest checksum sizeBytes root"),
    "objects": columns(same="key"),
    "usage": columns(
        same="sandboxes vcpus memoryBytes names images drives secrets builds buildBytes",
        measured="storedBytes overlayBytes logBytes"),
}

# These belong to no project, and a search must leave them as they were, but for the heartbeat.
HOST_TABLES = {
    "installation": (), "migrations": (), "images": (), "nodes": ("heartbeat", "seen_at")}
