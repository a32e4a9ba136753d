/* New sandboxes: from an image, from a snapshot, or as a fork. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/hex.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "project/projects.h"
#include "sandbox/admission.h"
#include "sandbox/exclusive.h"
#include "sandbox/lock.h"
#include "sandbox/sandboxes.h"
#include "sandbox/settings.h"
#include "sandbox/start.h"
#include "sandbox/stop.h"
#include "sandbox/unsaved_disk.h"

static int choose_name(struct sandbox_row *sandbox, const char *wanted, struct err *e)
{
    if (!wanted) {
        uint8_t random[6];
        char digits[HEX_SIZE(sizeof random)];
        random_fill(random, sizeof random);
        TEXT_FORMAT(sandbox->name, "sandbox-%s", hex_encode(digits, random, sizeof random));
        return 0;
    }
    if (!name_is_valid(wanted))
        return err_bad_request(e, "`name` must be 1 to 128 letters, digits, '_' and '-'");
    if (text_equal(wanted, "sessions") || text_equal(wanted, "snapshots") ||
        text_equal(wanted, "drives"))
        return err_bad_request(e, "`name` cannot be \"%s\", which the API's paths use", wanted);
    TEXT_COPY(sandbox->name, wanted);
    return 0;
}

static int draft_sandbox(struct service *service, const char *project, const json_t *base,
                         const json_t *body, struct sandbox_row *out, struct err *e)
{
    *out = (struct sandbox_row){.status = STATUS_STOPPED, .cwd = "/"};
    id_mint(out->id, ID_SANDBOX);
    TEXT_COPY(out->project_id, project);
    out->created_at = out->updated_at = out->status_updated_at = clock_wall_ms();
    if (settings_apply(base, body, base ? FOR_FORK : FOR_CREATE,
                       runtime_traits(service->runtime)->network, &out->settings, e) < 0)
        return err_code(e);
    return choose_name(out, json_text(body, "name"), e);
}

/* Names that SDK code uses for Vercel's stock images. Unless imported, they mean the default. */
static bool is_stock_name(const char *name)
{
    static const char *const names[] = {"vercel/sandbox/universal:latest",
                                        "vercel/sandbox/universal",
                                        "node22",
                                        "node24",
                                        "node26",
                                        "python3.13"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i]))
            return true;
    }
    return false;
}

static int start_from_image(struct service *service, const char *name, struct sandbox_row *sandbox,
                            struct err *e)
{
    AUTO(image_row_clear) struct image_row image = {0};
    int found = row_find(service->db, &image_table, "WHERE name = $1 AND name <> ''",
                         DB_ARGS(DB_STR(name)), &image, e);
    if (found == 0 && is_stock_name(name))
        return start_from_image(service, DEFAULT_IMAGE, sandbox, e);
    if (found == 0)
        return err_refuse(e, -EINVAL, "image_not_found",
                          "there is no image named \"%s\"; the operator adds one with `firsthand "
                          "image %s`",
                          name, text_equal(name, DEFAULT_IMAGE) ? "bootstrap" : "import");
    TEXT_COPY(sandbox->image_id, image.id);
    TEXT_COPY(sandbox->image_name, image.name);
    return found < 0 ? found : 0;
}

static int start_from_snapshot(struct service *service, const char *id, struct sandbox_row *sandbox,
                               struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    AUTO(image_row_clear) struct image_row image = {0};
    if (snapshot_find_usable(service, sandbox->project_id, id, &snapshot, e) < 0 ||
        row_get(service->db, &image_table, snapshot.image_id, &image, e) < 0)
        return err_code(e);
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    TEXT_COPY(sandbox->image_id, snapshot.image_id);
    TEXT_COPY(sandbox->image_name, *image.name ? image.name : snapshot.image_id);
    return 0;
}

static int start_new(struct service *service, struct sandbox_view *view, const json_t *fetch,
                     struct err *e)
{
    AUTO_GATE struct gate gate = {0};
    struct start start = {.creates_sandbox = true, .fetch = fetch};
    if (gate_enter(&gate, service, view->sandbox.id, e) < 0)
        return err_code(e);
    int result = session_start(service, &view->sandbox, &start, e);
    view->admitted |= start.admitted;
    if (result < 0)
        return result;
    return sandbox_view_refresh(service, view, e);
}

static int create_drafted(struct service *service, const json_t *body, struct sandbox_view *out,
                          struct err *e)
{
    const json_t *source = json_object_get(body, "source");
    const char *snapshot = json_text(source, "snapshotId");
    const char *image = json_text(body, "image"), *runtime = json_text(body, "runtime");
    if (image && (runtime || snapshot))
        return err_bad_request(e, "`image` cannot be given with %s",
                               runtime ? "`runtime`" : "a snapshot, which brings its own");
    image = image ? image : runtime ? runtime : DEFAULT_IMAGE;
    if ((snapshot ? start_from_snapshot(service, snapshot, &out->sandbox, e)
                  : start_from_image(service, image, &out->sandbox, e)) < 0)
        return err_code(e);
    return start_new(service, out, snapshot ? NULL : source, e);
}

int sandbox_create(struct service *service, const char *project, const json_t *body,
                   struct sandbox_view *out, struct err *e)
{
    if (draft_sandbox(service, project, NULL, body, &out->sandbox, e) < 0)
        return err_code(e);
    return create_drafted(service, body, out, e);
}

