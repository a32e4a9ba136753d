/* readers.h: what the readers of each kind of place share. Private to this folder. */
#pragma once

#include "audit/state/state.h"

/* Bytes that are read once: first those of `head`, and then those that `more` gives. */
struct byte_stream {
    const uint8_t *head;
    size_t head_length;
    /* Returns a count, which is 0 at the end. It is NULL if `head` is all there is. */
    ssize_t (*more)(void *context, void *out, size_t size, struct err *e);
    void *context;
    int fd; /* a file of the same bytes, for formats that seek; 0 if there is none */
};

/* Fills `out`, unless the stream ends or fails first. `got` is set in either case. */
int stream_fill(struct byte_stream *stream, void *out, size_t size, size_t *got, struct err *e);

/* These give a value to the visitor as it is. */
void state_give(struct state_reader *reader, const struct state_place *place, const void *bytes,
                size_t length);
int state_give_stream(struct state_reader *reader, const struct state_place *place,
                      struct byte_stream *stream, struct err *e);
/* `size` is 0 unless holes make it up, since the contents already show it. */
void state_give_attributes(struct state_reader *reader, const struct state_place *of, mode_t mode,
                           time_t modified, off_t size);

/* The first notes what could not be unpacked, and the second what could not be read at all. */
void state_note_unread(struct state_reader *reader, const char *place, const char *why);
void state_note_unopened(struct state_reader *reader, const char *place, const char *why);

/* Gives a value from a database, and what it unpacks to. */
typedef void value_reader(struct state_reader *reader, const struct state_place *place,
                          const void *bytes, size_t length);
value_reader state_read_value;
/* The same for a regular file. */
int state_read_file(struct state_reader *reader, const char *path, int fd, struct err *e);

int state_read_path(struct state_reader *reader, const char *path, struct err *e);
int state_read_postgres(struct state_reader *reader, const char *url, struct err *e);
int state_read_redis(struct state_reader *reader, const char *url, struct err *e);

/* `header` is the file's first 20 bytes. */
int state_read_sqlite(struct state_reader *reader, const char *path, const uint8_t *header,
                      value_reader *read_value, struct err *e);
/* Reads a database that is in memory, and changes its header. */
int state_read_sqlite_image(struct state_reader *reader, const char *name, struct buf *image,
                            value_reader *read_value, struct err *e);
