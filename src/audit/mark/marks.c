#include "audit/mark/marks.h"

#include <string.h>

enum { SHORTEST_TOKEN = 4 };

static int remember(json_t **map, const char *key, const char *value, struct err *e)
{
    if (!*map)
        *map = json_object();
    if (json_object_get(*map, key))
        return 0;
    return json_object_set_new(*map, key, json_string(value)) < 0 ? err_no_memory(e) : 1;
}

static int remember_value(struct marks *marks, const char *name, json_t *line, struct err *e)
{
    if (!marks->reported)
        marks->reported = json_object();
    if (!json_object_get(marks->reported, name))
        json_object_set_new(marks->reported, name, json_array());
    json_t *values = json_object_get(marks->reported, name);
    AUTO_JSON json_t *value =
        json_pack("[Is]", (json_int_t)json_int(line, "kind"), json_text(line, "value"));
    size_t of_its_kind = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *known = json_array_get(values, i);
        of_its_kind += json_equal(json_array_get(known, 0), json_array_get(value, 0));
        if (of_its_kind == MARKS_MAX_VALUES || json_equal(known, value))
            return 0;
    }
    return json_array_append(values, value) < 0 ? err_no_memory(e) : 1;
}

int marks_add(struct marks *marks, json_t *line, struct err *e)
{
    const char *name = json_text(line, "name"), *token = json_text(line, "token");
    const char *why = json_text(line, "untraced");
    int64_t version = json_int(line, "version");
    if (version > MARKS_PROBE_VERSION)
        return err_set(e, -ENOTSUP, "a newer Firsthand wrote this");
    bool is_probes = version == MARKS_PROBE_VERSION && json_text(line, "run");
    if (is_probes && json_is_object(json_object_get(line, "alter"))) {
        marks_free(marks);
        *marks = (struct marks){.plan = json_incref(line), .lines = marks->lines};
        return 1;
    }
    if (is_probes && json_int(line, "status")) {
        bool is_first = !marks->refused_with;
        marks->refused_with = is_first ? (long)json_int(line, "status") : marks->refused_with;
        return is_first;
    }
    if (is_probes && name && json_text(line, "value") &&
        (uint64_t)json_int(line, "kind") < VALUE_KIND_COUNT)
        return remember_value(marks, name, line, e);
    if (version == MARKS_VERSION && name && token && strlen(token) >= SHORTEST_TOKEN &&
        strlen(token) < TOKEN_SIZE)
        return remember(&marks->names, token, name, e);
    json_t **reasons = json_flag(line, "route")     ? &marks->route_words
                       : json_flag(line, "refused") ? &marks->refusals
                                                    : &marks->untraced;
    if ((version == MARKS_VERSION || is_probes) && name && why)
        return remember(reasons, name, why, e);
    return err_set(e, -EINVAL, "this is not what `firsthand audit mark` writes");
}

int marks_parse(struct marks *marks, const void *bytes, size_t length, struct err *e)
{
    for (size_t done = 0; done < length;) {
        const char *text = (const char *)bytes + done, *end = memchr(text, '\n', length - done);
        size_t size = end ? (size_t)(end - text) : length - done;
        AUTO_JSON json_t *line = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
        marks->lines++;
        if (size > 0 && marks_add(marks, line, e) < 0)
            return err_wrap(e, "line %zu", marks->lines);
        done += size + 1;
    }
    return 0;
}

void marks_free(struct marks *marks)
{
    json_decref(marks->names);
    json_decref(marks->untraced);
    json_decref(marks->route_words);
    json_decref(marks->refusals);
    json_decref(marks->plan);
    json_decref(marks->reported);
}
