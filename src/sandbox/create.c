/* New sandboxes: from an image, from a snapshot, or as a fork. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/images.h"
#include "catalog/project_images.h"
#include "catalog/snapshots.h"
#include "project/projects.h"
#include "sandbox/admission.h"
#include "sandbox/due_stop.h"
#include "sandbox/exclusive.h"
#include "sandbox/policy_secrets.h"
#include "sandbox/process_snapshot.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sandboxes.h"
#include "sandbox/scoped.h"
#include "sandbox/spec.h"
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
    TEXT_COPY(sandbox->name, wanted);
    return 0;
}

static int draft_sandbox(struct service *service, const char *project,
                         const struct sandbox_settings *base, const struct sandbox_spec *spec,
                         struct sandbox_row *out, struct err *e)
{
    *out = (struct sandbox_row){.status = STATUS_STOPPED, .cwd = "/"};
    if (spec->id)
        TEXT_COPY(out->id, spec->id);
    else
        id_mint(out->id, ID_SANDBOX);
    TEXT_COPY(out->project_id, project);
    out->created_at = out->updated_at = out->status_updated_at = clock_wall_ms();
    if (settings_apply(base, &spec->settings, runtime_traits(service->runtime)->network,
                       &out->settings, e) < 0 ||
        (spec->settings.sets[SETTING_NETWORK] &&
         policy_seal(service, project, &out->settings.network_policy, e) < 0))
        return err_code(e);
    /* A fork does not get its source's mounts, since a drive has only one writer. */
    out->settings.mounts = spec->settings.values.mounts;
    /* Nor is it deleted as its source is, since its API may have no words for that. */
    out->settings.ephemeral = spec->settings.values.ephemeral;
    out->settings.stopped_lifetime = spec->settings.values.stopped_lifetime;
    return choose_name(out, spec->name, e);
}

static void warn_of_other_version(const struct sandbox_spec *spec, const struct image_row *image,
                                  struct sandbox_view *view)
{
    const struct image_alias *alias = &spec->alias;
    const char *version = image_provided_version(image, alias->tool);
    if (!*alias->version || text_equal(version, alias->version))
        return;
    TEXT_FORMAT(view->image_warning,
                "no image has %s %s, so this is the default one, which %s%s; the operator builds "
                "that version with `firsthand image bootstrap %s`",
                alias->tool, alias->version, version ? "has " : "does not say what it has",
                version ? version : "", spec->image);
    log_warning("sandbox %s of project %s: %s", view->sandbox.name, view->sandbox.project_id,
                view->image_warning);
}

/* Processes fit only the machine that they ran on, so that is the default. */
static void adopt_shape(const struct sandbox_spec *spec, const struct snapshot_row *snapshot,
                        struct sandbox_settings *settings)
{
    const bool *sets = spec->settings.sets;
    if (!*snapshot->memory_checksum || spec->processes == TOGGLE_OFF || spec->exclusive ||
        sets[SETTING_VCPUS] || sets[SETTING_MEMORY])
        return;
    settings->vcpus = snapshot->vcpus;
    settings->memory_mb = snapshot->memory_mb;
}

static int start_from_snapshot(struct service *service, const struct sandbox_spec *spec,
                               const char *id, struct sandbox_row *sandbox, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    AUTO(image_row_clear) struct image_row image = {0};
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    if (snapshot_find_usable(service, sandbox->project_id, id, &snapshot, e) < 0 ||
        row_get(service->db, &image_table, snapshot.image_id, &image, e) < 0 ||
        (*snapshot.project_image_id &&
         row_get(service->db, &project_image_table, snapshot.project_image_id, &own, e) < 0))
        return err_code(e);
    adopt_shape(spec, &snapshot, &sandbox->settings);
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    TEXT_COPY(sandbox->image_id, snapshot.image_id);
    TEXT_COPY(sandbox->project_image_id, own.id);
    TEXT_COPY(sandbox->image_name, *own.name                             ? own.name
                                   : !*own.id && image_is_listed(&image) ? image.name
                                                                         : snapshot.image_id);
    return 0;
}

/* A start command of the request's own replaces the image's, and so does its readiness check. */
static void adopt_start_command(const struct sandbox_spec *spec, const json_t *config,
                                struct sandbox_settings *settings)
{
    if (spec->exclusive || spec->settings.sets[SETTING_START] || settings->start)
        return;
    settings->start = json_incref(json_object_get(config, "start"));
    if (!spec->settings.sets[SETTING_READY] && !settings->ready)
        settings->ready = json_incref(json_object_get(config, "ready"));
}

