#include "sandbox/usage.h"

#include <sys/param.h>

#include "base/clock.h"
#include "catalog/disk_quota.h"
#include "catalog/disk_servers.h"
#include "catalog/drives.h"
#include "project/secrets.h"
#include "project/tenant.h"
#include "service/jobs.h"

#define NOTE_EVERY_MS (5 * SECOND_MS)
/* A database that many hosts share should not hear about every idle sandbox in each round. */
#define NOTE_IDLE_EVERY_MS MINUTE_MS
enum { IDLE_CPU_MS = 250 };

/* Takes new figures, and returns whether they are worth a write. */
static bool measure_if_due(struct live_session *live)
{
    struct machine_usage used;
    const struct machine_usage *noted = &live->usage_noted;
    if (live->halted_at || !live_pin_parts(live))
        return false;
    machine_measure(live->machine, &used);
    int64_t now = clock_steady_ms();
    const struct disk_server *root = live->disks[DISK_ROOT].listed;
    usage_history_add(&live->history, &(struct usage_sample){now + live->wall_offset, used.cpu_ms,
                                                             used.memory_bytes, used.cache_bytes,
                                                             root ? root->overlay_bytes : 0});
    live_unpin_parts(live);

    bool idle = used.cpu_ms - noted->cpu_ms < IDLE_CPU_MS &&
                used.ingress_bytes == noted->ingress_bytes &&
                used.egress_bytes == noted->egress_bytes;
    if (idle && now - live->usage_noted_at < NOTE_IDLE_EVERY_MS)
        return false;
    live->usage_noted = used;
    live->usage_noted_at = now;
    return true;
}

static int write_note(struct transaction *transaction, const struct live_session *live,
                      struct err *e)
{
    const struct machine_usage *used = &live->usage_noted;
    return db_exec(transaction->db,
                   "UPDATE sessions SET cpu = $2, ingress = $3, egress = $4, seen_at = $5"
                   " WHERE id = $1 AND ended_at = 0",
                   DB_ARGS(DB_STR(live->id), DB_INT(used->cpu_ms), DB_INT(used->ingress_bytes),
                           DB_INT(used->egress_bytes),
                           DB_INT(live->usage_noted_at + live->wall_offset)),
                   e);
}

static int note_usage(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);

    /* Measuring asks other processes, so all of it is done before the transaction begins. */
    size_t due = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct live_session *live = list.sessions[i];
        if (measure_if_due(live)) {
            list.sessions[i] = list.sessions[due];
            list.sessions[due++] = live;
        }
    }
    if (due == 0)
        return 0;

    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < due; i++) {
        if (write_note(&transaction, list.sessions[i], e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

int usage_start(struct service *service, struct err *e)
{
    return periodic_job_start(service, "noting usage", note_usage, NOTE_EVERY_MS, e);
}

size_t usage_read_history(struct live_session *live,
                          struct usage_sample out[static USAGE_HISTORY_SAMPLES])
{
    return usage_history_read(&live->history, out);
}

struct final_usage usage_measure_final(struct live_session *live)
{
    struct meters *meters = &live->service->meters;
    struct final_usage usage = {
        .log_bytes = live->guest ? (int64_t)guest_log_bytes(live->guest) : 0,
        .ended_at = (live->halted_at ? live->halted_at : clock_steady_ms()) + live->wall_offset,
    };
    if (live->machine)
        machine_measure(live->machine, &usage.machine);
    meters->cpu_ms += (uint64_t)usage.machine.cpu_ms;
    meters->ingress_bytes += usage.machine.ingress_bytes;
    meters->egress_bytes += usage.machine.egress_bytes;
    return usage;
}

void usage_fill_row(const struct final_usage *usage, struct session_row *session)
{
    session->cpu = usage->machine.cpu_ms;
    session->ingress = (int64_t)usage->machine.ingress_bytes;
    session->egress = (int64_t)usage->machine.egress_bytes;
    session->log_bytes = usage->log_bytes;
    session->ended_at = usage->ended_at;
    session->requested_stop_at = MIN(session->requested_stop_at, session->ended_at);
}

int usage_of_project(struct service *service, const struct project_row *project,
                     int64_t used[static QUOTA_COUNT], struct err *e)
{
    struct tenant *tenant;
    if (quota_measure_running(service, project, used, e) < 0 ||
        disk_quota_measure_overlays(service, project->id, &used[QUOTA_OVERLAY], e) < 0 ||
        drives_count(service->db, project->id, &used[QUOTA_DRIVES], e) < 0 ||
        secrets_count(service->db, project->id, &used[QUOTA_SECRETS], e) < 0 ||
        tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    used[QUOTA_STORED] += disk_servers_total(service, project->id).open_pack_bytes;
    used[QUOTA_LOGS] = (int64_t)tenant->logs.used;
    used[QUOTA_BUILDS] = tenant->builds;
    used[QUOTA_BUILD_BYTES] = tenant->build_bytes;
    return db_numbers(service->db, "SELECT COUNT(*) FROM project_images WHERE project_id = $1",
                      DB_ARGS(DB_STR(project->id)), &used[QUOTA_IMAGES], e);
}
