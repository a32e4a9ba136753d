#include "api/e2b/list_query.h"

#include <ctype.h>
#include <microhttpd.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/fields.h"

/* Returns false if the text then holds a NUL. A '+' is a space only in the outer encoding. */
static bool decode_twice(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (int round = 0; round < 2; round++) {
        size_t length = MHD_http_unescape(text);
        if (length != strlen(text))
            return false;
    }
    return true;
}

int e2b_parse_metadata(const char *text, json_t **out, struct err *e)
{
    AUTO_FREE char *copy = strdup(text);
    AUTO_JSON json_t *pairs = json_object();
    if (!copy || !pairs)
        return err_no_memory(e);
    for (char *rest = *copy ? copy : NULL; rest;) {
        char *value = strsep(&rest, "&"), *key = strsep(&value, "=");
        if (!value || !decode_twice(key) || !decode_twice(value) ||
            json_object_set_new(pairs, key, json_string(value)) < 0)
            return err_bad_request(e, "`metadata` must be key=value pairs of UTF-8, joined by '&'");
    }
    *out = TAKE(pairs);
    return 0;
}

bool e2b_parse_time(const char *text, int64_t *wall_ms)
{
    struct tm parts = {0}, zone = {0};
    int64_t fraction_ms = 0;
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (at && *at == '.') {
        bool has_more = false;
        for (int64_t worth = 100; isdigit((unsigned char)*++at); worth /= 10) {
            fraction_ms += worth * (*at - '0');
            has_more |= worth == 0 && *at != '0';
        }
        fraction_ms += has_more;
    }
    /* Python writes a time that has no zone without one. */
    if (!at || (*at && (!(at = strptime(at, "%z", &zone)) || *at)))
        return false;
    *wall_ms = (timegm(&parts) - zone.tm_gmtoff) * SECOND_MS + fraction_ms;
    return true;
}
