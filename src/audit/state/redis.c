/* Reads every key of a Redis server, a page at a time, with commands that only read. */
#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <stdarg.h>
#include <string.h>

#include "audit/state/readers.h"
#include "base/text.h"

enum { TIMEOUT_SECONDS = 30, DEFAULT_PORT = 6379, PAGE = 100 };

DEFINE_DROP(redisContext *, redisFree)
DEFINE_DROP(redisReply *, freeReplyObject)
DEFINE_DROP(CURLU *, curl_url_cleanup)
DEFINE_DROP(char *, curl_free)
#define AUTO_REPLY AUTO(freeReplyObject_drop)

struct redis_walk {
    struct state_reader *reader;
    redisContext *server;
    char source[48];
    const redisReply *key;
};

/* Returns NULL and fills in `e`, unless the reply is of the given type. */
static redisReply *ask(struct redis_walk *w, int type, struct err *e, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_REPLY redisReply *reply = redisvCommand(w->server, format, arguments);
    va_end(arguments);
    if (reply && reply->type == type)
        return TAKE(reply);
    if (!reply)
        (void)err_set(e, -ECONNRESET, "Redis: %s", w->server->errstr);
    else if (reply->type == REDIS_REPLY_NIL)
        (void)err_set(e, -ENOENT, "Redis: the key has gone");
    else
        (void)err_set(e, -EIO, "Redis: %s",
                      reply->type == REDIS_REPLY_ERROR ? reply->str : "an unexpected reply");
    return NULL;
}

/* `member` is the name of a hash's or a stream's field, or NULL. */
static void give(struct redis_walk *w, const redisReply *member, const redisReply *value,
                 bool continues_row)
{
    AUTO_BUF struct buf name = {0};
    buf_add_text(&name, w->key->str);
    if (member && member->str) {
        const struct state_place key = {w->key->str, w->source, STATE_NAME, false};
        state_give(w->reader, &key, member->str, member->len);
        buf_format(&name, ".%s", member->str);
    }
    w->reader->failed |= name.failed;
    const struct state_place place = {buf_text(&name), w->source, STATE_CONTENTS, continues_row};
    if (value->str)
        state_read_value(w->reader, &place, value->str, value->len);
}

static void give_fields(struct redis_walk *w, const redisReply *pairs)
{
    for (size_t i = 0; i + 1 < pairs->elements; i += 2)
        give(w, pairs->element[i], pairs->element[i + 1], false);
}

/* Both a page of a scan and an entry of a stream are a text and a list. */
static bool is_text_and_list(const redisReply *reply)
{
    return reply->elements == 2 && reply->element[0]->type == REDIS_REPLY_STRING &&
           reply->element[1]->type == REDIS_REPLY_ARRAY;
}

/* Returns the page's items, and moves the cursor, which is "0" before the first and after the last.
 */
static const redisReply *turn_page(const redisReply *page, char cursor[static 32], struct err *e)
{
    if (page && is_text_and_list(page) && text_copy(cursor, 32, page->element[0]->str))
        return page->element[1];
    if (page)
        (void)err_set(e, -EIO, "Redis: an unexpected reply");
    return NULL;
}

static int read_collection(struct redis_walk *w, const char *command, struct err *e)
{
    char cursor[32] = "0";
    do {
        AUTO_REPLY redisReply *page = ask(w, REDIS_REPLY_ARRAY, e, "%s %b %s COUNT %d", command,
                                          w->key->str, w->key->len, cursor, PAGE);
        const redisReply *items = turn_page(page, cursor, e);
        if (!items)
            return err_code(e);
        if (*command == 'H')
            give_fields(w, items);
        for (size_t i = 0; *command != 'H' && i < items->elements; i++)
            give(w, NULL, items->element[i], *command == 'Z' && i % 2);
    } while (!text_equal(cursor, "0"));
    return 0;
}

static int read_list(struct redis_walk *w, struct err *e)
{
    for (long long first = 0;; first += PAGE) {
        AUTO_REPLY redisReply *items = ask(w, REDIS_REPLY_ARRAY, e, "LRANGE %b %lld %lld",
                                           w->key->str, w->key->len, first, first + PAGE - 1);
        /* A list counts as a row, so that its order does. */
        for (size_t i = 0; items && i < items->elements; i++)
            give(w, NULL, items->element[i], true);
        if (!items || items->elements < PAGE)
            return items ? 0 : err_code(e);
    }
}

static int read_stream(struct redis_walk *w, struct err *e)
{
    for (char after[64] = "-";;) {
        AUTO_REPLY redisReply *entries = ask(w, REDIS_REPLY_ARRAY, e, "XRANGE %b %s + COUNT %d",
                                             w->key->str, w->key->len, after, PAGE);
        for (size_t i = 0; entries && i < entries->elements; i++) {
            const redisReply *entry = entries->element[i];
            if (!is_text_and_list(entry))
                return err_set(e, -EIO, "Redis: an unexpected reply");
            TEXT_FORMAT(after, "(%s", entry->element[0]->str);
            give(w, NULL, entry->element[0], false);
            give_fields(w, entry->element[1]);
        }
        if (!entries || entries->elements < PAGE)
            return entries ? 0 : err_code(e);
    }
}

static int read_string(struct redis_walk *w, struct err *e)
{
    AUTO_REPLY redisReply *value =
        ask(w, REDIS_REPLY_STRING, e, "GET %b", w->key->str, w->key->len);
    if (!value)
        return err_code(e);
    give(w, NULL, value, false);
    return 0;
}

