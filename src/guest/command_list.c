#include "guest/command_list.h"

#include "base/file.h"
#include "base/text.h"

enum { LIST_BYTES = 16 << 20 };

struct listed_command {
    uint32_t sequence, facts_length;
    char id[ID_SIZE];
};

struct command_list {
    int dir_fd;
    size_t total;
    size_t left; /* of `page`, which is given from its end */
    struct listed_command page[COMMAND_LIST_LIMIT];
};

/* A log is left out if it was begun a moment ago, or was damaged by a loss of power. */
static bool is_left_out(const struct err *e)
{
    return e->reason || e->code == -EBADMSG;
}

/* Returns 1, or 0 if it is left out. */
static int read_entry(int dir_fd, const char *id, struct listed_command *out, struct err *e)
{
    struct command_log_summary summary;
    AUTO_FD int fd = log_dir_open_log(NULL, dir_fd, id, e);
    if (fd < 0 || command_log_summarise(fd, &summary, e) < 0)
        return is_left_out(e) ? 0 : err_code(e);
    *out =
        (struct listed_command){.sequence = summary.sequence, .facts_length = summary.facts_length};
    TEXT_COPY(out->id, id);
    return 1;
}

static int note_indexed(void *context, int dir_fd, const char *id, struct err *e)
{
    struct command_list *list = context;
    int found = read_entry(dir_fd, id, &list->page[list->left], e);
    list->left += found > 0;
    return found;
}

/* Sequence numbers count up, so the latest ones never share a slot. */
static int note_unindexed(void *context, int dir_fd, const char *name, struct err *e)
{
    struct command_list *list = context;
    struct listed_command entry;
    int found = read_entry(dir_fd, name, &entry, e);
    if (found <= 0)
        return found;
    struct listed_command *slot = &list->page[entry.sequence % COMMAND_LIST_LIMIT];
    if (entry.sequence > slot->sequence)
        *slot = entry;
    list->total++;
    return 0;
}

static int latest_first(const void *a, const void *b)
{
    uint32_t first = ((const struct listed_command *)a)->sequence;
    uint32_t second = ((const struct listed_command *)b)->sequence;
    return (first < second) - (first > second);
}

DEFINE_DROP(struct command_list *, command_list_close)

int command_list_open(int log_dir_fd, struct command_list **out, struct err *e)
{
    AUTO_FD int dir_fd = log_dir_fd;
    AUTO(command_list_close_drop) struct command_list *list = calloc(1, sizeof *list);
    if (!list)
        return err_no_memory(e);
    list->dir_fd = fd_take(&dir_fd);
    if (log_dir_each_latest(list->dir_fd, COMMAND_LIST_LIMIT, note_indexed, list, &list->total, e) <
            0 ||
        (list->total == 0 && dir_each(list->dir_fd, note_unindexed, list, e) < 0))
        return err_code(e);
    qsort(list->page, COMMAND_LIST_LIMIT, sizeof *list->page, latest_first);
    size_t count = 0, bytes = 0;
    while (count < COMMAND_LIST_LIMIT && list->page[count].sequence && bytes <= LIST_BYTES)
        bytes += list->page[count++].facts_length;
    list->left = count;
    *out = TAKE(list);
    return 0;
}

void command_list_close(struct command_list *list)
{
    fd_drop(&list->dir_fd);
    free(list);
}

size_t command_list_total(const struct command_list *list)
{
    return list->total;
}

int command_list_next(struct command_list *list, struct command_view **view,
                      struct command_status *status, struct err *e)
{
    while (list->left > 0) {
        AUTO_COMMAND_VIEW struct command_view *next = NULL;
        if (command_view_open_ended(list->dir_fd, list->page[--list->left].id, &next, e) == 0 &&
            command_get_status(next, status, e) == 0 && command_begin_facts(next, e) == 0) {
            *view = TAKE(next);
            return 1;
        }
        if (!is_left_out(e))
            return err_code(e);
    }
    return 0;
}
