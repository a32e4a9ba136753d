/*
 * upload.h: a built image on its way from the command line to the daemon.
 *
 * The body is the config as one line of JSON, then the disk as a sparse stream.
 */
#pragma once

#include <sys/types.h>

#include "base/sparse_stream.h"
#include "image/build.h"

/* Set `image` and zero the rest. */
struct image_sender {
    const struct built_image *image;
    struct buf encoded;
    size_t sent; /* of `encoded` */
    uint64_t position;
    bool started, ended;
};

/* Returns the count of the body's next bytes, 0 at its end, or a negative errno. */
ssize_t image_sender_read(struct image_sender *sender, void *out, size_t size, struct err *e);
void image_sender_free(struct image_sender *sender);

struct image_receiver {
    struct built_image image;
    struct buf first_line;
    struct sparse_decoder decoder;
};

/* Takes `disk_fd`, an empty file. */
void image_receiver_init(struct image_receiver *receiver, int disk_fd);
int image_receiver_write(struct image_receiver *receiver, const void *bytes, size_t length,
                         struct err *e);
/* Refuses a truncated body. After a success, `image` is whole. */
int image_receiver_finish(struct image_receiver *receiver, struct err *e);
void image_receiver_free(struct image_receiver *receiver);
