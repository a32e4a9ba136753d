#include "net/dns.h"

#include <ctype.h>
#include <string.h>

#include "base/reader.h"
#include "base/text.h"

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define FLAG_CODE 0x000f
#define NAME_IN_QUESTION (NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)
#define ADDRESS_RECORD_SIZE (2 + NS_RRFIXEDSZ + 4)
#define LONGEST_LIFETIME 60

#define rd_be16(r) __builtin_bswap16(rd_u16(r))
#define rd_be32(r) __builtin_bswap32(rd_u32(r))
#define buf_add_be16(b, value) buf_add_u16(b, __builtin_bswap16(value))
#define buf_add_be32(b, value) buf_add_u32(b, __builtin_bswap32(value))

/* Returns false for a name that text cannot render, such as one with a dot inside a label. */
static bool read_name(struct reader *r, char name[static DOMAIN_SIZE])
{
    bool faithful = true;
    size_t used = 0;
    for (size_t length; (length = rd_u8(r)) > 0;) {
        const uint8_t *label = rd_bytes(r, length);
        if (!label || length > NS_MAXLABEL || length >= DOMAIN_SIZE - used) {
            r->failed = true;
            break;
        }
        faithful &= !memchr(label, '.', length) && !memchr(label, '\0', length);
        for (size_t i = 0; i < length; i++)
            name[used++] = (char)tolower(label[i]);
        name[used++] = '.';
    }
    name[used ? used - 1 : 0] = '\0';
    return faithful && domain_is_valid(name);
}

int dns_read_query(const void *bytes, size_t length, struct dns_query *out)
{
    struct reader r = rd_over(bytes, length);
    *out = (struct dns_query){.id = rd_be16(&r)};
    out->flags = rd_be16(&r);
    uint16_t questions = rd_be16(&r);
    rd_bytes(&r, 3 * sizeof(uint16_t));
    if (r.failed || out->flags & FLAG_REPLY)
        return -EBADMSG;
    if (out->flags & FLAG_OPCODE)
        return ns_r_notimpl;
    struct reader question = r;
    bool valid = read_name(&r, out->name);
    out->type = rd_be16(&r);
    uint16_t class = rd_be16(&r);
    if (r.failed || questions != 1)
        return ns_r_formerr;
    out->question_length = question.left - r.left;
    rd_copy(&question, out->question, out->question_length);
    if (class != ns_c_in)
        return ns_r_notimpl;
    return valid ? ns_r_noerror : ns_r_nxdomain;
}

void dns_write_query(struct buf *out, const char *name)
{
    const uint16_t header[] = {0, FLAG_RECURSION_DESIRED, 1, 0, 0, 0};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buf_add_be16(out, header[i]);
    for (size_t length; (length = strcspn(name, ".")) > 0; name += length + (name[length] == '.')) {
        buf_add_u8(out, (uint8_t)length);
        buf_add(out, name, length);
    }
    buf_add_u8(out, 0);
    buf_add_be16(out, ns_t_a);
    buf_add_be16(out, ns_c_in);
}

/* A pointer ends a name, and is never followed. */
static void skip_name(struct reader *r)
{
    size_t length;
    while ((length = rd_u8(r)) > 0 && length <= NS_MAXLABEL)
        rd_bytes(r, length);
    if (length >= NS_CMPRSFLGS)
        rd_bytes(r, 1);
    else if (length > 0)
        r->failed = true;
}

static void read_record(struct reader *r, struct dns_answer *answer)
{
    skip_name(r);
    uint16_t type = rd_be16(r), class = rd_be16(r);
    uint32_t lifetime = rd_be32(r);
    size_t length = rd_be16(r);
    if (lifetime < answer->lifetime)
        answer->lifetime = lifetime;
    if (type == ns_t_a && class == ns_c_in && length == 4 &&
        answer->address_count < LOOKUP_MAX_ADDRESSES)
        answer->addresses[answer->address_count++] = rd_be32(r);
    else
        rd_bytes(r, length);
}

int dns_read_answer(const void *bytes, size_t length, const struct dns_query *query,
                    struct dns_answer *out)
{
    struct reader r = rd_over(bytes, length);
    char name[DOMAIN_SIZE];
    rd_bytes(&r, sizeof query->id);
    uint16_t flags = rd_be16(&r), questions = rd_be16(&r), records = rd_be16(&r);
    rd_bytes(&r, 2 * sizeof(uint16_t));
    if (!(flags & FLAG_REPLY) || questions != 1 || !read_name(&r, name) ||
        !text_equal(name, query->name) || rd_be16(&r) != query->type || rd_be16(&r) != ns_c_in)
        return -EBADMSG;
    *out = (struct dns_answer){.code = flags & FLAG_CODE,
                               .records = r.at,
                               .record_count = records,
                               .lifetime = LONGEST_LIFETIME};
    for (; records > 0 && !r.failed; records--)
        read_record(&r, out);
    out->records_length = (size_t)(r.at - out->records);
    return r.failed ? -EBADMSG : 0;
}

static void write_addresses(struct buf *out, const struct dns_answer *answer)
{
    for (size_t i = 0; i < answer->address_count; i++) {
        buf_add_be16(out, NAME_IN_QUESTION);
        buf_add_be16(out, ns_t_a);
        buf_add_be16(out, ns_c_in);
        buf_add_be32(out, answer->lifetime);
        buf_add_be16(out, 4);
        buf_add_be32(out, answer->addresses[i]);
    }
}

void dns_write_reply(struct buf *out, const struct dns_query *query,
                     const struct dns_answer *answer, size_t limit)
{
    bool addresses = query->type == ns_t_a;
    size_t room = limit - NS_HFIXEDSZ - query->question_length;
    struct dns_answer fitted = *answer;
    /* Some of a name's addresses are as good as all, and not every client can use TCP. */
    if (fitted.address_count > room / ADDRESS_RECORD_SIZE)
        fitted.address_count = (uint16_t)(room / ADDRESS_RECORD_SIZE);
    bool truncated = !addresses && answer->records_length > room;
    uint16_t count = addresses ? fitted.address_count : answer->record_count;
    buf_add_be16(out, query->id);
    buf_add_be16(out, FLAG_REPLY | FLAG_RECURSION_AVAILABLE | (truncated ? FLAG_TRUNCATED : 0) |
                          (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)) | answer->code);
    buf_add_be16(out, query->question_length > 0);
    buf_add_be16(out, truncated ? 0 : count);
    buf_add_u32(out, 0);
    buf_add(out, query->question, query->question_length);
    /* The question is as long as upstream's, so the pointers within the records still hold. */
    if (addresses)
        write_addresses(out, &fitted);
    else if (!truncated && answer->records_length)
        buf_add(out, answer->records, answer->records_length);
}
