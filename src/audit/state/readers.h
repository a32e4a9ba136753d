/* readers.h: what the readers of each kind of place share. Private to this folder. */
#pragma once

#include "audit/state/state.h"

/* Gives a whole value to the visitor. */
void state_give(struct state_reader *reader, const struct state_place *place, const void *bytes,
                size_t length);
/* Notes a file or table that could not be read at all. */
void state_note_unopened(struct state_reader *reader, const char *place, const char *why);

int state_read_path(struct state_reader *reader, const char *path, struct err *e);
/* `header` is the file's first 20 bytes. */
int state_read_sqlite(struct state_reader *reader, const char *path, const uint8_t *header,
                      struct err *e);
int state_read_postgres(struct state_reader *reader, const char *url, struct err *e);
