#include "catalog/file_trim.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { PAGE_BYTES = 4096 };

struct listed_file {
    int64_t modified, cost;
    char name[NAME_MAX + 1];
};

int64_t file_trim_cost(uint64_t size)
{
    return (int64_t)((size + PAGE_BYTES - 1) / PAGE_BYTES + 1) * PAGE_BYTES;
}

static int note_file(void *list, int dir_fd, const char *name, struct err *e)
{
    struct stat about;
    if (fstatat(dir_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : err_sys(e, "measuring %s", name);
    struct listed_file file = {about.st_mtim.tv_sec * SECOND_MS + about.st_mtim.tv_nsec / 1000000,
                               .cost = file_trim_cost((uint64_t)about.st_size)};
    TEXT_COPY(file.name, name);
    buf_add(list, &file, sizeof file);
    return buf_check(list, e);
}

static int by_age(const void *first, const void *second)
{
    const struct listed_file *a = first, *b = second;
    return (a->modified > b->modified) - (a->modified < b->modified);
}

int file_trim(int dir_fd, const struct trim_limits *limits, struct trim_result *out, struct err *e)
{
    AUTO_BUF struct buf list = {0};
    if (dir_each(dir_fd, note_file, &list, e) < 0)
        return err_code(e);
    struct listed_file *files = (struct listed_file *)list.bytes;
    size_t count = list.length / sizeof *files;
    *out = (struct trim_result){.files = (int64_t)count};
    if (count > 0)
        qsort(files, count, sizeof *files, by_age);
    for (size_t i = 0; i < count; i++)
        out->bytes += files[i].cost;
    int64_t now = clock_earliest_ms();
    for (size_t i = 0; i < count; i++) {
        int64_t age = now - files[i].modified;
        bool fits = out->bytes <= limits->bytes && out->files < TRIM_MAX_FILES;
        if ((limits->min_age && age < limits->min_age) || (fits && age < limits->max_age))
            break;
        if (file_remove_tree(dir_fd, files[i].name, e) < 0)
            return err_code(e);
        out->bytes -= files[i].cost;
        out->files--;
    }
    return 0;
}
