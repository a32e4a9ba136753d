#include "guest/frame.h"

#include "guest/boundary.h"

static int decode_field(const struct crossing *field, struct reader *payload, struct frame *out,
                        struct err *e)
{
    size_t measure = 0;
    if (field->wire.encoding == ENCODED_AS_NUMBER)
        measure = out->number = rd_u32(payload);
    else if (field->wire.encoding == ENCODED_AS_HEARSAY)
        measure = payload->left;
    if (payload->failed || measure < field->wire.least || measure > field->wire.most)
        return err_set(e, -EBADMSG, "%s is missing or out of bounds", field->name);
    if (field->wire.encoding == ENCODED_AS_HEARSAY && !hearsay_hear(out->said, payload, measure))
        return err_no_memory(e);
    return 0;
}

static int decode_payload(uint8_t type, struct reader *payload, struct frame *out, struct err *e)
{
    bool listed = false;
    const struct crossing *row;
    for (size_t i = 0; (row = boundary_row(i)); i++) {
        if (row->path != PATH_FRAME || row->wire.frame != type)
            continue;
        listed = true;
        out->type = row->wire.frame;
        if (decode_field(row, payload, out, e) < 0)
            return err_code(e);
    }
    if (!listed)
        return err_set(e, -EBADMSG, "a frame is of no listed type");
    return rd_finish(payload) < 0 ? err_set(e, -EBADMSG, "a frame has an unlisted field") : 0;
}

ssize_t frame_decode(const void *bytes, size_t length, struct frame *out, struct err *e)
{
    struct reader r = rd_over(bytes, length);
    out->stream = rd_u32(&r);
    uint8_t type = rd_u8(&r);
    uint32_t size = rd_u32(&r);
    if (size > WIRE_MAX_DATA)
        return err_set(e, -EBADMSG, "a frame is longer than %d bytes", WIRE_MAX_DATA);
    struct reader payload = rd_over(rd_bytes(&r, size), size);
    if (r.failed)
        return 0;
    out->number = 0;
    hearsay_forget(out->said);
    return decode_payload(type, &payload, out, e) < 0 ? err_code(e) : (ssize_t)(length - r.left);
}
