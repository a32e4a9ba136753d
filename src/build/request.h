/* request.h: a request for a build or a pull, whose fields the API has checked. */
#pragma once

#include "base/units.h"
#include "guest/output.h"
#include "sandbox/spec.h"

#define BUILD_DEFAULT_TIMEOUT HOUR_MS
#define BUILD_MAX_TIMEOUT (MAX_SESSION_TIMEOUT - HOUR_MS)
#define BUILD_MAX_SECRET (512u << 10)

enum recipe_verb { RECIPE_RUN, RECIPE_ENV, RECIPE_WORKDIR, RECIPE_USER, RECIPE_COPY };

/*
 * `args` is a list of strings:
 *
 *   RUN      script, and perhaps a user      WORKDIR  path
 *   ENV      name, value, name, value...     USER     name
 *   COPY     source, target, and perhaps an owner and a mode, which may be ""
 */
struct recipe_step {
    enum recipe_verb verb;
    const json_t *args;
    const char *upload; /* a copy's archive, as catalog/uploads.h names it */
    bool ignores_cache; /* and so do the steps after it */
};

/* What a build does, as data: see build/recipe.h. */
struct recipe {
    char build_id[BUILD_ID_SIZE];
    char base[IMAGE_NAME_SIZE];
    bool base_is_template;     /* and so no registry's image of that name will do */
    bool keeps_user;           /* the base's, with its directory and its build's variables */
    bool keeps_commands;       /* the base's start command and readiness check */
    const char *start, *ready; /* scripts, or NULL */
    const json_t *images;      /* a list of the names that the result gets */
    size_t step_count;
    struct recipe_step steps[];
};

struct build_request {
    json_t *kept;           /* what the members below point into */
    const char *name;       /* of the image that results */
    const char *dockerfile; /* its text; NULL for a pull */
    const char *reference;  /* what a pull fetches */
    struct recipe *recipe;  /* in place of either; it is freed with the request */
    const char *target;     /* the stage to build; NULL for the last */
    /* Each of these four is an object, or NULL. */
    const json_t *args;
    const json_t *secrets;    /* in base64 */
    const json_t *registries; /* the `access` of fetch/registry.h, by each registry's name */
    json_t *overrides;        /* for image_config_override */
    bool ignores_cache;
    bool pulls_again; /* a base that was pulled before is looked up in its registry */
    int64_t timeout_ms;
    uint64_t disk_size;            /* of `scratch` and of what is pulled; 0 for the default */
    struct settings_patch sandbox; /* the size and the network policy of each step */
    struct output_format format;
};

static inline void build_request_free(struct build_request *request)
{
    json_decref(TAKE(request->kept));
    free(TAKE(request->recipe));
    settings_patch_clear(&request->sandbox);
}
