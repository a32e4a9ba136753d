#include "sandbox/process_restore.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/protocol_version.h"
#include "base/text.h"

#define SAY(...) ((void)TEXT_FORMAT(session->boot_reason, __VA_ARGS__))

static void compare_settings(const struct process_restore *restore, bool no_sudo,
                             struct session_row *session)
{
    const struct machine_record *needed = &restore->snapshot->record.memory.machine;
    if (restore->declined || restore->settings->exclusive)
        SAY("the disk alone was asked for");
    else if (restore->disk_has_moved_on)
        SAY("its last session failed, and left a disk that is newer than the processes");
    else if (restore->settings->mounts.count > 0)
        SAY("the sandbox has drives, which the processes did not have");
    else if (needed->vcpus != session->vcpus || needed->memory_mb != session->memory_mb)
        SAY("the processes need %" PRId64 " vCPUs and %" PRId64 " MiB", needed->vcpus,
            needed->memory_mb);
    else if (no_sudo && !needed->no_sudo)
        SAY("the sandbox has no sudo, and the processes had it");
}

static void compare_host(const struct machine_record *needed, const struct host_model *host,
                         bool network, struct session_row *session)
{
    if (!text_equal(needed->vmm, host->vmm))
        SAY("the processes need %s, and this host has %s", needed->vmm, host->vmm);
    else if (!text_equal(needed->cpu, host->cpu))
        SAY("the processes need another processor than this host has");
    else if (needed->network != network)
        SAY("the processes need a host %s a network", needed->network ? "with" : "without");
    else if (needed->channel_version != CHANNEL_VERSION)
        SAY("the processes need another version of Firsthand");
}

static int refuse_as_damaged(const char *snapshot, struct err *e)
{
    char name[NAME_SIZE];
    TEXT_FORMAT(name, "the memory of %s", snapshot);
    return source_explain_failure(name, e);
}

int process_restore_explain(struct live_session *live, struct err *e)
{
    const struct memory_file *file = live->memory.file;
    if (memory_file_has_failed(file))
        err_describe(e, -EBADMSG, NOT_REFUSED, "its server could not read it, or has gone");
    if (e->code == -EBADMSG)
        return refuse_as_damaged(memory_file_snapshot(file), e);
    return e->reason == REFUSED_GUEST_UNAVAILABLE
               ? err_wrap(e, "its processes were restored; `processes=false` boots from its disk")
               : err_code(e);
}

static int restore_machine(struct live_session *live, struct session_row *session,
                           const struct process_restore *restore, struct err *e)
{
    AUTO(memory_state_free) struct memory_state state = {0};
    struct memory_file *file;
    if (memory_state_read(live->service, restore->snapshot, &state, e) < 0 ||
        memory_file_open(live->service, restore->snapshot, &file, e) < 0)
        return refuse_as_damaged(restore->snapshot->record.id, e);
    live->memory.file = file;
    int result = machine_restore(live->machine, memory_file_fd(file), &state.devices,
                                 restore->channel_fd, e);
    if (result == -EMEDIUMTYPE && !memory_file_has_failed(file)) {
        log_warning("restoring %s: %s", restore->snapshot->record.id, e->text);
        SAY("this host's VMM did not take the state of the processes' machine");
        working_memory_close(&live->memory);
        return 0;
    }
    if (result < 0)
        return process_restore_explain(live, e);
    session->processes_restored = true;
    *restore->commands = state.commands;
    state.commands = (struct buf){0};
    return 0;
}

int process_restore_try(struct live_session *live, struct session_row *session,
                        const struct process_restore *restore, struct err *e)
{
    const struct runtime *runtime = live->service->runtime;
    struct host_model host;
    compare_settings(restore, live->no_sudo, session);
    if (*session->boot_reason)
        return 0;
    /* A snapshot with memory was written by a guest's kernel, so no container has come this far. */
    if (runtime_describe_host(runtime, &host, e) < 0)
        return err_code(e);
    compare_host(&restore->snapshot->record.memory.machine, &host, runtime_traits(runtime)->network,
                 session);
    return *session->boot_reason ? 0 : restore_machine(live, session, restore, e);
}
