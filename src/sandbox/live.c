#include "sandbox/live.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/exclusive.h"
#include "sandbox/machine_disks.h"
#include "sandbox/sessions.h"
#include "service/jobs.h"

struct live_index {
    pthread_mutex_t lock;
    pthread_cond_t removed;
    struct live_session *sessions;
};

int live_open(struct service *service, struct err *e)
{
    return service_add_state(service, live, e);
}

int live_add(struct service *service, const struct session_row *session, struct live_session **out,
             struct err *e)
{
    AUTO_FREE struct live_session *live = calloc(1, sizeof *live);
    if (!live)
        return err_no_memory(e);
    live->service = service;
    live->holders = 2; /* the list and the caller */
    live->status = STATUS_PENDING;
    live->deadline = INT64_MAX;
    live->kill_at = INT64_MAX;
    live->memory = NO_WORKING_MEMORY;
    live->wall_offset = clock_wall_ms() - clock_steady_ms();
    live->history.origin = (struct usage_sample){.at = MAX(session->created_at, session->seen_at),
                                                 .cpu_ms = session->cpu};
    live->metered_at = MAX(session->created_at, session->metered_at);
    TEXT_COPY(live->id, session->id);
    TEXT_COPY(live->project, session->project_id);
    TEXT_COPY(live->sandbox_id, session->sandbox_id);
    TEXT_COPY(live->sandbox_name, session->sandbox_name);

    LOCKED(&service->live->lock);
    if (service->closing)
        return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "this host is shutting down");
    live->next = service->live->sessions;
    *out = service->live->sessions = TAKE(live);
    return 0;
}

void live_publish_parts(struct live_session *live)
{
    LOCKED(&live->mutex);
    live->has_parts = true;
}

bool live_pin_parts(struct live_session *live)
{
    LOCKED(&live->mutex);
    live->pins += live->has_parts;
    return live->has_parts;
}

void live_unpin_parts(struct live_session *live)
{
    LOCKED(&live->mutex);
    if (--live->pins == 0 && !live->has_parts)
        pthread_cond_broadcast(&live->unpinned);
}

static void withdraw_parts(struct live_session *live)
{
    LOCKED(&live->mutex);
    live->has_parts = false;
    while (live->pins > 0)
        pthread_cond_wait(&live->unpinned, &live->mutex);
}

void live_remove(struct live_session *live)
{
    struct service *service = live->service;
    withdraw_parts(live);
    if (live->guest)
        guest_close(live->guest);
    machine_take_apart(&live->machine, live->disks, COUNT_OF(live->disks));
    working_memory_close(&live->memory);
    live_set_status(live, STATUS_STOPPED);

    LOCKED(&service->live->lock);
    struct live_session **link = &service->live->sessions;
    while (*link != live)
        link = &(*link)->next;
    *link = live->next;
    live->holders--;
    pthread_cond_broadcast(&service->live->removed);
}

void live_set_status(struct live_session *live, enum status status)
{
    LOCKED(&live->mutex);
    live->status = status;
}

void live_set_running(struct live_session *live, int64_t started_at, int64_t timeout)
{
    live->next_checkpoint = clock_steady_ms() + live->service->config.checkpoint_every;
    LOCKED(&live->mutex);
    live->deadline = started_at + timeout;
    live->status = STATUS_RUNNING;
    live_publish_deadline(live);
}

/* The parts cannot be withdrawn while the mutex is held. */
void live_publish_deadline(struct live_session *live)
{
    if (live->has_parts)
        machine_end_unattended_at(live->machine,
                                  MIN(live->kill_at, live->deadline + live->stop_grace));
}

static enum status status_of(struct live_session *live)
{
    LOCKED(&live->mutex);
    return live->status;
}

bool live_is_running(struct live_session *live)
{
    return status_of(live) == STATUS_RUNNING;
}

struct live_session *live_hold(struct service *service, const char *session_id)
{
    LOCKED(&service->live->lock);
    struct live_session *live = service->live->sessions;
    while (live && !text_equal(live->id, session_id))
        live = live->next;
    if (live)
        live->holders++;
    return live;
}

