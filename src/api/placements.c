#include "api/placements.h"

#include "catalog/snapshots.h"

int any_host(const struct request *request, struct host_choice *out, struct err *e)
{
    return 0;
}

int session_host(const struct request *request, struct host_choice *out, struct err *e)
{
    return placement_of_session(request_service(request), request_project(request),
                                request_param(request, "session"), &out->destination, e);
}

int choose_for_sandbox(const struct request *request, enum sandbox_need need,
                       struct host_choice *out, struct err *e)
{
    out->may_run_here = need != NEED_ITS_HOST;
    return placement_of_sandbox(request_service(request), request_project(request),
                                request_param(request, "name"), need, &out->destination, e);
}

int sandbox_host(const struct request *request, struct host_choice *out, struct err *e)
{
    return choose_for_sandbox(request, NEED_ITS_HOST, out, e);
}

int choose_for_start(const struct request *request, const struct start_needs *needs,
                     struct host_choice *out, struct err *e)
{
    out->may_run_here = true;
    return placement_for_start(request_service(request), request_project(request), needs,
                               &out->destination, e);
}

int choose_with_room(const struct request *request, const char *const *snapshots, size_t count,
                     int64_t memory_mb, struct host_choice *out, struct err *e)
{
    /* One disk that a guest's kernel wrote means that the work needs a host with VMs. */
    const char *deciding = "";
    for (size_t i = 0; i < count; i++) {
        AUTO(snapshot_row_clear) struct snapshot_row row = {0};
        if (snapshots[i] &&
            snapshot_find(request_service(request), request_project(request), snapshots[i], &row,
                          e) == 0 &&
            (row.guest_written || !*deciding))
            deciding = snapshots[i];
    }
    return choose_for_start(request, &(struct start_needs){deciding, memory_mb, NULL}, out, e);
}
