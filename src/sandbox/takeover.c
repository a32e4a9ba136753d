#include "sandbox/takeover.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/protocol_version.h"
#include "base/text.h"
#include "catalog/shared_caches.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/halt.h"
#include "sandbox/session_drives.h"
#include "sandbox/session_network.h"
#include "sandbox/sessions.h"

/* Each disk's deposit is at its role. A change to any deposit raises DEPOSITS_VERSION. */
enum { DEPOSIT_OF_SESSION = MACHINE_MAX_DISKS, DEPOSIT_OF_MEMORY, DEPOSIT_OF_CACHES };

/* It has what the rows may no longer say, since a sandbox can be changed for its next session. */
struct session_deposit {
    struct protocol_versions versions;
    char id[ID_SIZE], project[ID_SIZE];
    uint32_t disk_count;
    bool no_sudo;
    int64_t wall_offset;
};

int takeover_prepare(struct live_session *live, struct err *e)
{
    struct session_deposit session = {PROTOCOL_VERSIONS, .disk_count = (uint32_t)live->disk_count,
                                      .no_sudo = live->no_sudo, .wall_offset = live->wall_offset};
    AUTO(message_fds_close) struct message_fds channel = {0};
    /*
     * An exclusive sandbox is of use only to the request that made it, which ends with the daemon.
     */
    if (live->exclusive)
        return 0;
    TEXT_COPY(session.id, live->id);
    TEXT_COPY(session.project, live->project);
    for (size_t i = 0; i < live->disk_count; i++) {
        struct disk_loan loan;
        const struct message_fds fds = disk_lend(live->disks[i].server, &loan);
        if (machine_deposit(live->machine, i, &loan, sizeof loan, &fds, e) < 0)
            return err_code(e);
    }
    if (live->memory.file) {
        struct memory_file_loan loan;
        const struct message_fds fds = memory_file_lend(live->memory.file, &loan);
        if (machine_deposit(live->machine, DEPOSIT_OF_MEMORY, &loan, sizeof loan, &fds, e) < 0)
            return err_code(e);
    }
    const struct message_fds caches = cache_user_lend(live->disks[DISK_ROOT].listed->cache_user);
    if (machine_deposit(live->machine, DEPOSIT_OF_CACHES, "", 0, &caches, e) < 0 ||
        guest_lend(live->guest, &channel, e) < 0 ||
        machine_deposit(live->machine, DEPOSIT_OF_SESSION, &session, sizeof session, &channel, e) <
            0)
        return err_code(e);
    return machine_outlive_daemon(live->machine, e);
}

static int open_parent(struct service *service, const struct session_row *session,
                       const struct disk_row *row, struct drive_row *drive, struct source *out,
                       struct err *e)
{
    if (row->role == DISK_ROOT)
        return source_open(service, row->project_id, row->parent_id, session->image_id,
                           SOURCE_OF_DISK, out, e);
    /* A drive that is only being read may have been deleted. */
    if (row_get(service->db, &drive_table, row->drive_id, drive, e) < 0)
        return err_code(e);
    return session_drive_open_parent(service, row, drive->name, out, e);
}

static int take_over_disk(struct live_session *live, const struct session_row *session,
                          const struct disk_row *row, struct err *e)
{
    AUTO(source_close) struct source parent = {0};
    AUTO(message_fds_close) struct message_fds fds = {0};
    struct drive_row drive = {0};
    struct disk_loan loan;
    const struct working_disk_spec spec = {&parent, row, session, .drive_name = drive.name};
    if (row->role >= live->disk_count || !text_equal(row->node_id, live->service->node))
        return err_set(e, -EINVAL, "its machine does not have disk %s", row->id);
    if (open_parent(live->service, session, row, &drive, &parent, e) < 0 ||
        machine_withdraw(live->machine, row->role, &loan, sizeof loan, &fds, e) < 0 ||
        working_disk_take_over(live->service, &spec, &loan, &fds, &live->disks[row->role], e) < 0)
        return err_code(e);
    if (row->role != DISK_ROOT && !row->read_only)
        live->written_drives |= DISK_BIT(row->role);
    return machine_count_disk_server(live->machine, loan.pid, e);
}