static int read_key(struct redis_walk *w, struct err *e)
{
    const char *key = w->key->str;
    AUTO_REPLY redisReply *type = ask(w, REDIS_REPLY_STATUS, e, "TYPE %b", key, w->key->len);
    AUTO_REPLY redisReply *life =
        type ? ask(w, REDIS_REPLY_INTEGER, e, "TTL %b", key, w->key->len) : NULL;
    if (!life)
        return err_code(e);
    /* The time left is rounded, so that a fixed lifetime reads the same in each run of a probe. */
    char lifetime[48];
    TEXT_FORMAT(lifetime, "minutes %lld",
                life->integer < 0 ? -1 : life->integer / 60 + (life->integer % 60 > 0));
    state_give(w->reader, &(struct state_place){key, w->source, STATE_ATTRIBUTES, false}, lifetime,
               strlen(lifetime));
    if (text_equal(type->str, "string"))
        return read_string(w, e);
    if (text_equal(type->str, "hash"))
        return read_collection(w, "HSCAN", e);
    if (text_equal(type->str, "set"))
        return read_collection(w, "SSCAN", e);
    if (text_equal(type->str, "zset"))
        return read_collection(w, "ZSCAN", e);
    if (text_equal(type->str, "list"))
        return read_list(w, e);
    if (text_equal(type->str, "stream"))
        return read_stream(w, e);
    if (text_equal(type->str, "none"))
        return 0;
    return err_set(e, -ENOTSUP, "its type is %s, which the audit cannot read", type->str);
}

static int read_database(struct redis_walk *w, uint64_t number, struct err *e)
{
    TEXT_FORMAT(w->source, "Redis database %ju", (uintmax_t)number);
    AUTO_REPLY redisReply *chosen =
        ask(w, REDIS_REPLY_STATUS, e, "SELECT %llu", (unsigned long long)number);
    if (!chosen)
        return err_code(e);
    char cursor[32] = "0";
    do {
        AUTO_REPLY redisReply *page =
            ask(w, REDIS_REPLY_ARRAY, e, "SCAN %s COUNT %d", cursor, PAGE);
        const redisReply *keys = turn_page(page, cursor, e);
        if (!keys)
            return err_code(e);
        for (size_t i = 0; i < keys->elements && keys->element[i]->str; i++) {
            w->key = keys->element[i];
            const struct state_place names = {"the names of keys", w->source, STATE_NAME, false};
            state_give(w->reader, &names, w->key->str, w->key->len);
            int status = read_key(w, e);
            if (status == -ECONNRESET)
                return status;
            if (status < 0 && status != -ENOENT)
                state_note_unopened(w->reader, w->key->str, e->text);
        }
    } while (!text_equal(cursor, "0"));
    return 0;
}

/* `only` is a database's number, or empty for all that hold keys. */
static int read_server(struct redis_walk *w, const char *only, struct err *e)
{
    uint64_t number;
    if (*only && !text_to_u64(only, &number))
        return err_set(e, -EINVAL, "a Redis URL's path is the number of a database");
    AUTO_REPLY redisReply *about = ask(w, REDIS_REPLY_STRING, e, "INFO");
    if (about && strstr(about->str, "\ncluster_enabled:1"))
        state_note_unread(w->reader, "the other nodes of a Redis cluster",
                          "only the nodes that --state names are read");
    if (*only)
        return read_database(w, number, e);
    if (!about)
        return err_wrap(e, "listing the databases, since the URL names none");
    for (const char *line = strstr(about->str, "# Keyspace"); line && (line = strstr(line, "\ndb"));
         line++) {
        if (read_database(w, strtoull(line + 3, NULL, 10), e) < 0)
            return err_code(e);
    }
    return 0;
}

static char *url_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, part == CURLUPART_PORT ? 0 : CURLU_URLDECODE);
    return text;
}

static int log_in(struct redis_walk *w, CURLU *url, struct err *e)
{
    AUTO(curl_free_drop) char *user = url_part(url, CURLUPART_USER);
    AUTO(curl_free_drop) char *password = url_part(url, CURLUPART_PASSWORD);
    bool has_user = user && *user;
    if (!has_user && !password)
        return 0;
    AUTO_REPLY redisReply *reply =
        has_user && password ? ask(w, REDIS_REPLY_STATUS, e, "AUTH %s %s", user, password)
                             : ask(w, REDIS_REPLY_STATUS, e, "AUTH %s", password ? password : user);
    return reply ? 0 : err_code(e);
}

int state_read_redis(struct state_reader *reader, const char *text, struct err *e)
{
    AUTO(curl_url_cleanup_drop) CURLU *url = curl_url();
    /* The URL is not repeated, since it may hold a password. */
    if (!url || curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return err_set(e, -EINVAL,
                       "cannot scan a redis URL unless it is like redis://:PASSWORD@HOST:PORT/0");
    AUTO(curl_free_drop) char *host = url_part(url, CURLUPART_HOST);
    AUTO(curl_free_drop) char *port = url_part(url, CURLUPART_PORT);
    AUTO(curl_free_drop) char *path = url_part(url, CURLUPART_PATH);
    if (!host || !path)
        return err_set(e, -EINVAL, "that is not a valid Redis URL");
    host[strcspn(host, "]")] = '\0';
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    AUTO(redisFree_drop)
    redisContext *server = redisConnectWithTimeout(
        host + (*host == '['), port ? (int)strtol(port, NULL, 10) : DEFAULT_PORT, timeout);
    if (!server || server->err || redisSetTimeout(server, timeout) != REDIS_OK)
        return err_set(e, -EIO, "connecting to Redis: %s", server ? server->errstr : "no memory");
    struct redis_walk w = {.reader = reader, .server = server};
    return log_in(&w, url, e) < 0 ? err_code(e) : read_server(&w, path + 1, e);
}
