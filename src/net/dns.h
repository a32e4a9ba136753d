/* dns.h: as much of the DNS wire format as the resolver needs. Both decoders take any bytes. */
#pragma once

#include <arpa/nameser.h>

#include "base/buf.h"
#include "net/lookup.h"

struct dns_query {
    uint16_t id, flags, type;
    char name[DOMAIN_SIZE];                       /* in lower case */
    uint8_t question[NS_MAXCDNAME + NS_QFIXEDSZ]; /* as it was sent, to be echoed */
    size_t question_length;
};

/*
 * Returns ns_r_noerror for a question about a valid name, another code to reply with, or -EBADMSG
 * for what deserves no reply. Whatever follows the question, such as EDNS options, is dropped.
 */
int dns_read_query(const void *bytes, size_t length, struct dns_query *out);

/* Appends a query for the addresses of a valid name in lower case. */
void dns_write_query(struct buf *out, const char *name);

struct dns_answer {
    ns_rcode code;
    const uint8_t *records; /* the answer section, inside the bytes that were read */
    size_t records_length;
    uint16_t record_count, address_count;
    uint32_t addresses[LOOKUP_MAX_ADDRESSES]; /* the first of its A records */
    uint32_t lifetime;                        /* the shortest of all, in seconds */
};

/* Returns 0, or -EBADMSG if this is not a well-formed answer to the query's question. */
int dns_read_answer(const void *bytes, size_t length, const struct dns_query *query,
                    struct dns_answer *out);

/*
 * Appends the reply: one A record for each address if the query asked for those, else the records
 * as they are. If that would take more than `limit` bytes, the reply says to ask again over TCP.
 */
void dns_write_reply(struct buf *out, const struct dns_query *query,
                     const struct dns_answer *answer, size_t limit);
