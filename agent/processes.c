#include "agent/processes.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"

#define FIRST_MARK (UINT64_C(1) << 40)

/* A killed process cannot fork, so a round finds only those that were born during the last one. */
enum { MAX_ROUNDS = 64, MAX_PROC_FILE = 64 << 10 };

struct process_entry {
    pid_t pid, parent;
    bool is_chosen;
};

struct process_table {
    struct buf storage;
    struct process_entry *entries;
    size_t count;
};

static void table_free(struct process_table *table)
{
    buf_free(&table->storage);
}

/* Returns the number after `label` in one of the process's files, or -1. */
static int64_t read_figure(pid_t pid, const char *file, const char *label)
{
    struct err gone;
    char path[48];
    AUTO_BUF struct buf text = {0};
    TEXT_FORMAT(path, "/proc/%d/%s", pid, file);
    file_read(AT_FDCWD, path, MAX_PROC_FILE, &text, &gone);
    const char *at = strstr(buf_text(&text), label);
    return at ? strtoll(at + strlen(label), NULL, 10) : -1;
}

static int add_entry(void *context, int dir_fd, const char *name, struct err *e)
{
    uint64_t pid;
    if (text_to_u64(name, &pid) && pid != 1 && (pid_t)pid != getpid())
        buf_add(context, &(struct process_entry){.pid = (pid_t)pid}, sizeof(struct process_entry));
    return 0;
}

/* /proc lists processes in the order of their ids, and so does the table. */
static struct process_table list_processes(void)
{
    struct err ignored;
    struct process_table table = {0};
    AUTO_FD int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    dir_each(proc, add_entry, &table.storage, &ignored);
    table.entries = (void *)table.storage.bytes;
    table.count = table.storage.length / sizeof *table.entries;
    return table;
}

static int compare_ids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool has_chosen(const struct process_table *table, pid_t pid)
{
    const struct process_entry *entry =
        table->count ? bsearch(&pid, table->entries, table->count, sizeof *entry, compare_ids)
                     : NULL;
    return entry && entry->is_chosen;
}

/* sudo resets the limits and may start a session, which leaves only the parent to go by. */
static void choose_command(struct process_table *table, pid_t leader, uint32_t stream)
{
    struct process_entry *end = table->entries + table->count;
    for (struct process_entry *entry = table->entries; entry < end; entry++) {
        entry->parent = (pid_t)read_figure(entry->pid, "status", "\nPPid:");
        entry->is_chosen =
            getsid(entry->pid) == leader ||
            read_figure(entry->pid, "limits", "Max file locks") == (int64_t)(FIRST_MARK + stream);
    }
    for (bool grew = true; grew;) {
        grew = false;
        for (struct process_entry *entry = table->entries; entry < end; entry++) {
            if (!entry->is_chosen && has_chosen(table, entry->parent))
                grew = entry->is_chosen = true;
        }
    }
}

static void kill_command(pid_t leader, uint32_t stream)
{
    AUTO(table_free) struct process_table killed = {0};
    for (int round = 0, fresh = 1; fresh > 0 && round < MAX_ROUNDS; round++) {
        struct process_table table = list_processes();
        choose_command(&table, leader, stream);
        fresh = 0;
        for (size_t i = 0; i < table.count; i++) {
            const struct process_entry *entry = &table.entries[i];
            if (entry->is_chosen && kill(entry->pid, SIGKILL) == 0)
                fresh += !has_chosen(&killed, entry->pid);
        }
        kill(-leader, SIGKILL);
        table_free(&killed);
        killed = table;
    }
}

static void signal_session(pid_t leader, int number)
{
    AUTO(table_free) struct process_table table = list_processes();
    for (size_t i = 0; i < table.count; i++) {
        pid_t pid = table.entries[i].pid;
        if (getsid(pid) == leader && getpgid(pid) != leader)
            kill(pid, number);
    }
    kill(-leader, number);
}

void processes_mark(uint32_t stream)
{
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){FIRST_MARK + stream, RLIM_INFINITY});
}

void processes_signal_command(pid_t leader, uint32_t stream, int number)
{
    if (number == SIGKILL)
        kill_command(leader, stream);
    else
        signal_session(leader, number);
}

/* Neither a zombie nor a thread of the kernel has memory of its own. */
size_t processes_count_others(void)
{
    AUTO(table_free) struct process_table table = list_processes();
    size_t count = 0;
    for (size_t i = 0; i < table.count; i++)
        count += read_figure(table.entries[i].pid, "status", "\nVmSize:") >= 0;
    return count;
}

static bool all_are_ours;

void processes_own_all(void)
{
    all_are_ours = true;
}

bool processes_signal_others(int number)
{
    if (all_are_ours)
        kill(-1, number);
    return all_are_ours;
}