static int take_over_disks(struct live_session *live, const struct session_row *session,
                           struct err *e)
{
    AUTO_ROWS struct rows rows = {0};
    AUTO(message_fds_close) struct message_fds caches = {0};
    if (disks_of_session(live->service->db, live->id, &rows, e) < 0)
        return err_code(e);
    if (machine_withdraw(live->machine, DEPOSIT_OF_CACHES, &(char){0}, 0, &caches, e) < 0)
        return err_code(e);
    shared_caches_empty_lent(&caches);
    if (rows.count != live->disk_count)
        return err_set(e, -EINVAL, "its rows name other disks than its machine has");
    for (size_t i = 0; i < rows.count; i++) {
        if (take_over_disk(live, session, rows_at(&rows, i), e) < 0)
            return err_code(e);
    }
    return 0;
}

static int take_over_memory(struct live_session *live, struct err *e)
{
    AUTO(message_fds_close) struct message_fds fds = {0};
    struct memory_file_loan loan;
    struct memory_file *file = NULL;
    if (machine_withdraw(live->machine, DEPOSIT_OF_MEMORY, &loan, sizeof loan, &fds, e) < 0 ||
        (fds.count > 0 && memory_file_take_over(live->service, &loan, &fds, &file, e) < 0))
        return err_code(e);
    live->memory.file = file;
    return 0;
}

static int take_over_guest(struct live_session *live, const struct session_row *session,
                           struct message_fds *channel, struct err *e)
{
    struct service *service = live->service;
    AUTO(project_row_clear) struct project_row project = {0};
    struct tenant *tenant;
    struct guest *guest;
    AUTO_FD int oom_counter = -1;
    AUTO_FD int logs_fd = session_log_dir_open(service, live->project, live->id, false, e);
    if (logs_fd < 0 || project_find(service, live->project, &project, e) < 0 ||
        tenant_get(service, &project, &tenant, e) < 0 ||
        machine_open_oom_counter(live->machine, &oom_counter, e) < 0)
        return err_code(e);
    const struct guest_spec spec = {.channel_fd = machine_take_new_channel(live->machine),
                                    .log_dir_fd = logs_fd,
                                    .budget = &tenant->logs,
                                    .oom_counter = &oom_counter,
                                    .session_id = live->id,
                                    .cwd = session->cwd,
                                    .no_sudo = live->no_sudo};
    if (guest_take_over(&spec, channel, runtime_traits(service->runtime)->timeout_ms, &guest, e) <
        0)
        return err_code(e);
    live->guest = guest;
    return 0;
}

/* The last daemon may have died between recording a policy and applying it. */
static int take_over_network(struct live_session *live, const struct network_policy *policy,
                             struct err *e)
{
    AUTO(proxy_grant_clear) struct proxy_grant grant = {0};
    if (!runtime_traits(live->service->runtime)->network)
        return 0;
    LOCKED(&live->network.lock);
    if (session_network_prepare(live, policy, &grant, e) < 0)
        return err_code(e);
    int result = session_network_apply(live, policy, &grant, e);
    return result == -ENETDOWN ? 0 : result;
}

static int find_running(struct service *service, const struct session_deposit *deposit,
                        struct session_row *out, struct err *e)
{
    if (memcmp(&deposit->versions, &PROTOCOL_VERSIONS, sizeof deposit->versions) != 0)
        return err_set(e, -EPROTO, "its processes speak other versions of our protocols");
    if (session_find(service, deposit->project, deposit->id, out, e) < 0)
        return err_code(e);
    AUTO(session_release_drop) struct live_session *twin = live_hold(service, out->id);
    if (out->status != STATUS_RUNNING || !text_equal(out->node_id, service->node) || twin)
        return err_set(e, -ESTALE, "the records do not have it running on this host");
    return 0;
}

/* A session on its way through the takeover. */
struct survivor {
    struct live_session *live;
    struct session_row session;
    struct message_fds channel;
    bool killed;
};

static void survivor_clear(struct survivor *survivor)
{
    session_release_drop(&survivor->live);
    session_row_clear(&survivor->session);
    message_fds_close(&survivor->channel);
}

/* Takes the machine. */
static int take_over_parts(struct service *service, struct machine *taken,
                           struct session_deposit *deposit, struct survivor *out, struct err *e)
{
    AUTO(machine_destroy_drop) struct machine *machine = taken;
    struct message_fds *channel = &out->channel;
    if (machine_withdraw(machine, DEPOSIT_OF_SESSION, deposit, sizeof *deposit, channel, e) < 0 ||
        find_running(service, deposit, &out->session, e) < 0 ||
        live_add(service, &out->session, &out->live, e) < 0)
        return err_code(e);
    struct live_session *live = out->live;
    live->machine = TAKE(machine);
    live->disk_count = deposit->disk_count;
    live->no_sudo = deposit->no_sudo;
    live->wall_offset = deposit->wall_offset;
    /* The memory comes last. Letting go of it would end a server that later sessions may share. */
    if (take_over_disks(live, &out->session, e) < 0 ||
        take_over_network(live, &out->session.network_policy, e) < 0)
        return err_code(e);
    return take_over_memory(live, e);
}