/* Returns 1, or 0 if the project has no image of that name. */
static int start_from_project_image(struct service *service, const struct sandbox_spec *spec,
                                    const char *name, struct sandbox_row *sandbox, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    int found = project_image_find(service, sandbox->project_id, name, &own, e);
    if (found <= 0)
        return found;
    if (start_from_snapshot(service, spec, own.snapshot_id, sandbox, e) < 0)
        return err_wrap(e, "image %s", own.name);
    TEXT_COPY(sandbox->project_image_id, own.id);
    TEXT_COPY(sandbox->image_name, own.name);
    adopt_start_command(spec, own.config, &sandbox->settings);
    return 1;
}

static int start_from_image(struct service *service, const struct sandbox_spec *spec,
                            struct sandbox_view *view, struct err *e)
{
    struct sandbox_row *sandbox = &view->sandbox;
    AUTO(image_row_clear) struct image_row image = {0};
    const char *name = spec->image ? spec->image : DEFAULT_IMAGE;
    /* A project's own images are in no limited scope. */
    int found = scope_is_limited(view->scope)
                    ? 0
                    : start_from_project_image(service, spec, name, sandbox, e);
    if (found != 0)
        return found < 0 ? found : 0;
    *sandbox->project_image_id = '\0';
    found = image_find(service, name, &image, e);
    if (found == 0 && spec->alias.is_set) {
        name = DEFAULT_IMAGE;
        if ((found = image_find_for_alias(service, &spec->alias, &image, e)) > 0)
            warn_of_other_version(spec, &image, view);
    }
    if (found == 0)
        return err_refuse(e, -EINVAL, REFUSED_IMAGE_NOT_FOUND,
                          "there is no image named \"%s\"; build or pull one, or the operator adds "
                          "one with `firsthand image %s`",
                          name, text_equal(name, DEFAULT_IMAGE) ? "bootstrap" : "import");
    TEXT_COPY(sandbox->image_id, image.id);
    TEXT_COPY(sandbox->image_name, image.name);
    adopt_start_command(spec, image.config, &sandbox->settings);
    return found < 0 ? found : 0;
}

static int start_new(struct service *service, struct sandbox_view *view,
                     const struct sandbox_spec *spec, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    struct start start = {.creates_sandbox = true,
                          .fetch = spec->fetch.url ? &spec->fetch : NULL,
                          .image_config = spec->image_config,
                          .from_disk = spec->processes == TOGGLE_OFF};
    if (sandbox_lock(&lock, service, view->sandbox.id, e) < 0)
        return err_code(e);
    int result = session_start(service, &view->sandbox, &start, e);
    view->admitted |= start.admitted;
    if (result < 0)
        return result;
    return sandbox_view_refresh(service, view, e);
}

int sandbox_create(struct service *service, const char *project, const struct sandbox_spec *spec,
                   struct sandbox_view *out, struct err *e)
{
    if (scope_check_spec(service, project, out->scope, spec, false, e) < 0 ||
        draft_sandbox(service, project, NULL, spec, &out->sandbox, e) < 0 ||
        scope_confine(out->scope, &out->sandbox.settings, e) < 0)
        return err_code(e);
    if (spec->exclusive) {
        out->sandbox.settings.exclusive = true;
        out->sandbox.settings.persistent = false;
        out->sandbox.settings.auto_resume = TOGGLE_OFF;
    }
    if (spec->base_image) {
        TEXT_COPY(out->sandbox.image_id, spec->base_image);
        TEXT_COPY(out->sandbox.image_name, spec->base_image);
    } else if ((spec->snapshot
                    ? start_from_snapshot(service, spec, spec->snapshot, &out->sandbox, e)
                    : start_from_image(service, spec, out, e)) < 0) {
        return err_code(e);
    }
    /* A build's snapshots must not keep its base's row, whose settings they do not use. */
    if (spec->image_config)
        *out->sandbox.project_image_id = '\0';
    return start_new(service, out, spec, e);
}

/* Orders the arrival of live forks against the cuts that could serve them. */
static _Atomic uint64_t fork_clock;

/* Well within the time after which a fork's snapshot that nobody uses is deleted. */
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

static int renew_fork_snapshot(struct live_session *live, bool processes, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    const struct capture capture = CAPTURE_BY(METHOD_FORK);
    if ((processes && process_snapshot_check(live, e) < 0) ||
        (processes ? live_snapshot_processes : live_snapshot)(live, capture, &snapshot, e) < 0)
        return err_code(e);
    live->fork_has_processes = processes;
    TEXT_COPY(live->fork_snapshot, snapshot.id);
    live->fork_reusable_until = clock_steady_ms() + FORK_SNAPSHOT_REUSE_MS;
    return 0;
}

