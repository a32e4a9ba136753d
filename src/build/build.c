#include "build/build.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "build/images.h"
#include "build/pull.h"
#include "build/recipe.h"
#include "build/stages.h"
#include "catalog/builds.h"
#include "catalog/project_images.h"
#include "dockerfile/words.h"
#include "fetch/reference.h"
#include "image/config.h"
#include "project/projects.h"
#include "project/quota.h"

/* Each stage may wait for the one before it, with a copy's paths on the stack. */
#define STACK_SIZE (16 * MIB)

_Static_assert(BUILD_MAX_TIMEOUT < BUILD_MAX_FOLLOWED_RUN, "a build that runs is not given up");

int build_open(struct service *service, const char *project, struct build **out, struct err *e)
{
    AUTO(build_close_drop) struct build *build = calloc(1, sizeof *build);
    if (!build)
        return err_no_memory(e);
    build->service = service;
    build->budget = EXPANSION_BUDGET;
    build->context.scratch = &build->scratch;
    if (project_find(service, project, &build->project, e) < 0 ||
        tenant_get(service, &build->project, &build->tenant, e) < 0 ||
        quota_check(&build->project, QUOTA_BUILDS, ++build->tenant->builds, e) < 0 ||
        scratch_open(&build->scratch, service, &build->project, build->tenant, e) < 0)
        return err_code(e);
    *out = TAKE(build);
    return 0;
}

static void release_quotas(struct build *build)
{
    scratch_close(&build->scratch);
    if (build->tenant)
        TAKE(build->tenant)->builds--;
}

void build_close(struct build *build)
{
    if (build->has_thread) {
        events_cancel(build->events);
        pthread_join(build->thread, NULL);
    }
    if (build->events)
        events_free(build->events);
    release_quotas(build);
    context_free(&build->context);
    dockerfile_free(&build->dockerfile);
    build_request_free(&build->request);
    project_image_row_clear(&build->image);
    build_row_clear(&build->row);
    project_row_clear(&build->project);
    free(build);
}

int build_describe(struct build *build, struct build_request *request, struct err *e)
{
    char name[IMAGE_NAME_SIZE];
    AUTO_JSON json_t *trial = json_object();
    build->request = *request;
    *request = (struct build_request){0};
    request = &build->request;
    if (request->reference && reference_parse(request->reference, &(struct reference){0}, e) < 0)
        return err_code(e);
    if (project_image_name(request->name, name, e) < 0 ||
        project_image_check_room(build->service, &build->project, name, e) < 0 ||
        image_config_override(trial, request->overrides, e) < 0 ||
        image_check_settings(trial, e) < 0)
        return err_code(e);
    return request->dockerfile ? dockerfile_parse(request->dockerfile, &build->dockerfile, e) : 0;
}

int build_receive(struct build *build, const void *bytes, size_t length, struct err *e)
{
    return context_write(&build->context, bytes, length, e);
}

static int make_image(struct build *build, struct err *e)
{
    const struct build_request *request = &build->request;
    AUTO_JSON json_t *config = NULL;
    struct build_disk disk;
    if (request->recipe)
        return recipe_build(build, e);
    if ((request->dockerfile ? stages_build(build, &disk, &config, e)
                             : pull_image(build, request->reference, &disk, &config, e)) < 0)
        return err_code(e);
    if (image_config_override(config, request->overrides, e) < 0)
        return err_code(e);
    return build_name_image(build, request->name, &disk, config, &build->image, e);
}

static int record_start(struct build *build, struct err *e)
{
    struct build_row *row = &build->row;
    char image[IMAGE_NAME_SIZE];
    if (project_image_name(build->request.name, image, e) < 0)
        return err_code(e);
    /* A colon before the last slash belongs to a registry's port, and not to a tag. */
    const char *colon = strrchr(image, ':');
    size_t length = colon && !strchr(colon, '/') ? (size_t)(colon - image) : strlen(image);
    text_copy(row->name, length + 1, image);
    TEXT_COPY(row->project_id, build->project.id);
    row->kind = build->request.dockerfile ? BUILD_OF_DOCKERFILE : BUILD_OF_PULL;
    row->images = json_pack("[s]", image);
    return row->images ? builds_add(build->service, row, e) : err_no_memory(e);
}

static void record_end(struct build *build, enum build_status status)
{
    struct err e;
    if (*build->row.id && builds_move(build->service, &build->row, status, &e) < 0)
        log_error("ending build %s: %s", build->row.id, e.text);
}

static void *run(void *state)
{
    struct build *build = state;
    struct err e;
    int result = make_image(build, &e);
    /* The quotas are free before the client hears of the end, so that its next build finds room. */
    release_quotas(build);
    record_end(build, result < 0 ? BUILD_FAILED : BUILD_READY);
    events_end(build->events, result < 0 ? &e : NULL);
    return NULL;
}

int build_start(struct build *build, struct err *e)
{
    pthread_attr_t attributes;
    if (context_finish(&build->context, e) < 0)
        return err_code(e);
    build->events = events_new(build->service, build->request.timeout_ms);
    if (!build->events)
        return err_no_memory(e);
    if (!build->request.recipe && record_start(build, e) < 0)
        return err_code(e);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_create(&build->thread, &attributes, run, build);
    build->has_thread = errno == 0;
    pthread_attr_destroy(&attributes);
    if (build->has_thread)
        return 0;
    int failure = err_sys(e, "starting a build");
    record_end(build, BUILD_FAILED);
    return failure;
}

int build_read(struct build *build, struct hearsay *lines, int64_t deadline, struct err *e)
{
    return events_read(build->events, lines, deadline, e);
}

const char *build_name(const struct build *build)
{
    return build->request.name;
}

const struct project_image_row *build_result(const struct build *build)
{
    return &build->image;
}
