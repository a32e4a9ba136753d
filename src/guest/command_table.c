#include "guest/command_table.h"

#include <sys/mman.h>

#include "disk/shared_memory.h"

int command_table_open(int *fd, struct command_table **out, struct err *e)
{
    bool is_new = *fd < 0;
    if (is_new && (*fd = shared_memory_make("commands", sizeof **out, e)) < 0)
        return err_code(e);
    struct command_table *table = *out = shared_memory_map(*fd, sizeof **out, e);
    if (!table)
        return err_code(e);
    if (!is_new)
        return 0;
    random_fill(table->marker, sizeof table->marker);
    for (size_t i = 0; i < sizeof table->marker; i++)
        table->marker[i] |= 0x80;
    return 0;
}

void command_table_close(int *fd, struct command_table *table)
{
    if (table)
        munmap(table, sizeof *table);
    fd_drop(fd);
}

struct command_entry *command_table_vacancy(struct command_table *table)
{
    struct command_entry *entry = table->entries;
    while (entry->stream != 0)
        entry++;
    return entry;
}
