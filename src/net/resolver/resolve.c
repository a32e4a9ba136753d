#include "net/resolver/resolve.h"

#include <string.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/message.h"
#include "base/text.h"
#include "net/dns.h"

/* The supervisor's time is not charged to the sandbox, so its share is fixed here. */
#define SUPERVISOR_CALL_INTERVAL_MS 2
#define SUPERVISOR_BURST_MS SECOND_MS

static void ask_supervisor(const struct asker *asker, const char *name,
                           const struct dns_answer *answer, struct lookup_reply *out)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int64_t due;
    struct lookup lookup = {.for_proxy = asker->is_proxy, .count = answer->address_count};
    struct err e;
    TEXT_COPY(lookup.name, name);
    memcpy(lookup.addresses, answer->addresses, sizeof lookup.addresses);

    LOCKED(&mutex);
    int64_t now = clock_steady_ms();
    due = (due > now - SUPERVISOR_BURST_MS ? due : now - SUPERVISOR_BURST_MS) +
          SUPERVISOR_CALL_INTERVAL_MS;
    if (due > now)
        clock_sleep_ms(due - now);
    if (message_send(LOOKUP_SUPERVISOR_FD, &lookup, sizeof lookup, NULL, &e) < 0 ||
        message_receive(LOOKUP_SUPERVISOR_FD, out, sizeof(*out), NULL, &e) != sizeof(*out))
        _exit(EXIT_FAILURE);
}

/* AAAA would lead nowhere, and PTR would let a guest list the operator's machines. */
static bool is_looked_up(uint16_t type)
{
    return type == ns_t_a || type == ns_t_cname || type == ns_t_mx || type == ns_t_txt ||
           type == ns_t_srv || type == ns_t_ns || type == ns_t_soa || type == ns_t_caa;
}

/* The query is built here: only the name and the type of the guest's query go upstream. */
static bool ask_upstream(res_state upstream, const struct dns_query *query,
                         uint8_t received[static NS_MAXMSG], struct dns_answer *out)
{
    uint8_t sent[NS_PACKETSZ];
    int length = res_nmkquery(upstream, ns_o_query, query->name, ns_c_in, query->type, NULL, 0,
                              NULL, sent, sizeof sent);
    if (length < 0)
        return false;
    random_fill(sent, sizeof query->id);
    length = res_nsend(upstream, sent, length, received, NS_MAXMSG);
    return length > 0 && length <= NS_MAXMSG &&
           dns_read_answer(received, (size_t)length, query, out) == 0;
}

/* Clients ask for AAAA beside each A, and one entry is enough for both. */
static void note_lookup(const struct asker *asker, const struct dns_query *query, bool allowed)
{
    struct network_event event = {.kind = allowed ? EVENT_LOOKUP : EVENT_LOOKUP_REFUSED};
    TEXT_COPY(event.name, query->name);
    if (!asker->is_proxy && is_looked_up(query->type))
        event_ring_add(asker->log, &event);
}

static struct dns_answer find_answer(res_state upstream, const struct asker *asker,
                                     const struct dns_query *query,
                                     uint8_t received[static NS_MAXMSG])
{
    struct dns_answer answer = {0};
    struct lookup_reply reply;
    ask_supervisor(asker, query->name, &answer, &reply);
    note_lookup(asker, query, reply.allowed);
    /* On "refused", some clients retry until they time out. */
    if (!reply.allowed)
        return (struct dns_answer){.code = ns_r_nxdomain};
    if (!is_looked_up(query->type))
        return answer;
    if (!ask_upstream(upstream, query, received, &answer))
        return (struct dns_answer){.code = ns_r_servfail};
    if (query->type == ns_t_a && answer.address_count > 0) {
        ask_supervisor(asker, query->name, &answer, &reply);
        answer.address_count = reply.count;
        memcpy(answer.addresses, reply.addresses, sizeof answer.addresses);
    }
    return answer;
}

void resolve(res_state upstream, const struct asker *asker, const void *bytes, size_t length,
             struct buf *reply)
{
    uint8_t received[NS_MAXMSG];
    struct dns_query query;
    int code = dns_read_query(bytes, length, &query);
    if (code < 0)
        return;
    struct dns_answer answer = {.code = (ns_rcode)code};
    if (code == ns_r_noerror)
        answer = find_answer(upstream, asker, &query, received);
    dns_write_reply(reply, &query, &answer, asker->longest_reply);
}
