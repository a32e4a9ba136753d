#include "base/path.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

int path_join_clean(const char *directory, const char *path, char out[static PATH_MAX],
                    struct err *e)
{
    char whole[PATH_MAX - 1];
    size_t length = 0;
    if (!TEXT_FORMAT(whole, "%s/%s", *path == '/' ? "" : directory, path))
        return err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST, "a path is longer than %zu bytes",
                          sizeof whole - 1);
    for (char *rest = whole, *part; (part = strsep(&rest, "/"));) {
        if (text_equal(part, "..") && length > 0)
            length = (size_t)((char *)memrchr(out, '/', length) - out);
        else if (*part && !text_equal(part, ".") && !text_equal(part, ".."))
            length += (size_t)snprintf(out + length, PATH_MAX - length, "/%s", part);
    }
    text_copy(out + length, PATH_MAX - length, length ? "" : "/");
    return 0;
}
