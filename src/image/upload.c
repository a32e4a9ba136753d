#include "image/upload.h"

#include <string.h>
#include <sys/param.h>

#include "base/fields.h"
#include "base/io.h"
#include "image/config.h"
#include "image/spool.h"

static int encode_next_piece(struct image_sender *s, struct err *e)
{
    const struct built_image *image = s->image;
    if (!s->started) {
        json_append(&s->encoded, image->config);
        buf_add_u8(&s->encoded, '\n');
        sparse_encode_header(&s->encoded, image->disk_size);
        s->started = true;
        return 0;
    }
    struct span disk = {.fd = image->disk_fd, .length = image->disk_size};
    s->position = span_skip_hole(disk, s->position);
    if (s->position == disk.length) {
        sparse_encode_end(&s->encoded, disk.length);
        s->ended = true;
        return 0;
    }
    uint8_t piece[128 * KIB];
    uint32_t length = (uint32_t)MIN(disk.length - s->position, sizeof(piece));
    if (io_read_at(disk.fd, piece, length, s->position) < 0)
        return err_sys(e, "reading the new disk");
    sparse_encode_data(&s->encoded, s->position, piece, length);
    s->position += length;
    return 0;
}

ssize_t image_sender_read(struct image_sender *sender, void *out, size_t size, struct err *e)
{
    while (sender->sent == sender->encoded.length) {
        if (sender->ended)
            return 0;
        buf_truncate(&sender->encoded, 0);
        sender->sent = 0;
        if (encode_next_piece(sender, e) < 0 || buf_check(&sender->encoded, e) < 0)
            return err_code(e);
    }
    size_t count = MIN(size, sender->encoded.length - sender->sent);
    memcpy(out, sender->encoded.bytes + sender->sent, count);
    sender->sent += count;
    return (ssize_t)count;
}

void image_sender_free(struct image_sender *sender)
{
    buf_free(&sender->encoded);
}

void image_receiver_init(struct image_receiver *receiver, int disk_fd)
{
    *receiver = (struct image_receiver){
        .image = {.disk_fd = disk_fd},
        .decoder = {.fd = disk_fd, .size_limit = IMAGE_DISK_MAX},
    };
}

static int parse_config(struct image_receiver *r, struct err *e)
{
    struct err why;
    if (buf_check(&r->first_line, e) < 0)
        return err_code(e);
    if (json_parse(buf_text(&r->first_line), r->first_line.length, &r->image.config, &why) < 0)
        return err_bad_request(e, "the image's config is not JSON: %s", why.text);
    return image_config_check(r->image.config, e);
}

int image_receiver_write(struct image_receiver *receiver, const void *bytes, size_t length,
                         struct err *e)
{
    if (receiver->image.config)
        return sparse_decode(&receiver->decoder, bytes, length, e);
    const char *newline = memchr(bytes, '\n', length);
    size_t in_line = newline ? (size_t)(newline - (const char *)bytes) : length;
    if (in_line > IMAGE_CONFIG_MAX_BYTES - receiver->first_line.length)
        return err_bad_request(e, "the image's config is longer than %u bytes",
                               IMAGE_CONFIG_MAX_BYTES);
    buf_add(&receiver->first_line, bytes, in_line);
    if (!newline)
        return 0;
    if (parse_config(receiver, e) < 0)
        return err_code(e);
    return sparse_decode(&receiver->decoder, newline + 1, length - in_line - 1, e);
}

int image_receiver_finish(struct image_receiver *receiver, struct err *e)
{
    if (sparse_decode_finish(&receiver->decoder, e) < 0)
        return err_code(e);
    receiver->image.disk_size = receiver->decoder.disk_size;
    return image_check_disk_size(receiver->image.disk_size, e);
}

void image_receiver_free(struct image_receiver *receiver)
{
    built_image_free(&receiver->image);
    buf_free(&receiver->first_line);
}
