#include "sandbox/process_snapshot.h"

#include "base/pause_point.h"
#include "base/protocol_version.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/saving.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"

_Static_assert(MACHINE_MAX_DEVICE_STATE + GUEST_MAX_SAVED_BYTES < MEMORY_STATE_BYTES,
               "a memory volume has room for its state");

int process_snapshot_check(struct live_session *live, struct err *e)
{
    if (!runtime_traits(live->service->runtime)->saves_memory)
        return err_refuse(e, -EINVAL, REFUSED_UNSUPPORTED,
                          "only a microVM's processes can be kept, and this host runs containers; "
                          "leave out `processes` to keep the files");
    if (live->disk_count > DISK_MOUNT)
        return err_refuse(e, -EINVAL, REFUSED_UNSUPPORTED,
                          "the processes of a sandbox with drives cannot be kept, since a drive "
                          "may change before they are restored; leave out `processes`");
    return admission_check_store(live->service, live->project, e);
}

static void describe_machine(struct live_session *live, const struct session_row *session,
                             struct machine_record *out)
{
    const struct host_model *model = machine_host_model(live->machine);
    *out = (struct machine_record){.channel_version = CHANNEL_VERSION,
                                   .vcpus = session->vcpus,
                                   .memory_mb = session->memory_mb,
                                   .network = runtime_traits(live->service->runtime)->network,
                                   .no_sudo = live->no_sudo};
    TEXT_COPY(out->vmm, model->vmm);
    TEXT_COPY(out->cpu, model->cpu);
}

static bool reconnects(const struct live_session *live)
{
    return runtime_traits(live->service->runtime)->reconnects;
}

static void let_go_on(struct live_session *live)
{
    /* A guest chooses how long it takes to accept a new channel, so its limit holds meanwhile. */
    if (reconnects(live))
        machine_boost_disks(live->machine, false);
    machine_unpause(live->machine);
    guest_release(live->guest, machine_take_new_channel(live->machine));
}

static int root_outcome(const struct saving *saving, struct err *e)
{
    *e = saving->root_failure;
    return e->code;
}

/* Fixes the memory, the devices and the disk. let_go_on follows, after a failure too. */
static int cut(struct saving *saving, struct memory_capture *memory, struct memory_state *state,
               struct err *e)
{
    struct live_session *live = saving->live;
    if (guest_suspend(live->guest, reconnects(live), &state->commands, e) < 0)
        return err_code(e);
    /* The limit is lifted only now, since the guest chooses how long the waits before this last. */
    machine_boost_disks(live->machine, true);
    if (machine_pause(live->machine, &state->devices, e) < 0 || memory_capture_copy(memory, e) < 0)
        return err_code(e);
    saving_cut(saving);
    return root_outcome(saving, e);
}

static int commit(struct saving *saving, struct memory_capture *memory,
                  const struct memory_state *state, struct snapshot_row *out, struct err *e)
{
    pause_point("snapshot-before-memory-store");
    if (reconnects(saving->live))
        machine_boost_disks(saving->live->machine, true);
    if (memory_capture_store(memory, state, &saving->captures[DISK_ROOT], e) < 0)
        return err_code(e);
    saving_commit_root(saving, out);
    if (root_outcome(saving, e) < 0)
        return err_code(e);
    memory_capture_commit(memory, out->id);
    return 0;
}

/* With `stays_paused`, the VM goes on only after a failure. */
static int save(struct saving *saving, int64_t memory_mb, bool stays_paused,
                struct snapshot_row *out, struct err *e)
{
    struct live_session *live = saving->live;
    AUTO(memory_capture_end) struct memory_capture memory = NO_MEMORY_CAPTURE;
    AUTO(memory_state_free) struct memory_state state = {0};
    if (memory_capture_begin(&memory, &live->memory, &live->disks[DISK_ROOT], live->machine,
                             memory_mb, e) < 0)
        return err_code(e);
    /* The flush is for whoever uses the disk without the memory. */
    saving_expect_cut(saving);
    guest_flush(live->guest, runtime_traits(live->service->runtime)->timeout_ms);
    int result = cut(saving, &memory, &state, e);
    if (!stays_paused)
        let_go_on(live);
    if (result == 0)
        result = commit(saving, &memory, &state, out, e);
    if (stays_paused && result < 0)
        let_go_on(live);
    machine_boost_disks(live->machine, false);
    return result;
}

static int snapshot(struct live_session *live, struct capture capture, bool stays_paused,
                    struct snapshot_row *out, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    struct saving saving;
    if (session_find(live->service, live->project, live->id, &session, e) < 0)
        return err_code(e);
    describe_machine(live, &session, &capture.memory.machine);
    saving_begin(&saving, live, &capture);
    /* The watch is about to stop a session whose disk has failed. */
    if (saving.pending != saving.wanted)
        return session_refuse(STATUS_STOPPING, e);
    if (save(&saving, session.memory_mb, stays_paused, out, e) < 0)
        return snapshot_report_failure(live->service, &session, capture.method, e);
    return 0;
}

int live_snapshot_processes(struct live_session *live, struct capture capture,
                            struct snapshot_row *out, struct err *e)
{
    return snapshot(live, capture, false, out, e);
}

int live_pause(struct live_session *live, const char *reason, struct capture capture,
               struct snapshot_row *out, struct err *e)
{
    live_set_status(live, STATUS_SNAPSHOTTING);
    if (snapshot(live, capture, true, out, e) < 0) {
        live_set_status(live, STATUS_RUNNING);
        return err_code(e);
    }
    /* The processes live on in the snapshot, so they are not told to end. */
    live->stop_grace = 0;
    /*
     * If the end is not recorded, recovery keeps the disk as after a crash, so the pause has
     * failed.
     */
    return live_stop(live, reason, NULL, NULL, e);
}
