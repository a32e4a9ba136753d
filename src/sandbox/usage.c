#include "sandbox/usage.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "catalog/disk_quota.h"
#include "catalog/disk_servers.h"
#include "catalog/drives.h"
#include "project/metering.h"
#include "project/secrets.h"
#include "project/tenant.h"
#include "service/jobs.h"

#define NOTE_EVERY_MS (5 * SECOND_MS)

/* A database that many hosts share should not hear about every idle sandbox in each round. */
enum { IDLE_CPU_MS = 250, IDLE_PERCENT = 2, IDLE_BYTES = 1 << 20 };
/* Other writers get a turn after this many sessions. */
enum { NOTES_IN_TRANSACTION = 50 };

/* A guest that was due to be killed while no daemon ran was killed on time by its supervisor. */
static int64_t row_time(const struct live_session *live, int64_t steady_ms)
{
    return MIN(steady_ms, live->kill_at) + live->wall_offset;
}

static bool take_sample(struct live_session *live, struct usage_sample *out)
{
    struct machine_usage used;
    int64_t now = clock_steady_ms();
    if (live->halted_at || !live_pin_parts(live))
        return false;
    machine_measure(live->machine, &used);
    const struct disk_server *root = live->disks[DISK_ROOT].listed;
    *out = (struct usage_sample){.at = row_time(live, now),
                                 .cpu_ms = used.cpu_ms,
                                 .memory_bytes = used.memory_bytes,
                                 .cache_bytes = used.cache_bytes,
                                 .written_bytes = root ? root->overlay_bytes : 0,
                                 .oom_kills = used.oom_kills,
                                 .ingress_bytes = (int64_t)used.ingress_bytes,
                                 .egress_bytes = (int64_t)used.egress_bytes};
    live_unpin_parts(live);
    if (live->guest)
        guest_port_bytes(live->guest, &out->port_ingress_bytes, &out->port_egress_bytes);
    usage_history_rate(&live->history, out);
    return true;
}

void usage_put_in_row(const struct usage_sample *sample, struct session_row *session)
{
    session->seen_at = sample->at;
    session->cpu = sample->cpu_ms;
    session->cpu_percent = sample->cpu_percent;
    session->memory_bytes = sample->memory_bytes;
    session->cache_bytes = sample->cache_bytes;
    session->written_bytes = sample->written_bytes;
    session->oom_kills = sample->oom_kills;
    session->ingress = sample->ingress_bytes;
    session->egress = sample->egress_bytes;
    session->port_ingress = sample->port_ingress_bytes;
    session->port_egress = sample->port_egress_bytes;
}

struct usage_sample usage_of_row(const struct session_row *session)
{
    return (struct usage_sample){.at = session->seen_at,
                                 .cpu_ms = session->cpu,
                                 .cpu_percent = session->cpu_percent,
                                 .memory_bytes = session->memory_bytes,
                                 .cache_bytes = session->cache_bytes,
                                 .written_bytes = session->written_bytes,
                                 .oom_kills = session->oom_kills,
                                 .ingress_bytes = session->ingress,
                                 .egress_bytes = session->egress,
                                 .port_ingress_bytes = session->port_ingress,
                                 .port_egress_bytes = session->port_egress};
}

void usage_refresh(struct service *service, struct session_row *session)
{
    struct usage_sample sample;
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session->id);
    if (live && session->status == STATUS_RUNNING && take_sample(live, &sample))
        usage_put_in_row(&sample, session);
}

static bool has_changed(const struct usage_sample *noted, const struct usage_sample *now)
{
    return !noted->at || now->cpu_ms - noted->cpu_ms >= IDLE_CPU_MS ||
           llabs(now->cpu_percent - noted->cpu_percent) >= IDLE_PERCENT ||
           llabs(now->memory_bytes - noted->memory_bytes) >= IDLE_BYTES ||
           llabs(now->written_bytes - noted->written_bytes) >= IDLE_BYTES ||
           now->oom_kills != noted->oom_kills || now->ingress_bytes != noted->ingress_bytes ||
           now->egress_bytes != noted->egress_bytes ||
           now->port_ingress_bytes != noted->port_ingress_bytes ||
           now->port_egress_bytes != noted->port_egress_bytes;
}

static bool metering_is_due(const struct live_session *live, const struct usage_sample *sample)
{
    return metering_minute(sample->at) > metering_minute(live->metered_at);
}

/* Takes a new sample, and returns whether it is worth a write. */
static bool measure(struct live_session *live)
{
    struct usage_sample sample;
    if (!take_sample(live, &sample))
        return false;
    usage_history_add(&live->history, &sample);
    if (!has_changed(&live->usage_noted, &sample) && !metering_is_due(live, &sample))
        return false;
    live->usage_noted = sample;
    return true;
}

