#include "image/pull.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "image/spool.h"

#define TRANSPORT "docker://"
#define WATCH_INTERVAL_MS 100

struct pull_download {
    char directory[PATH_MAX];
};

static void download_remove(struct pull_download *download)
{
    AUTO_FD int parent = open(temporary_directory(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct err ignored;
    file_remove_tree(parent, strrchr(download->directory, '/') + 1, &ignored);
}

static int wait_watched(struct process *process, const struct watcher *watcher, struct err *e)
{
    for (;;) {
        int status = process_wait(process, clock_steady_ms() + WATCH_INTERVAL_MS, e);
        if (status != -ETIMEDOUT)
            return status;
        if (watcher_advance(watcher, 0, e) < 0)
            return err_code(e);
    }
}

/* The last line of skopeo's log says why it gave up, and may quote the registry. */
static int report_failure(int log_fd, struct err *e)
{
    AUTO_BUF struct buf log = {0};
    if (lseek(log_fd, 0, SEEK_SET) < 0 || file_read_fd(log_fd, MIB, &log, e) < 0 || !log.length)
        return err_set(e, -EIO, "skopeo failed");
    if (log.bytes[log.length - 1] == '\n')
        buf_truncate(&log, log.length - 1);
    const char *line = strrchr(log.bytes, '\n');
    line = line ? line + 1 : log.bytes;
    const char *message = strstr(line, "msg=");
    message = message ? message + strlen("msg=") : line;

    AUTO_BUF struct buf unquoted = {0};
    char shown[600];
    for (; *message; message++)
        if (*message != '"' && *message != '\\')
            buf_add_u8(&unquoted, (uint8_t)*message);
    return err_set(e, -EIO, "skopeo: %s",
                   text_escape(shown, sizeof(shown), buf_text(&unquoted), unquoted.length));
}

/* skopeo refuses a tag beside a digest. Docker lets the digest decide, so the tag is left out. */
static void name_source(const char *reference, struct buf *out)
{
    const char *name = text_after(reference, TRANSPORT);
    name = name ? name : reference;
    const char *digest = strchrnul(name, '@'), *tag = digest;
    /* A colon before the last slash belongs to the registry's port. */
    for (const char *at = name; *digest && at < digest; at++) {
        if (*at == ':' || *at == '/')
            tag = *at == ':' ? at : digest;
    }
    buf_format(out, TRANSPORT "%.*s%s", (int)(tag - name), name, digest);
}

static int run_skopeo(const struct image_recipe *recipe, bool insecure, const char *directory,
                      struct err *e)
{
    AUTO_BUF struct buf from = {0}, to = {0};
    name_source(recipe->source, &from);
    buf_format(&to, "oci:%s:pulled", directory);
    AUTO_FD int log_fd = temporary_file_open(e);
    if (log_fd < 0 || buf_check(&from, e) < 0 || buf_check(&to, e) < 0)
        return err_code(e);

    /* Without the last flag, registries.conf decides. A layout cannot hold signatures. */
    const char *argv[] = {"skopeo",
                          "copy",
                          "--quiet",
                          "--retry-times=2",
                          "--remove-signatures",
                          from.bytes,
                          to.bytes,
                          insecure ? "--src-tls-verify=false" : NULL,
                          NULL};
    int fds[] = {-1, log_fd, log_fd};
    struct process_spec spec = {.argv = argv, .fds = fds, .fd_count = COUNT_OF(fds)};
    AUTO(process_end) struct process skopeo = {0};
    if (process_start(&spec, &skopeo, e) < 0)
        return err_wrap(e, "the package skopeo is needed");
    int status = wait_watched(&skopeo, &recipe->reading, e);
    return status <= 0 ? status : report_failure(log_fd, e);
}

int image_pull(const struct image_recipe *recipe, bool insecure, struct built_image *out,
               struct err *e)
{
    char pattern[PATH_MAX];
    TEXT_FORMAT(pattern, "%s/firsthand-pull-XXXXXX", temporary_directory());
    if (!mkdtemp(pattern))
        return err_sys(e, "making a directory in %s", temporary_directory());
    AUTO(download_remove) struct pull_download download = {0};
    TEXT_COPY(download.directory, pattern);
    if (run_skopeo(recipe, insecure, download.directory, e) < 0)
        return err_code(e);
    struct image_recipe from_layout = *recipe;
    from_layout.source = download.directory;
    return image_build(&from_layout, out, e);
}