void session_release(struct live_session *session)
{
    if (--session->holders > 0)
        return;
    if (session->guest)
        guest_free(session->guest);
    network_policy_clear(&session->network.policy);
    usage_history_free(&session->history);
    free(session);
}

void live_send_task(struct live_session *live, atomic_bool *sent, const char *share,
                    void (*run)(void *argument))
{
    if (atomic_exchange(sent, true))
        return;
    live->holders++;
    if (!task_start(live->service, share, run, live)) {
        *sent = false;
        session_release(live);
    }
}

int live_hold_all(struct service *service, struct live_list *out, struct err *e)
{
    LOCKED(&service->live->lock);
    size_t count = 0;
    for (const struct live_session *live = service->live->sessions; live; live = live->next)
        count++;
    *out = (struct live_list){.sessions = calloc(count + 1, sizeof(struct live_session *))};
    if (!out->sessions)
        return err_no_memory(e);
    for (struct live_session *live = service->live->sessions; live; live = live->next) {
        live->holders++;
        out->sessions[out->count++] = live;
    }
    return 0;
}

void live_list_release(struct live_list *list)
{
    while (list->count > 0)
        session_release(list->sessions[--list->count]);
    free(TAKE(list->sessions));
}

void live_await_none(struct service *service)
{
    LOCKED(&service->live->lock);
    while (service->live->sessions)
        pthread_cond_wait(&service->live->removed, &service->live->lock);
}

/* Returns whether the project has any sessions. The caller holds the index's lock. */
static bool disown_sessions(struct service *service, const char *project)
{
    bool any = false;
    for (struct live_session *live = service->live->sessions; live; live = live->next) {
        if (text_equal(live->project, project))
            live->disowned = any = true;
    }
    return any;
}

void live_drop_project(struct service *service, const char *project)
{
    LOCKED(&service->live->lock);
    while (disown_sessions(service, project))
        pthread_cond_wait(&service->live->removed, &service->live->lock);
}

int live_hold_running(struct service *service, const char *project, const char *session_id,
                      struct live_session **out, struct err *e)
{
    /* The owner is the one that this process started it for, whatever a row says by now. */
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session_id);
    if (live && text_equal(live->project, project)) {
        enum status status = status_of(live);
        if (status != STATUS_RUNNING)
            return session_refuse(status, e);
        if (live->exclusive)
            return err_exclusive(e);
        *out = TAKE(live);
        return 0;
    }
    AUTO(session_row_clear) struct session_row row = {0};
    if (session_find(service, project, session_id, &row, e) < 0)
        return err_code(e);
    return session_refuse(row.status, e);
}

int session_hold(struct service *service, const char *project, const char *session_id,
                 struct live_session **out, struct err *e)
{
    AUTO(session_release_drop) struct live_session *live = NULL;
    if (live_hold_running(service, project, session_id, &live, e) < 0)
        return err_code(e);
    if (live->halt_reason)
        return session_refuse(STATUS_STOPPING, e);
    *out = TAKE(live);
    return 0;
}

struct guest *session_guest(struct live_session *session)
{
    return session->guest;
}

int session_log_dir_open(struct service *service, const char *project, const char *session_id,
                         bool make, struct err *e)
{
    char path[2 * ID_SIZE];
    TEXT_FORMAT(path, "%s/%s", project, session_id);
    return make ? dir_make(service->logs_fd, path, e) : dir_open(service->logs_fd, path, e);
}

int session_open_logs(struct service *service, const char *project, const char *session_id,
                      struct err *e)
{
    AUTO(session_row_clear) struct session_row row = {0};
    if (session_find(service, project, session_id, &row, e) < 0)
        return err_code(e);
    int fd = session_log_dir_open(service, project, row.id, false, e);
    if (fd == -ENOENT)
        return err_refuse(e, -ESTALE, REFUSED_SESSION_STOPPED,
                          "the session has stopped, and its logs are no longer here");
    return fd;
}
