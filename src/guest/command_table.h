/*
 * command_table.h: what the host knows of a guest's running commands, in memory that outlives the
 * daemon. A change here raises CHANNEL_VERSION.
 *
 * Trust:      only daemons have it, and each value is the host's own, but for one: a guest can
 * lower a command's count of input, by saying that some never arrived. Durability: the daemon may
 * die between any two writes. So an entry is written before the guest is told what it says, and
 * counts only once it has its stream.
 */
#pragma once

#include "guest/command_log.h"
#include "guest/wire.h"

struct command_entry {
    _Atomic uint32_t stream; /* 0: vacant */
    uint32_t flags;
    char id[ID_SIZE];
    bool started, input_ended, killed;
    int64_t timer_at;
    uint64_t input_sent, output_before;
    struct command_progress progress;
};

struct command_table {
    uint8_t marker[WIRE_MARKER_SIZE];
    uint32_t last_stream_id, log_sequence;
    uint64_t reserve_used;
    _Atomic uint64_t port_ingress, port_egress; /* the bytes of all its tunnels */
    struct command_entry entries[WIRE_MAX_STREAMS];
};

/* Maps the table of `*fd`. If that is -1, it makes a new one with a new marker. */
int command_table_open(int *fd, struct command_table **out, struct err *e);
/* `table` may be NULL. */
void command_table_close(int *fd, struct command_table *table);
/* There is always one, since a guest has no more streams than the table has entries. */
struct command_entry *command_table_vacancy(struct command_table *table);
