#include "sandbox/ports.h"

#include "base/fields.h"
#include "base/hex.h"
#include "base/text.h"
#include "service/service.h"

int route_find(struct service *service, const char *subdomain, struct route_target *out,
               struct err *e)
{
    struct route_row route = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    int found =
        name_is_valid(subdomain) ? row_get(service->db, &route_table, subdomain, &route, e) : 0;
    if (found > 0)
        found = row_get(service->db, &sandbox_table, route.sandbox_id, &sandbox, e);
    if (found <= 0)
        return found < 0 ? found : err_not_found(e, "no sandbox exposes a port at this address");
    TEXT_COPY(out->project, sandbox.project_id);
    TEXT_COPY(out->session, sandbox.session_id);
    out->port = (uint16_t)route.port;
    return 0;
}

int routes_list(struct db *db, const char *sandbox_id, struct rows *out, struct err *e)
{
    return rows_select(db, &route_table, "WHERE sandbox_id = $1 ORDER BY port",
                       DB_ARGS(DB_STR(sandbox_id)), out, e);
}

static struct route_row route_for(const struct rows *earlier, const char *sandbox_id, int64_t port)
{
    for (size_t i = 0; i < earlier->count; i++) {
        const struct route_row *route = rows_at(earlier, i);
        if (route->port == port)
            return *route;
    }
    struct route_row route = {.port = port};
    uint8_t random[16];
    char digits[HEX_SIZE(sizeof random)];
    random_fill(random, sizeof random);
    TEXT_FORMAT(route.subdomain, "sb-%s", hex_encode(digits, random, sizeof random));
    TEXT_COPY(route.sandbox_id, sandbox_id);
    return route;
}

int routes_update(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e)
{
    AUTO_ROWS struct rows earlier = {0};
    if (routes_list(transaction->db, sandbox->id, &earlier, e) < 0 ||
        (earlier.count > 0 && db_run(transaction->db, "DELETE FROM routes WHERE sandbox_id = $1",
                                     DB_ARGS(DB_STR(sandbox->id)), NULL, NULL, e) < 0))
        return err_code(e);
    for (size_t i = 0; i < sandbox->settings.ports.count; i++) {
        struct route_row route =
            route_for(&earlier, sandbox->id, sandbox->settings.ports.numbers[i]);
        if (row_insert(transaction->db, &route_table, &route, e) < 0)
            return err_code(e);
    }
    return 0;
}

const char *route_url(char out[static ROUTE_URL_SIZE], const struct service *service,
                      const char *subdomain)
{
    text_format(out, ROUTE_URL_SIZE, "%s://%s.%s", service->config.preview_scheme, subdomain,
                service->config.preview_host);
    return out;
}
