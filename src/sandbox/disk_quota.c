#include "sandbox/disk_quota.h"

#include <sys/param.h>

#include "base/clock.h"
#include "sandbox/background.h"
#include "sandbox/gate.h"
#include "sandbox/live.h"
#include "sandbox/projects.h"
#include "sandbox/quota.h"

enum { SHARE_EVERY_MS = 1000 };

/* More than a disk can write in one round. */
#define AMPLE_ROOM ((int64_t)(16 * GIB))

/* What the project may still write, looked up once for each project in `known`. */
static int overlay_room(struct service *service, const char *project_id, json_t *known,
                        int64_t *room, struct err *e)
{
    if (!json_object_get(known, project_id)) {
        AUTO(project_row_clear) struct project_row project = {0};
        int64_t used;
        if (project_find(service, project_id, &project, e) < 0 ||
            quota_measure_overlays(service, project_id, &used, e) < 0)
            return err_code(e);
        json_t *left = json_integer(MAX(0, quota_limit(&project, QUOTA_OVERLAY) - used));
        if (json_object_set_new(known, project_id, left) < 0)
            return err_no_memory(e);
    }
    *room = json_int(known, project_id);
    return 0;
}

/* A shared database would otherwise hear about every idle sandbox of every host in each round. */
static bool needs_new_limit(const struct live_session *live)
{
    return !db_is_shared(live->service->db) ||
           clock_steady_ms() >= live->disk.overlay_settled_until ||
           live->overlay_bytes != (int64_t)disk_overlay_bytes(live->disk.server);
}

/* Each disk may use all that its project has left, so several can overshoot by one round's writes.
 */
static int share_overlay_quota(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    AUTO_JSON json_t *known = json_object();
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < list.count; i++) {
        struct live_session *live = list.sessions[i];
        AUTO_GATE struct gate gate = {0};
        int64_t room;
        if (!gate_try_enter(&gate, service, live->sandbox_id) || !live_is_running(live) ||
            !needs_new_limit(live) || overlay_room(service, live->project, known, &room, e) < 0)
            continue;
        /* The room was reckoned from the last round's figure, so the limit builds on that. */
        disk_set_overlay_limit(live->disk.server, (uint64_t)(live->overlay_bytes + room));
        live->overlay_bytes = (int64_t)disk_overlay_bytes(live->disk.server);
        live->disk.overlay_settled_until = room > AMPLE_ROOM ? clock_steady_ms() + MINUTE_MS : 0;
    }
    return 0;
}

int disk_quota_start(struct service *service, struct err *e)
{
    return chore_start(service, "sharing out overlay quota", share_overlay_quota, SHARE_EVERY_MS,
                       e);
}
