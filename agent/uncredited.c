#include "agent/uncredited.h"

#include <endian.h>

enum { PIECE_HEADER_SIZE = 5 };

struct piece {
    enum wire_reply type;
    uint32_t length;
    const uint8_t *bytes;
};

static bool next_piece(struct reader *r, struct piece *out)
{
    out->type = rd_u8(r);
    out->length = rd_u32(r);
    out->bytes = rd_bytes(r, out->length);
    return !r->failed;
}

void uncredited_add(struct uncredited *output, enum wire_reply type, const void *bytes,
                    size_t length)
{
    buf_add_u8(&output->pieces, (uint8_t)type);
    buf_add_u32(&output->pieces, (uint32_t)length);
    buf_add(&output->pieces, bytes, length);
    output->end += length;
}

void uncredited_drop_before(struct uncredited *output, uint64_t offset)
{
    struct reader r = rd_over(output->pieces.bytes, output->pieces.length);
    size_t dropped = 0;
    for (struct piece piece; output->start < offset && next_piece(&r, &piece);) {
        uint64_t wanted = offset - output->start;
        if (wanted >= piece.length) {
            dropped += PIECE_HEADER_SIZE + piece.length;
            output->start += piece.length;
            continue;
        }
        /* The rest of this piece gets a header of its own, over bytes that are dropped. */
        uint32_t rest = htole32(piece.length - (uint32_t)wanted);
        dropped += wanted;
        output->pieces.bytes[dropped] = (char)piece.type;
        memcpy(output->pieces.bytes + dropped + 1, &rest, sizeof rest);
        output->start = offset;
    }
    if (dropped > 0)
        buf_consume(&output->pieces, dropped);
}

void uncredited_send(const struct uncredited *output, struct host_link *link, uint32_t stream)
{
    struct reader r = rd_over(output->pieces.bytes, output->pieces.length);
    for (struct piece piece; next_piece(&r, &piece);)
        link_send(link, stream, piece.type, piece.bytes, piece.length);
}

void uncredited_free(struct uncredited *output)
{
    buf_free(&output->pieces);
}