/* A start writes its row from a copy, so the metering waits until that has happened. */
static int meter(struct transaction *transaction, struct live_session *live, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    live->metered_at = live->usage_noted.at;
    int found = row_find(transaction->db, &session_table,
                         "WHERE id = $1 AND started_at > 0 AND ended_at = 0",
                         DB_ARGS(DB_STR(live->id)), &session, e);
    if (found <= 0)
        return found;
    if (metering_add_session(transaction, &session, session.seen_at, e) < 0)
        return err_code(e);
    return row_update(transaction->db, &session_table, &session, e);
}

static int write_note(struct transaction *transaction, struct live_session *live, struct err *e)
{
    const struct usage_sample *s = &live->usage_noted;
    if (db_exec(transaction->db,
                "UPDATE sessions SET seen_at = $2, cpu = $3, cpu_percent = $4, memory_bytes = $5,"
                " cache_bytes = $6, written_bytes = $7, oom_kills = $8, ingress = $9, egress = $10,"
                " port_ingress = $11, port_egress = $12"
                " WHERE id = $1 AND ended_at = 0",
                DB_ARGS(DB_STR(live->id), DB_INT(s->at), DB_INT(s->cpu_ms), DB_INT(s->cpu_percent),
                        DB_INT(s->memory_bytes), DB_INT(s->cache_bytes), DB_INT(s->written_bytes),
                        DB_INT(s->oom_kills), DB_INT(s->ingress_bytes), DB_INT(s->egress_bytes),
                        DB_INT(s->port_ingress_bytes), DB_INT(s->port_egress_bytes)),
                e) < 0)
        return err_code(e);
    return metering_is_due(live, s) ? meter(transaction, live, e) : 0;
}

static int write_notes(struct db *db, struct live_session *const *sessions, size_t count,
                       struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, db, sessions[0]->project, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count; i++) {
        if (write_note(&transaction, sessions[i], e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

static int by_project(const void *first, const void *second)
{
    return strcmp((*(struct live_session *const *)first)->project,
                  (*(struct live_session *const *)second)->project);
}

/* On SQLite every transaction runs alone, so several projects can share the cost of a commit. */
static size_t count_batch(const struct db *db, struct live_session *const *sessions, size_t count)
{
    size_t taken = 1;
    while (taken < MIN(count, NOTES_IN_TRANSACTION) &&
           (!db_is_shared(db) || by_project(sessions, sessions + taken) == 0))
        taken++;
    return taken;
}

/* Every figure is a total since the start, so the next note makes up for one that has failed. */
static int note_usage(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);

    /* Measuring asks other processes, so all of it is done before a transaction begins. */
    size_t due = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct live_session *live = list.sessions[i];
        if (measure(live)) {
            list.sessions[i] = list.sessions[due];
            list.sessions[due++] = live;
        }
    }
    if (due > 0)
        qsort(list.sessions, due, sizeof(struct live_session *), by_project);
    int result = 0;
    for (size_t first = 0, count; first < due && !service_is_closing(service); first += count) {
        count = count_batch(service->db, list.sessions + first, due - first);
        if (write_notes(service->db, list.sessions + first, count, e) < 0)
            result = err_code(e);
    }
    return result;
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

int usage_list_running(struct service *service, const char *project, const struct scope *scope,
                       const struct page_request *page, struct buf *next, struct err *e)
{
    struct db_value args[1 + SCOPE_MAX_ARGS + 1] = {DB_STR(project ? project : "")};
    AUTO_BUF struct buf filter = {0};
    buf_format(&filter, "%s AND ended_at = 0 AND status = 'running' AND ",
               project ? "project_id = $1" : "$1 = ''");
    scope_write_condition(scope, "sessions.sandbox_id", &filter, args, 1);
    if (buf_check(&filter, e) < 0)
        return err_code(e);
    const struct page_query query = {&session_table, "started_at", filter.bytes, args};
    return page_visit(service->db, &query, page, next, e);
}

struct final_usage usage_measure_final(struct live_session *live)
{
    struct meters *meters = &live->service->meters;
    struct final_usage usage = {
        .log_bytes = live->guest ? (int64_t)guest_log_bytes(live->guest) : 0,
        .ended_at = row_time(live, live->halted_at ? live->halted_at : clock_steady_ms()),
    };
    if (live->guest)
        guest_port_bytes(live->guest, &usage.port_ingress, &usage.port_egress);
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
    session->port_ingress = usage->port_ingress;
    session->port_egress = usage->port_egress;
    session->oom_kills = usage->machine.oom_kills;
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
