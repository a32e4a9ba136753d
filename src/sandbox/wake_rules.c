#include "sandbox/wake_rules.h"

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/sessions.h"

#define FIRST_PAUSE_MS (5 * SECOND_MS)
#define MOST_FAILURES_COUNTED 7 /* which makes a pause of 320 seconds */

static bool has_failed(const struct session_row *session)
{
    return session->status == STATUS_FAILED || text_equal(session->stop_reason, STOP_START_FAILED);
}

int wake_check_allowed(struct service *service, const struct sandbox_row *sandbox, struct err *e)
{
    if (!sandbox->settings.wake_on_visit || sandbox->wake_blocked)
        return session_refuse(STATUS_STOPPED, e);
    AUTO_ROWS struct rows latest = {0};
    if (rows_select(service->db, &session_table,
                    "WHERE project_id = $1 AND sandbox_name = $2 AND sandbox_id = $3"
                    " ORDER BY created_at DESC, id DESC LIMIT $4",
                    DB_ARGS(DB_STR(sandbox->project_id), DB_STR(sandbox->name), DB_STR(sandbox->id),
                            DB_INT(MOST_FAILURES_COUNTED)),
                    &latest, e) < 0)
        return err_code(e);
    size_t failures = 0;
    while (failures < latest.count && has_failed(rows_at(&latest, failures)))
        failures++;
    const struct session_row *last = failures ? rows_at(&latest, 0) : NULL;
    if (last && clock_wall_ms() < last->ended_at + (FIRST_PAUSE_MS << (failures - 1)))
        return err_refuse(e, -EAGAIN, REFUSED_START_FAILED,
                          "the sandbox has failed to start %zu times in a row", failures);
    return 0;
}
