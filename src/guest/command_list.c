#include "guest/command_list.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/command_log.h"

enum { LIST_BYTES = 16 << 20, BATCH_SIZE = 32 << 10 };

struct listed {
    uint32_t sequence, facts_length;
    char id[ID_SIZE];
};

struct command_list {
    int dir_fd;
    size_t total;
    size_t left; /* of `page`, which is given from its end */
    bool opened, needs_comma;
    int log_fd; /* of the command that is being given, or -1 */
    struct command_log_summary summary;
    uint32_t done;
    struct listed page[COMMAND_LIST_LIMIT];
};

/* Such a log was begun a moment ago, or has been cut by a loss of power. */
static bool is_left_out(const struct err *e)
{
    return e->reason || e->code == -EBADMSG;
}

/* Returns 1, or 0 if it is left out. */
static int read_entry(int dir_fd, const char *id, struct listed *out, struct err *e)
{
    struct command_log_summary summary;
    AUTO_FD int fd = log_dir_open_log(NULL, dir_fd, id, e);
    if (fd < 0 || command_log_summarise(fd, &summary, e) < 0)
        return is_left_out(e) ? 0 : err_code(e);
    *out = (struct listed){.sequence = summary.sequence, .facts_length = summary.facts_length};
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
    struct listed entry;
    int found = read_entry(dir_fd, name, &entry, e);
    if (found <= 0)
        return found;
    struct listed *slot = &list->page[entry.sequence % COMMAND_LIST_LIMIT];
    if (entry.sequence > slot->sequence)
        *slot = entry;
    list->total++;
    return 0;
}

static int latest_first(const void *a, const void *b)
{
    uint32_t first = ((const struct listed *)a)->sequence;
    uint32_t second = ((const struct listed *)b)->sequence;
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
    list->log_fd = -1;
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
    fd_drop(&list->log_fd);
    free(list);
}

/* Returns 1 if there is more of this command. */
static int begin_command(struct command_list *list, const char *id, struct buf *text, struct err *e)
{
    size_t before = text->length;
    list->done = 0;
    list->log_fd = log_dir_open_log(NULL, list->dir_fd, id, e);
    buf_add_text(text, list->needs_comma ? "," : "");
    int more = list->log_fd < 0 || command_log_summarise(list->log_fd, &list->summary, e) < 0
                   ? err_code(e)
                   : command_log_describe_more(list->log_fd, &list->summary, &list->done, text, e);
    if (more < 0 && is_left_out(e)) {
        buf_truncate(text, before);
        return 0;
    }
    list->needs_comma = true;
    return more;
}

int command_list_read(struct command_list *list, struct hearsay *out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    buf_add_text(&text, list->opened ? "" : "{\"commands\":[");
    list->opened = true;
    while (list->left > 0 && text.length < BATCH_SIZE) {
        int more = list->log_fd < 0 ? begin_command(list, list->page[list->left - 1].id, &text, e)
                                    : command_log_describe_more(list->log_fd, &list->summary,
                                                                &list->done, &text, e);
        if (more < 0 || buf_check(&text, e) < 0)
            return err_code(e);
        if (more == 0) {
            fd_drop(&list->log_fd);
            list->left--;
        }
    }
    if (list->left == 0)
        buf_format(&text, "],\"total\":%zu}", list->total);
    return text.failed || !hearsay_add_text(out, text.bytes) ? err_no_memory(e) : list->left > 0;
}