static int let_run(struct survivor *survivor, struct err *e)
{
    struct live_session *live = survivor->live;
    const struct session_row *session = &survivor->session;
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    if (row_get(live->service->db, &sandbox_table, live->sandbox_id, &sandbox, e) < 0 ||
        take_over_guest(live, session, &survivor->channel, e) < 0)
        return err_code(e);
    machine_count_at_least(live->machine, session->cpu);
    live->persistent = sandbox.settings.persistent;
    live->pauses_on_timeout = sandbox.settings.pauses_on_timeout;
    live->stop_grace = sandbox.settings.stop_grace;
    live_publish_parts(live);
    live_set_running(live, session->started_at - live->wall_offset, session->timeout);
    halt_if_timed_out(live);
    /* A guest that has ended meanwhile has left its disks, so it can still stop in good order. */
    if (survivor->killed)
        halt_request(live, STOP_ERROR, clock_steady_ms());
    log_info("session %s is taken over", live->id);
    return 0;
}

static void give_up(struct survivor *survivor, const char *id, const struct err *cause)
{
    log_warning("session %.*s is not taken over: %s", ID_SIZE, id, cause->text);
    if (survivor->live)
        live_remove(survivor->live);
}

struct takeover {
    struct service *service;
    struct survivor *survivors;
    size_t count;
};

static void visit_survivor(void *context, struct machine *machine, bool killed)
{
    struct takeover *takeover = context;
    struct session_deposit deposit = {0};
    struct survivor survivor = {.killed = killed}, *grown;
    struct err e;
    if ((grown = reallocarray(takeover->survivors, takeover->count + 1, sizeof *grown)))
        takeover->survivors = grown;
    if (take_over_parts(takeover->service, machine, &deposit, &survivor, &e) < 0 ||
        (!grown && err_no_memory(&e) < 0)) {
        give_up(&survivor, deposit.id, &e);
        survivor_clear(&survivor);
    } else {
        takeover->survivors[takeover->count++] = survivor;
    }
}

static int reach_guest(void *survivors, size_t index, struct err *e)
{
    const struct survivor *survivor = (struct survivor *)survivors + index;
    if (!survivor->killed)
        machine_recover(survivor->live->machine);
    return 0;
}

/*
 * A project's budget for logs is counted from the rows, and a running session's row has no figure.
 */
static int note_log_bytes(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows sessions = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    int count = rows_select(service->db, &session_table, "WHERE node_id = $1 AND ended_at = 0",
                            DB_ARGS(DB_STR(service->node)), &sessions, e);
    if (count <= 0)
        return count;
    /* Measuring reads directories, so all of it is done before the transaction begins. */
    for (size_t i = 0; i < sessions.count; i++) {
        struct session_row *session = rows_at(&sessions, i);
        AUTO_FD int fd = session_log_dir_open(service, session->project_id, session->id, false, e);
        session->log_bytes = (int64_t)guest_measure_logs(fd);
    }
    if (transaction_begin_alone(&transaction, service->db, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < sessions.count; i++) {
        const struct session_row *session = rows_at(&sessions, i);
        if (db_exec(service->db, "UPDATE sessions SET log_bytes = $2 WHERE id = $1",
                    DB_ARGS(DB_STR(session->id), DB_INT(session->log_bytes)), e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

int takeover_run(struct service *service, struct err *e)
{
    struct takeover takeover = {.service = service};
    struct err failure;
    if (note_log_bytes(service, e) < 0)
        return err_code(e);
    int result = runtime_each_survivor(service->runtime, visit_survivor, &takeover, e);
    /* Only this step waits for guests. They can answer now that their disks and memory are served.
     */
    parallel_run(takeover.count, PARALLEL_MAX_THREADS, reach_guest, takeover.survivors, &failure);
    for (size_t i = 0; i < takeover.count; i++) {
        struct survivor *survivor = &takeover.survivors[i];
        if (let_run(survivor, &failure) < 0)
            give_up(survivor, survivor->session.id, &failure);
        survivor_clear(survivor);
    }
    free(takeover.survivors);
    return result;
}
