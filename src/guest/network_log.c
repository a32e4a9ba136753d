#include "guest/network_log.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "guest/channel.h"
#include "net/event_log.h"

#define MAX_EVENTS (2 * EVENT_RING_SIZE + EVENT_MAX_REFUSALS)
#define MAX_STORED_BYTES (16 * MIB)

static const char *const kinds[EVENT_KINDS][2] = {
    [EVENT_LOOKUP] = {"lookup", "allowed"},
    [EVENT_LOOKUP_REFUSED] = {"lookup", "refused"},
    [EVENT_CONNECTION_REFUSED] = {"connection", "refused"},
    [EVENT_REQUEST_TRANSFORMED] = {"request", "transformed"},
    [EVENT_REQUEST_FORWARDED] = {"request", "forwarded"},
    [EVENT_REQUEST_ANSWERED] = {"request", "answered"},
    [EVENT_REQUEST_REFUSED] = {"request", "refused"},
    [EVENT_REQUEST_FAILED] = {"request", "failed"},
};

struct gathered {
    size_t count;
    bool is_truncated;
    struct entry {
        struct network_event event;
        size_t place;
        bool is_udp;
    } entries[MAX_EVENTS];
};

static struct entry *add_entry(struct gathered *all, const struct network_event *event)
{
    all->entries[all->count] = (struct entry){*event, .place = all->count};
    return &all->entries[all->count++];
}

static void gather_ring(const struct event_ring *ring, struct gathered *all)
{
    uint64_t last = ring->added;
    all->is_truncated |= last > EVENT_RING_SIZE;
    for (uint64_t back = MIN(last, EVENT_RING_SIZE); back-- > 0;) {
        struct network_event event;
        if (event_ring_get(ring, last - back, &event) && event.kind < EVENT_KINDS)
            add_entry(all, &event);
    }
}

static void gather_refusals(const struct firewall_refusals *refusals, struct gathered *all)
{
    size_t count = *(const volatile uint32_t *)&refusals->count;
    all->is_truncated |= count >= EVENT_MAX_REFUSALS;
    for (size_t i = 0; i < MIN(count, EVENT_MAX_REFUSALS); i++) {
        const struct firewall_refusal *one = &refusals->all[i];
        const struct network_event event = {one->at, one->address, EVENT_CONNECTION_REFUSED,
                                            .port = one->port, .reason = "the policy forbids it"};
        add_entry(all, &event)->is_udp = one->protocol == IPPROTO_UDP;
    }
}

static int by_time(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return a->event.at != b->event.at ? (a->event.at < b->event.at ? -1 : 1)
                                      : (a->place > b->place) - (a->place < b->place);
}

static json_t *text_of(const char *text, size_t size)
{
    return *text ? json_string_lossy(text, strnlen(text, size)) : NULL;
}

#define TEXT_OF(array) text_of(array, sizeof(array))

static json_t *number_of(unsigned number)
{
    return number ? json_integer(number) : NULL;
}

static json_t *entry_json(const struct entry *entry)
{
    static const char *const chosen_by_guest[] = {"name", "protocol", "address",
                                                  "port", "method",   "path"};
    const struct network_event *event = &entry->event;
    bool is_connection = event->kind == EVENT_CONNECTION_REFUSED;
    char address[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &(uint32_t){htonl(event->address)}, address, sizeof address);
    AUTO_JSON json_t *object = json_pack(
        "{sI ss ss so* ss* ss* so* so* so* so* so* so* s[]}", "at", (json_int_t)event->at, "type",
        kinds[event->kind][0], "outcome", kinds[event->kind][1], "name", TEXT_OF(event->name),
        "protocol",
        !is_connection  ? NULL
        : entry->is_udp ? "udp"
                        : "tcp",
        "address", is_connection ? address : NULL, "port", number_of(event->port), "method",
        TEXT_OF(event->method), "path", TEXT_OF(event->path), "status", number_of(event->status),
        "secrets", TEXT_OF(event->secrets), "reason", TEXT_OF(event->reason), "guestReported");
    for (size_t i = 0; i < COUNT_OF(chosen_by_guest); i++) {
        if (json_object_get(object, chosen_by_guest[i]) &&
            json_array_append_new(json_object_get(object, "guestReported"),
                                  json_string(chosen_by_guest[i])) < 0)
            return NULL;
    }
    return TAKE(object);
}

static json_t *new_log(bool is_truncated)
{
    return json_pack("{s[] sb}", "events", "truncated", is_truncated);
}

json_t *network_log_decode(const struct event_log *log)
{
    AUTO_FREE struct gathered *all = malloc(sizeof *all);
    if (!all)
        return NULL;
    all->count = all->is_truncated = 0;
    gather_ring(&log->lookups, all);
    gather_ring(&log->requests, all);
    gather_refusals(&log->refusals, all);
    qsort(all->entries, all->count, sizeof *all->entries, by_time);
    AUTO_JSON json_t *decoded = new_log(all->is_truncated);
    for (size_t i = 0; i < all->count; i++) {
        if (json_array_append_new(json_object_get(decoded, "events"),
                                  entry_json(&all->entries[i])) < 0)
            return NULL;
    }
    return TAKE(decoded);
}

int network_log_read(int fd, json_t **out, struct err *e)
{
    struct event_log *log = NULL;
    if (fd >= 0 && event_log_map(fd, &log, e) < 0)
        return err_code(e);
    *out = log ? network_log_decode(log) : new_log(false);
    if (log)
        event_log_unmap(log);
    return *out ? 0 : err_no_memory(e);
}

int guest_keep_network_log(struct guest *guest, int shared_fd, struct err *e)
{
    AUTO_JSON json_t *log = NULL;
    AUTO_BUF struct buf text = {0};
    if (network_log_read(shared_fd, &log, e) < 0)
        return err_code(e);
    if (json_array_size(json_object_get(log, "events")) == 0)
        return 0;
    json_append(&text, log);
    if (buf_check(&text, e) < 0)
        return err_code(e);
    return log_dir_add_file(&guest->logs, NETWORK_LOG_NAME, &text, e);
}

int network_log_load(int dir_fd, json_t **out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    if (file_read(dir_fd, NETWORK_LOG_NAME, MAX_STORED_BYTES, &text, e) < 0 && e->code != -ENOENT)
        return err_code(e);
    /* The file is not synced, so a power cut may have left only a part of it. */
    if (json_parse(buf_text(&text), text.length, out, e) < 0)
        *out = new_log(text.length > 0);
    return *out ? 0 : err_no_memory(e);
}