static int snapshot_for_live_fork(struct live_session *live, uint64_t arrived, bool processes,
                                  struct sandbox_row *fork, struct err *e)
{
    bool is_of_other_kind = live->fork_has_processes != processes;
    if (live->fork_cut < arrived || is_of_other_kind) {
        uint64_t cut = ++fork_clock;
        if ((is_of_other_kind || !fork_snapshot_is_current(live)) &&
            renew_fork_snapshot(live, processes, e) < 0)
            return err_code(e);
        live->fork_cut = cut;
    }
    TEXT_COPY(fork->snapshot_id, live->fork_snapshot);
    return 0;
}

static int choose_fork_point(struct service *service, struct sandbox_view *source,
                             const struct sandbox_spec *spec, struct sandbox_row *fork,
                             struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    uint64_t arrived = ++fork_clock;
    if (sandbox_lock(&lock, service, source->sandbox.id, e) < 0)
        return err_code(e);
    stop_if_halting(service, source->sandbox.session_id);
    if (sandbox_view_refresh(service, source, e) < 0)
        return err_code(e);
    if (spec->live && !source->session.ended_at) {
        AUTO(session_release_drop) struct live_session *live = NULL;
        if (live_hold_running(service, fork->project_id, source->session.id, &live, e) < 0)
            return err_moved(e);
        return snapshot_for_live_fork(live, arrived, spec->processes == TOGGLE_ON, fork, e);
    }
    /* An unsaved disk is saved first, or the fork would lack its work. */
    int saved = unsaved_disk_save_any(service, &source->session, &source->admitted, e);
    if (saved < 0 || (saved && sandbox_view_refresh(service, source, e) < 0))
        return err_code(e);
    if (*source->sandbox.snapshot_id)
        TEXT_COPY(fork->snapshot_id, source->sandbox.snapshot_id);
    return 0;
}

/* This runs ahead of the real admission, so that each try of a waiting client costs no snapshot. */
static int check_room(struct service *service, const struct sandbox_row *fork, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, fork->project_id, &project, e) < 0)
        return err_code(e);
    return admission_check(service, &project, fork->settings.vcpus, fork->settings.memory_mb, e);
}

static int fork_at_snapshot(struct service *service, const struct sandbox_spec *spec,
                            struct sandbox_view *out, struct err *e)
{
    if (start_from_snapshot(service, spec, spec->snapshot, &out->sandbox, e) < 0 ||
        snapshot_prolong_temporary(service->db, out->sandbox.snapshot_id, e) < 0)
        return err_code(e);
    return start_new(service, out, spec, e);
}

int sandbox_fork(struct service *service, const char *project, const char *name,
                 const struct sandbox_spec *spec, struct sandbox_view *out, struct err *e)
{
    AUTO(sandbox_view_clear) struct sandbox_view source = {.scope = out->scope};
    struct sandbox_row *fork = &out->sandbox;
    if (sandbox_get(service, project, name, &source, e) < 0 ||
        scope_check_spec(service, project, out->scope, spec, true, e) < 0 ||
        draft_sandbox(service, project, &source.sandbox.settings, spec, fork, e) < 0)
        return err_code(e);
    if (source.sandbox.settings.exclusive)
        return err_exclusive(e);
    if (spec->snapshot)
        return fork_at_snapshot(service, spec, out, e);
    TEXT_COPY(fork->image_id, source.sandbox.image_id);
    TEXT_COPY(fork->image_name, source.sandbox.image_name);
    TEXT_COPY(fork->project_image_id, source.sandbox.project_image_id);
    bool live = spec->live;
    if (spec->image && start_from_image(service, spec, out, e) < 0)
        return err_code(e);
    if ((!text_equal(fork->image_id, source.sandbox.image_id) ||
         !text_equal(fork->project_image_id, source.sandbox.project_image_id)) &&
        (live || *source.sandbox.snapshot_id))
        return err_bad_request(e, "`image` cannot change in a fork that takes over files");
    if (live && check_room(service, fork, e) < 0)
        return err_code(e);
    int chosen = choose_fork_point(service, &source, spec, fork, e);
    out->admitted = live || source.admitted;
    return chosen < 0 ? chosen : start_new(service, out, spec, e);
}
