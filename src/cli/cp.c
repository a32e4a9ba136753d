/* `firsthand cp`: works out which file goes where. */
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/exclusions.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "client/download.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "client/upload.h"
#include "command/progress.h"

/* A NAME:PATH argument and, after remote_open, that sandbox's session. */
struct remote_place {
    char name[NAME_SIZE];
    const char *path;
    struct client *client;
    json_t *envelope;
};

static bool parse_remote(const char *word, struct remote_place *out)
{
    const char *colon = strchr(word, ':');
    *out = (struct remote_place){.path = colon ? colon + 1 : NULL};
    return colon && TEXT_FORMAT(out->name, "%.*s", (int)(colon - word), word) &&
           name_is_valid(out->name);
}

static int remote_open(const struct call *call, struct remote_place *place, struct err *e)
{
    if (client_open(call, &place->client, e) < 0)
        return err_code(e);
    return tenant_resume(place->client, place->name, &place->envelope, e);
}

static void remote_close(struct remote_place *place)
{
    client_close_drop(&place->client);
    json_decref(place->envelope);
}

static void add_last_part(struct buf *path, const char *source)
{
    char copy[PATH_MAX];
    TEXT_COPY(copy, source);
    buf_format(path, "%s%s", text_ends_with(buf_text(path), "/") ? "" : "/", basename(copy));
}

static int note_exit_code(void *state, const json_t *line, struct err *e)
{
    const json_t *code = json_object_get(json_object_get(line, "command"), "exitCode");
    *(bool *)state = json_is_integer(code) && json_integer_value(code) == 0;
    return 0;
}

/* The guest's answer is safe to use, since it only picks between two paths in that same guest. */
static bool is_remote_directory(const struct remote_place *place, const char *path)
{
    if (!*place->path || text_ends_with(path, "/"))
        return true;
    bool is_directory = false;
    struct err ignored;
    AUTO_JSON json_t *body =
        json_pack("{s:s,s:[s,s],s:b}", "command", "test", "args", "-d", path, "wait", true);
    struct client_request request = {
        .method = "POST",
        .path = API_PATH("/v2/sandboxes/sessions/%s/cmd", envelope_session_id(place->envelope)),
        .body = body,
        .state = &is_directory,
        .receive_line = note_exit_code};
    return body && client_perform(place->client, &request, NULL, &ignored) == 0 && is_directory;
}

/* A tar archive states each file's size first, so a stream is copied to a temporary file. */
static int spool(const char *source, struct err *e)
{
    FILE *from = text_equal(source, "-") ? stdin : fopen(source, "re"), *held = tmpfile();
    char chunk[64 << 10];
    AUTO_FD int fd = from && held ? dup(fileno(held)) : -1;
    for (size_t length; fd >= 0 && (length = fread(chunk, 1, sizeof chunk, from)) > 0;) {
        if (io_write(fd, chunk, length) < 0)
            fd_drop(&fd);
    }
    bool whole = fd >= 0 && !ferror(from) && fchmod(fd, 0644) == 0;
    int result = whole ? fd_take(&fd) : err_sys(e, "cannot copy %s", source);
    if (from && from != stdin)
        fclose(from);
    if (held)
        fclose(held);
    return result;
}

static int copy_in(const struct call *call, const char *source, struct remote_place *to,
                   struct err *e)
{
    const char *excluded[EXCLUSIONS_MAX + 1];
    for (size_t i = 0; (excluded[i] = call_value_at(call, "exclude", i)); i++) {
        if (i == EXCLUSIONS_MAX || !*excluded[i] || strlen(excluded[i]) > EXCLUSION_MAX_BYTES)
            return err_wrong_call(e, "--exclude takes up to %d patterns of 1 to %d bytes",
                                  EXCLUSIONS_MAX, EXCLUSION_MAX_BYTES);
    }
    struct stat about = {0};
    bool is_stdin = text_equal(source, "-");
    if (!is_stdin && stat(source, &about) < 0)
        return err_sys(e, "cannot read %s", source);
    bool is_stream = !S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode);
    AUTO_FD int held = is_stream ? spool(source, e) : -1;
    if ((is_stream && held < 0) || remote_open(call, to, e) < 0)
        return err_code(e);

    AUTO_BUF struct buf target = {0};
    const char *cwd = json_text(json_object_get(to->envelope, "session"), "cwd");
    if (*to->path != '/' && cwd)
        buf_format(&target, "%s/", cwd);
    buf_add_text(&target, to->path);
    if (is_remote_directory(to, buf_text(&target))) {
        if (is_stdin)
            return err_wrong_call(e, "standard input has no name: give the file's whole path");
        add_last_part(&target,
                      text_ends_with(source, "/..") || text_equal(source, "..") ? "." : source);
    }
    char held_path[32];
    TEXT_FORMAT(held_path, "/proc/self/fd/%d", held);
    if (buf_check(&target, e) < 0)
        return err_code(e);
    return upload_tree(to->client, envelope_session_id(to->envelope),
                       is_stream ? held_path : source, target.bytes, excluded, e);
}

