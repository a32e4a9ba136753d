/* The console's page and its files. They are the same for everyone, and hold no data. */
#include <microhttpd.h>
#include <string.h>

#include "api/console/console.h"
#include "api/console/files.h"
#include "api/console_origin.h"
#include "base/fields.h"
#include "base/text.h"

/* Some browsers do not count a WebSocket to the page's own host as 'self'. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self' ws%s; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "       \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static int reply_file(struct request *request, const struct console_file *file, struct err *e)
{
    char policy[sizeof POLICY + ADDRESS_SIZE];
    TEXT_FORMAT(policy, POLICY, request_origin(request) + strlen("http"));
    /* clang-format off */
    const char *const headers[] = {
        "Content-Type", file->content_type,
        "Content-Security-Policy", policy,
        "Referrer-Policy", "no-referrer",
        "Cross-Origin-Opener-Policy", "same-origin",
        "Cross-Origin-Resource-Policy", "same-origin",
        "Cache-Control", "private, no-cache",
        "ETag", file->etag,
        NULL};
    /* clang-format on */
    /* The header is a list, in which a proxy that compresses may have marked our tag as weak. */
    const char *cached = request_header(request, "If-None-Match");
    bool is_current = cached && strstr(cached, file->etag);
    /* libmicrohttpd leaves the body out of a 304. */
    return reply_set(
        request, is_current ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK,
        MHD_create_response_from_buffer(file->length, (void *)file->bytes, MHD_RESPMEM_PERSISTENT),
        headers, e);
}

static int get_file(struct request *request, struct err *e)
{
    const char *name = request_param(request, "file");
    for (const struct console_file *file = console_files; file->name; file++) {
        if (text_equal(file->name, name ? name : "index.html"))
            return reply_file(request, file, e);
    }
    return err_not_found(e, "the console has no such file");
}

/* The page names its files by relative addresses, so it needs the slash. */
static int add_slash(struct request *request, struct err *e)
{
    const char *const headers[] = {"Location", CONSOLE_PATH "/", NULL};
    return reply_set(request, MHD_HTTP_TEMPORARY_REDIRECT,
                     MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT), headers, e);
}

const struct route console_page_routes[] = {
    {"GET", CONSOLE_PATH, add_slash, ACCESS_CONSOLE, this_host, .answers_head = true},
    {"GET", CONSOLE_PATH "/", get_file, ACCESS_CONSOLE, this_host, .answers_head = true},
    {"GET", CONSOLE_PATH "/{file}", get_file, ACCESS_CONSOLE, this_host, .answers_head = true},
    {0},
};