int sandbox_create_sealed(struct service *service, const char *project, const json_t *body,
                          struct sandbox_view *out, struct err *e)
{
    if (draft_sandbox(service, project, NULL, body, &out->sandbox, e) < 0)
        return err_code(e);
    json_t *seal = json_pack("{sb sb sb}", SETTING_SEALED, 1, "persistent", 0, "autoResume", 0);
    if (json_object_update_new(out->sandbox.settings, seal) < 0)
        return err_no_memory(e);
    return create_drafted(service, body, out, e);
}

/* Orders the arrival of live forks against the cuts that could serve them. */
static _Atomic uint64_t fork_clock;

/* Well within the time for which retention keeps a fork's snapshot that nobody uses. */
#define FORK_SNAPSHOT_REUSE_MS (20 * SECOND_MS)

static bool fork_snapshot_is_current(struct live_session *live)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct err gone;
    return clock_steady_ms() < live->fork_reusable_until &&
           machine_is_as_last_frozen(live->machine) &&
           snapshot_find_usable(live->service, live->project, live->fork_snapshot, &row, &gone) >=
               0;
}

static int renew_fork_snapshot(struct live_session *live, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (live_snapshot(live, (struct capture){.method = METHOD_FORK}, &snapshot, e) < 0)
        return err_code(e);
    TEXT_COPY(live->fork_snapshot, snapshot.id);
    live->fork_reusable_until = clock_steady_ms() + FORK_SNAPSHOT_REUSE_MS;
    return 0;
}

static int snapshot_for_live_fork(struct live_session *live, uint64_t arrived,
                                  struct sandbox_row *fork, struct err *e)
{
    if (live->fork_cut < arrived) {
        uint64_t cut = ++fork_clock;
        if (!fork_snapshot_is_current(live) && renew_fork_snapshot(live, e) < 0)
            return err_code(e);
        live->fork_cut = cut;
    }
    TEXT_COPY(fork->snapshot_id, live->fork_snapshot);
    return 0;
}

static int choose_fork_point(struct service *service, struct sandbox_view *source,
                             bool as_it_is_now, struct sandbox_row *fork, struct err *e)
{
    AUTO_GATE struct gate gate = {0};
    uint64_t arrived = ++fork_clock;
    if (gate_enter(&gate, service, source->sandbox.id, e) < 0)
        return err_code(e);
    stop_if_halting(service, source->sandbox.session_id);
    if (sandbox_view_refresh(service, source, e) < 0)
        return err_code(e);
    if (as_it_is_now && !source->session.ended_at) {
        AUTO(session_release_drop) struct live_session *live = NULL;
        if (live_hold_running(service, fork->project_id, source->session.id, &live, e) < 0)
            return err_moved(e);
        return snapshot_for_live_fork(live, arrived, fork, e);
    }
    /* The current snapshot is older than the stop, so a fork from it would quietly lack work. */
    if (has_kept_disk_here(service, &source->session)) {
        AUTO(snapshot_row_clear) struct snapshot_row saved = {0};
        const struct capture automatic = {.method = METHOD_AUTOMATIC};
        if (kept_disk_save(service, &source->session, automatic, &saved, e) < 0 ||
            sandbox_view_refresh(service, source, e) < 0)
            return err_code(e);
    }
    TEXT_COPY(fork->snapshot_id, source->sandbox.snapshot_id);
    return 0;
}

/* Ahead of the real admission, so that a client that waits for room costs no snapshot each try. */
static int check_room(struct service *service, const struct sandbox_row *fork, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, fork->project_id, &project, e) < 0)
        return err_code(e);
    return admission_check(service, &project, json_int(fork->settings, "vcpus"),
                           json_int(fork->settings, "memory"), e);
}

static int fork_at_snapshot(struct service *service, const json_t *body, struct sandbox_view *out,
                            struct err *e)
{
    if (json_text(body, "image") || json_flag(body, "live"))
        return err_bad_request(e, "`snapshotId` cannot be given with `image` or `live`");
    if (start_from_snapshot(service, json_text(body, "snapshotId"), &out->sandbox, e) < 0 ||
        snapshot_prolong_passing(service, out->sandbox.snapshot_id, e) < 0)
        return err_code(e);
    return start_new(service, out, NULL, e);
}

int sandbox_fork(struct service *service, const char *project, const char *name, const json_t *body,
                 struct sandbox_view *out, struct err *e)
{
    AUTO(sandbox_view_clear) struct sandbox_view source = {0};
    struct sandbox_row *fork = &out->sandbox;
    if (sandbox_get(service, project, name, &source, e) < 0 ||
        draft_sandbox(service, project, source.sandbox.settings, body, fork, e) < 0)
        return err_code(e);
    if (json_flag(source.sandbox.settings, SETTING_SEALED))
        return err_sealed(e);
    if (json_text(body, "snapshotId"))
        return fork_at_snapshot(service, body, out, e);
    TEXT_COPY(fork->image_id, source.sandbox.image_id);
    TEXT_COPY(fork->image_name, source.sandbox.image_name);
    const char *image = json_text(body, "image");
    bool live = json_flag(body, "live");
    if (image && start_from_image(service, image, fork, e) < 0)
        return err_code(e);
    if (!text_equal(fork->image_id, source.sandbox.image_id) &&
        (live || *source.sandbox.snapshot_id))
        return err_bad_request(e, "`image` cannot change in a fork that takes over files");
    if (live && check_room(service, fork, e) < 0)
        return err_code(e);
    int chosen = choose_fork_point(service, &source, live, fork, e);
    out->admitted = live || has_kept_disk_here(service, &source.session);
    return chosen < 0 ? chosen : start_new(service, out, NULL, e);
}
