/*
 * survivors.c: the daemon's half of machines that outlive it. launcher/rendezvous.h is the other.
 */
#include "runtime/driver.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"

/* What the runtime itself leaves for the next daemon. */
struct machine_deposit {
    char project[ID_SIZE], hostname[BOOT_HOSTNAME_SIZE];
    uint32_t driver;
    uint32_t kept; /* a bit for each of kept_descriptors that the machine has */
    struct machine_shape shape;
    struct host_model model;
};

struct kept_descriptors {
    int *fd[5];
};

static struct kept_descriptors kept_descriptors(struct machine *m)
{
    return (struct kept_descriptors){{&m->supervisor.console, &m->supervisor.watchdog, &m->monitor,
                                      &m->memory_file, &m->dumped_pages}};
}

_Static_assert(sizeof(struct machine_deposit) <= DEPOSIT_MAX_BYTES, "it fits a deposit");

int machine_deposit(struct machine *m, size_t index, const void *bytes, size_t length,
                    const struct message_fds *fds, struct err *e)
{
    struct supervisor_call call = {.request = {.type = REQUEST_DEPOSIT, .index = (uint32_t)index},
                                   .fds = fds};
    if (length > DEPOSIT_MAX_BYTES)
        return err_set(e, -EMSGSIZE, "a deposit is too large");
    memcpy(call.request.deposit, bytes, length);
    LOCKED(&m->mutex);
    return supervisor_call(&m->supervisor, &call, e);
}

int machine_withdraw(struct machine *m, size_t index, void *out, size_t length,
                     struct message_fds *fds, struct err *e)
{
    struct supervisor_call call = {.request = {.type = REQUEST_WITHDRAW, .index = (uint32_t)index},
                                   .wanted_fds = ANY_NUMBER_OF_FDS};
    if (length > DEPOSIT_MAX_BYTES)
        return err_set(e, -EMSGSIZE, "a deposit is too large");
    LOCKED(&m->mutex);
    if (supervisor_call(&m->supervisor, &call, e) < 0)
        return err_code(e);
    memcpy(out, call.reply.deposit, length);
    *fds = call.received;
    return 0;
}

static int ask_to_outlive(struct machine *m, struct err *e)
{
    struct supervisor_call call = {
        .request = {.type = REQUEST_OUTLIVE, .unattended_ms = m->runtime->unattended_ms}};
    LOCKED(&m->mutex);
    return supervisor_call(&m->supervisor, &call, e);
}

int machine_outlive_daemon(struct machine *m, struct err *e)
{
    struct machine_deposit deposit = {
        .driver = m->runtime->driver->id, .shape = m->shape, .model = m->model};
    const struct kept_descriptors kept = kept_descriptors(m);
    struct message_fds fds = {0};
    for (unsigned i = 0; i < COUNT_OF(kept.fd); i++) {
        if (*kept.fd[i] < 0)
            continue;
        deposit.kept |= 1u << i;
        fds.fd[fds.count++] = *kept.fd[i];
    }
    TEXT_COPY(deposit.project, m->project);
    TEXT_COPY(deposit.hostname, m->boot.hostname);
    if (machine_deposit(m, DEPOSIT_OF_MACHINE, &deposit, sizeof deposit, &fds, e) < 0)
        return err_code(e);
    return ask_to_outlive(m, e);
}

void machine_end_unattended_at(struct machine *m, int64_t steady_ms)
{
    supervisor_end_unattended_at(&m->supervisor, steady_ms);
}

static int take_up(struct machine *m, struct err *e)
{
    struct machine_deposit deposit;
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (machine_withdraw(m, DEPOSIT_OF_MACHINE, &deposit, sizeof deposit, &fds, e) < 0)
        return err_code(e);
    const struct kept_descriptors kept = kept_descriptors(m);
    for (size_t i = 0, taken = 0; i < COUNT_OF(kept.fd) && taken < fds.count; i++) {
        if (deposit.kept & 1u << i)
            *kept.fd[i] = fd_take(&fds.fd[taken++]);
    }
    TEXT_FORMAT(m->project, "%.*s", ID_SIZE - 1, deposit.project);
    TEXT_FORMAT(m->boot.hostname, "%.*s", BOOT_HOSTNAME_SIZE - 1, deposit.hostname);
    m->shape = deposit.shape;
    m->model = deposit.model;
    m->started = true;
    if (deposit.driver != m->runtime->driver->id || m->shape.network != m->runtime->traits.network)
        return err_set(e, -EINVAL, "it was started with another runtime, VMM or network setting");
    return 0;
}

static int take_over(struct machine *m, struct message_fds *listed, bool *killed, struct err *e)
{
    struct runtime *runtime = m->runtime;
    const struct message_fds lease = {{runtime->deadline_fd}, 1};
    struct supervisor_call call = {.request.type = REQUEST_TAKE_OVER, .fds = &lease};
    if (supervisor_meet(&runtime->launcher, listed, &m->supervisor, e) < 0 ||
        supervisor_call(&m->supervisor, &call, e) < 0 || take_up(m, e) < 0 ||
        ask_to_outlive(m, e) < 0)
        return err_code(e);
    *killed = call.reply.killed;
    return 0;
}

void machine_recover(struct machine *m)
{
    LOCKED(&m->mutex);
    if (m->runtime->driver->recover)
        m->runtime->driver->recover(m);
}

int runtime_each_survivor(struct runtime *runtime, survivor_visitor *visit, void *context,
                          struct err *e)
{
    AUTO_FD int list = launcher_ask(&runtime->launcher, LAUNCHER_LIST, e);
    for (;;) {
        AUTO(message_fds_close) struct message_fds listed = {0};
        bool killed = false;
        if (list < 0 || launcher_await(&runtime->launcher, list, &listed, e) < 0)
            return err_wrap(e, "listing the machines that still run");
        if (listed.count != 2)
            return 0;
        AUTO(machine_destroy_drop) struct machine *m = machine_new(runtime);
        if (!m)
            return err_no_memory(e);
        if (take_over(m, &listed, &killed, e) < 0)
            log_warning("a machine is ended, since it cannot be taken over: %s", e->text);
        else
            visit(context, TAKE(m), killed);
    }
}
