#include "client/operator.h"

#include <string.h>

const struct flag operator_json_flags[] = {FLAG_DATA_DIR, FLAG_JSON, {0}};

int operator_call(const struct call *call, const char *method, const char *path, const json_t *body,
                  json_t **reply, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    if (client_open_operator(call, &client, e) < 0)
        return err_code(e);
    return client_call(client, method, path, body, reply, e);
}

int operator_print_call(const struct call *call, const char *method, const char *path,
                        const json_t *body, const struct column *columns, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (operator_call(call, method, path, body, &reply, e) < 0)
        return err_code(e);
    return print_result(call, columns, reply, e);
}

int operator_print_list(const struct call *call, const char *path, const char *key,
                        const struct column *columns, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *items = NULL;
    if (client_open_operator(call, &client, e) < 0 || client_list(client, path, key, &items, e) < 0)
        return err_code(e);
    return print_result(call, columns, items, e);
}

json_t *json_string_of(const char *word)
{
    return word ? json_string_lossy(word, strlen(word)) : NULL;
}
