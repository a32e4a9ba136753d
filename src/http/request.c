/* What a handler can ask of its request. */

#include "base/fields.h"
#include "base/text.h"
#include "http/state.h"

void *request_context(const struct request *request)
{
    return request->server->options.context;
}

void *request_state(const struct request *request)
{
    return (void *)request->state;
}

const char *request_id(const struct request *request)
{
    return request->id;
}

struct MHD_Connection *request_connection(const struct request *request)
{
    return request->connection;
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct nth_value {
    const char *name, *value;
    size_t skip;
};

static enum MHD_Result find_nth(void *context, enum MHD_ValueKind kind, const char *name,
                                const char *value)
{
    struct nth_value *wanted = context;
    if (!text_equal(name, wanted->name) || wanted->skip-- > 0)
        return MHD_YES;
    wanted->value = value ? value : "";
    return MHD_NO;
}

const char *request_query_at(const struct request *request, const char *name, size_t index)
{
    struct nth_value wanted = {.name = name, .skip = index};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, find_nth, &wanted);
    return wanted.value;
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

int request_query_flag(const struct request *request, const char *name, bool *out, struct err *e)
{
    const char *value = request_query(request, name);
    *out = text_equal(value, "true");
    if (value && !*out && !text_equal(value, "false"))
        return err_bad_request(e, "`%s` must be true or false", name);
    return 0;
}

json_t *request_body(const struct request *request)
{
    return request->body;
}

bool request_is_abandoned(const struct request *request)
{
    return connection_has_hung_up(request->connection);
}

int request_receive(struct request *request, struct body_sink sink, uint64_t limit, struct err *e)
{
    request->sink = sink;
    request->limit = limit;
    return 0;
}

const char *request_method(const struct request *request)
{
    return request->method;
}

const char *request_target(const struct request *request)
{
    return request->target;
}

const struct buf *request_raw_body(const struct request *request)
{
    return request->terms.body == BODY_IS_STREAMED ? NULL : &request->raw_body;
}

struct header_walk {
    header_visitor *visit;
    void *context;
};

static enum MHD_Result visit_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    const struct header_walk *walk = context;
    walk->visit(walk->context, name, value ? value : "");
    return MHD_YES;
}

void request_each_header(const struct request *request, header_visitor *visit, void *context)
{
    struct header_walk walk = {visit, context};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, visit_header, &walk);
}
