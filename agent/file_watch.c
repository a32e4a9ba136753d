#include "agent/file_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>

#include "agent/file_report.h"
#include "agent/tree.h"
#include "base/buf.h"
#include "base/path.h"
#include "base/text.h"

#define WANTED (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR)

struct watch {
    int fd;
    const char *top;
    bool is_recursive, with_details;
    struct buf paths; /* a char * for each watch descriptor, which the kernel counts up from 1 */
};

static char **path_slot(struct watch *watch, int descriptor)
{
    while (watch->paths.length <= (size_t)descriptor * sizeof(char *) && !watch->paths.failed)
        buf_add(&watch->paths, &(char *){NULL}, sizeof(char *));
    return watch->paths.failed ? NULL : (char **)(void *)watch->paths.bytes + descriptor;
}

static void report(const struct watch *watch, enum file_change change, const char *path)
{
    const char *name = path + strlen(watch->top);
    bool is_there = change != FILE_REMOVED && change != FILE_RENAMED;
    report_change(change, name + (*name == '/'), watch->with_details && is_there ? path : NULL);
}

/*
 * A new directory may have been filled before its watch began, so `is_new` reports what it holds.
 */
static int add_directory(struct watch *watch, const char *path, bool is_new, unsigned depth,
                         struct err *e)
{
    AUTO(listing_free) struct dir_listing listing = {0};
    int descriptor = inotify_add_watch(watch->fd, path, WANTED | (depth ? IN_DONT_FOLLOW : 0));
    if (descriptor < 0 && errno == ENOSPC)
        return err_set(e, -EINVAL, "there are too many directories to watch");
    if (descriptor < 0)
        return depth ? 0 : err_sys(e, "cannot watch %.300s", path);
    char **slot = path_slot(watch, descriptor);
    if (slot)
        free(*slot);
    if (!slot || !(*slot = strdup(path)))
        return err_no_memory(e);

    AUTO_FD int fd = watch->is_recursive && depth < FILE_MAX_DEPTH
                         ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                         : -1;
    if (fd < 0 || listing_read(fd, &listing) < 0)
        return 0;
    for (int i = 0; i < listing.count; i++) {
        const struct dirent *entry = listing.entries[i];
        char inner[PATH_MAX];
        if (path_join_clean(path, entry->d_name, inner, e) < 0)
            return err_code(e);
        if (is_new)
            report(watch, FILE_CREATED, inner);
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
            add_directory(watch, inner, is_new, depth + 1, e) < 0)
            return err_code(e);
    }
    return 0;
}

/*
 * A directory that has moved may have left the tree. If not, it is added again under its new name.
 */
static void forget_beneath(struct watch *watch, const char *path)
{
    for (int descriptor = 0; (size_t)descriptor < watch->paths.length / sizeof(char *);
         descriptor++) {
        char **slot = path_slot(watch, descriptor);
        const char *rest = slot && *slot ? text_after(*slot, path) : NULL;
        if (rest && (*rest == '\0' || *rest == '/')) {
            inotify_rm_watch(watch->fd, descriptor);
            free(TAKE(*slot));
        }
    }
}

static enum file_change change_of(uint32_t mask)
{
    return mask & (IN_CREATE | IN_MOVED_TO) ? FILE_CREATED
           : mask & IN_MODIFY               ? FILE_WRITTEN
           : mask & IN_DELETE               ? FILE_REMOVED
           : mask & IN_MOVED_FROM           ? FILE_RENAMED
                                            : FILE_MODE_CHANGED;
}

static int take_event(struct watch *watch, const struct inotify_event *event, struct err *e)
{
    char path[PATH_MAX];
    if (event->mask & IN_Q_OVERFLOW)
        return err_set(e, -EOVERFLOW, "changes came faster than they were read, and some are lost");
    char **directory = path_slot(watch, event->wd);
    if (directory && (event->mask & IN_IGNORED))
        free(TAKE(*directory));
    if (!directory || !*directory || event->len == 0)
        return 0;
    if (path_join_clean(*directory, event->name, path, e) < 0)
        return err_code(e);
    enum file_change change = change_of(event->mask);
    report(watch, change, path);
    if (!watch->is_recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (change == FILE_RENAMED)
        forget_beneath(watch, path);
    return change == FILE_CREATED ? add_directory(watch, path, event->mask & IN_CREATE, 1, e) : 0;
}

static int take_events(struct watch *watch, struct err *e)
{
    static _Alignas(struct inotify_event) char events[64 << 10];
    ssize_t length = read(watch->fd, events, sizeof events);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)(events + at);
        if (take_event(watch, event, e) < 0)
            return err_code(e);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return 0;
}

int watch_directory(const char *path, const struct account *user, bool is_recursive,
                    bool with_details, struct err *e)
{
    static struct watch watch;
    watch = (struct watch){inotify_init1(IN_NONBLOCK | IN_CLOEXEC), path, is_recursive,
                           .with_details = with_details};
    if (watch.fd < 0)
        return err_sys(e, "cannot watch %.300s", path);
    if (add_directory(&watch, path, false, 0, e) < 0)
        return err_code(e);
    report_begin(user);
    struct pollfd watched[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = watch.fd, .events = POLLIN}};
    while (report_flush(e) == 0) {
        char request;
        poll(watched, COUNT_OF(watched), -1);
        if (watched[0].revents && read(STDIN_FILENO, &request, 1) <= 0)
            return 0;
        if (take_events(&watch, e) < 0)
            break;
        if (watched[0].revents)
            report_mark();
    }
    return err_code(e);
}