static int unpack_in(const struct call *call, const char *archive, struct remote_place *to,
                     struct err *e)
{
    char header[PATH_MAX + 16];
    if (call_has(call, "exclude"))
        return err_wrong_call(e, "an archive is unpacked whole, so --exclude does not apply");
    if (strpbrk(to->path, "\r\n") || !TEXT_FORMAT(header, "x-cwd: %s", *to->path ? to->path : "."))
        return err_wrong_call(e, "the directory's path is too long, or holds a line break");
    if (remote_open(call, to, e) < 0)
        return err_code(e);
    const char *path =
        API_PATH("/v2/sandboxes/sessions/%s/fs/write", envelope_session_id(to->envelope));
    return upload_archive(to->client, archive, path, header, NULL, e);
}

static int explain_download_failure(const struct remote_place *from, bool as_tar, struct err *e)
{
    if (strstr(e->text, "Is a directory"))
        return err_set(
            e, e->code,
            "%s\nAdd --tar to fetch it as an archive, or: firsthand exec %s -- tar -c %s", e->text,
            from->name, from->path);
    if (!as_tar || e->code != -ECONNRESET)
        return err_code(e);
    return err_set(e, e->code,
                   "the sandbox gave up part of the way through %s\nA file in it may be unreadable "
                   "to the default user, or have shrunk meanwhile. --exclude leaves one out.",
                   from->path);
}

static int copy_out(const struct call *call, struct remote_place *from, const char *target,
                    struct err *e)
{
    bool as_tar = call_has(call, "tar");
    AUTO_BUF struct buf path = {0};
    AUTO_JSON json_t *remote_path = NULL;
    AUTO(download_close) struct client_download download = {.file.fd = -1};
    if (!as_tar && call_has(call, "exclude"))
        return err_wrong_call(e, "--exclude is for a directory, so add --tar");
    if (download_name(target, from->path, as_tar, &path, e) < 0 ||
        argument_to_json(as_tar && !*from->path ? "." : from->path, "the path", &remote_path, e) <
            0)
        return err_code(e);
    AUTO_JSON json_t *body = json_pack("{s:O}", "path", remote_path);
    if (settings_read_exclusions(call, body, e) < 0 ||
        download_file_open(&download.file, path.bytes, e) < 0 || remote_open(call, from, e) < 0)
        return err_code(e);
    if (!download.file.in_place)
        download.progress = progress_start("Downloading", PROGRESS_BYTES, 0);
    struct client_request request = {.method = "POST",
                                     .path = API_PATH("/v2/sandboxes/sessions/%s/fs/%s",
                                                      envelope_session_id(from->envelope),
                                                      as_tar ? "archive" : "read"),
                                     .body = body,
                                     .state = &download,
                                     .receive = download_receive};
    if (client_perform(from->client, &request, NULL, e) < 0)
        return explain_download_failure(from, as_tar, e);
    return download_file_commit(&download.file, e);
}

static int copy(const struct call *call, struct err *e)
{
    AUTO(remote_close) struct remote_place from = {0}, to = {0};
    bool from_remote = parse_remote(call->operands[0], &from);
    if (from_remote == parse_remote(call->operands[1], &to))
        return err_wrong_call(e, "exactly one of the two must be in a sandbox, as NAME:PATH\n"
                                 "Put ./ before a local name that holds a colon.");
    if (from_remote)
        return copy_out(call, &from, call->operands[1], e);
    return (call_has(call, "tar") ? unpack_in : copy_in)(call, call->operands[0], &to, e);
}

static const struct flag copy_flags[] = {
    {"tar", .help = "the local side is a tar archive, and PATH may be a directory"},
    FLAG_EXCLUDE,
    {0},
};

static const struct command copy_commands[] = {
    {
        .name = "cp",
        .operands = "SOURCE TARGET",
        .summary = "Copy a file or a directory into a sandbox, or out of one",
        .details =
            "One of the two is NAME:PATH, where a relative PATH starts at the sandbox's\n"
            "working directory. The other is a local path, or - for standard input or output.\n"
            "If TARGET is a directory, the copy goes inside it.\n\n"
            "A download writes only the one file that you name, so a sandbox cannot choose\n"
            "names on your machine. A directory comes out as an archive, with --tar.",
        .flags = {copy_flags, tenant_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = copy,
    },
    {0},
};
REGISTER_COMMANDS(copy_commands);
