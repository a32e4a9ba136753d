#include "agent/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/user.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/wire.h"

bool is_directory(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

int make_directories(const char *path, directory_listener *made, void *context, struct err *e)
{
    char part[PATH_MAX];
    if (is_directory(path))
        return 0;
    if (!TEXT_COPY(part, path))
        return err_set(e, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    for (size_t end = 1, length = strlen(path); end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        part[end] = '\0';
        if (mkdir(part, 0777) == 0) {
            if (made && made(context, part, e) < 0)
                return err_code(e);
        } else {
            int failure = err_sys(e, "cannot make the directory %.300s", part);
            if (!is_directory(part))
                return failure;
        }
        part[end] = path[end];
    }
    return 0;
}

int copy_contents(int from, int to)
{
    static char chunk[WIRE_MAX_DATA];
    for (;;) {
        ssize_t count = read(from, chunk, sizeof chunk);
        if (count <= 0)
            return count < 0 ? -errno : 0;
        if (io_write(to, chunk, (size_t)count) < 0)
            return -errno;
    }
}

int give_to_user(void *context, const char *path, struct err *e)
{
    const struct account *user = context;
    return lchown(path, user->uid, user->gid) < 0 ? err_sys(e, "cannot hand over %s", path) : 0;
}

void path_parent(const char *path, char out[static PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    text_format(out, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
}

int remove_path(const char *path, struct err *e)
{
    char above[PATH_MAX];
    path_parent(path, above);
    AUTO_FD int fd = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? 0 : file_remove_tree(fd, strrchr(path, '/') + 1, e);
}
