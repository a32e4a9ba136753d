#include "sandbox/ports.h"

#include "base/fields.h"
#include "base/hex.h"
#include "base/text.h"
#include "service/service.h"

void port_target_of(const struct sandbox_row *sandbox, uint16_t port, struct port_target *out)
{
    *out = (struct port_target){.port = port,
                                .wakes = sandbox->settings.wake_on_visit && !sandbox->wake_blocked};
    TEXT_COPY(out->project, sandbox->project_id);
    TEXT_COPY(out->session, sandbox->session_id);
    TEXT_COPY(out->sandbox_id, sandbox->id);
    TEXT_COPY(out->sandbox_name, sandbox->name);
}

int port_find(struct service *service, const char *subdomain, struct port_target *out,
              struct err *e)
{
    struct port_row row = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    int found =
        name_is_valid(subdomain) ? row_get(service->db, &port_table, subdomain, &row, e) : 0;
    if (found > 0)
        found = row_get(service->db, &sandbox_table, row.sandbox_id, &sandbox, e);
    if (found <= 0)
        return found < 0 ? found : err_not_found(e, "no sandbox exposes a port at this address");
    port_target_of(&sandbox, (uint16_t)row.port, out);
    TEXT_COPY(out->token, row.token);
    return 0;
}

int ports_list(struct db *db, const char *sandbox_id, struct rows *out, struct err *e)
{
    return rows_select(db, &port_table, "WHERE sandbox_id = $1 ORDER BY port",
                       DB_ARGS(DB_STR(sandbox_id)), out, e);
}

/* A port that turns private gets a new origin, since a browser may still run its old scripts. */
static struct port_row port_for(const struct rows *earlier, const struct sandbox_row *sandbox,
                                int64_t port)
{
    bool is_private = port_list_has(&sandbox->settings.private_ports, port);
    for (size_t i = 0; i < earlier->count; i++) {
        const struct port_row *row = rows_at(earlier, i);
        if (row->port == port && (*row->token != '\0') == is_private)
            return *row;
    }
    struct port_row row = {.port = port};
    uint8_t random[16];
    char digits[HEX_SIZE(sizeof random)];
    random_fill(random, sizeof random);
    TEXT_FORMAT(row.subdomain, "sb-%s", hex_encode(digits, random, sizeof random));
    TEXT_COPY(row.sandbox_id, sandbox->id);
    if (is_private)
        id_mint(row.token, "pt");
    return row;
}

int ports_update(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e)
{
    AUTO_ROWS struct rows earlier = {0};
    if (ports_list(transaction->db, sandbox->id, &earlier, e) < 0 ||
        (earlier.count > 0 && db_exec(transaction->db, "DELETE FROM routes WHERE sandbox_id = $1",
                                      DB_ARGS(DB_STR(sandbox->id)), e) < 0))
        return err_code(e);
    for (size_t i = 0; i < sandbox->settings.ports.count; i++) {
        struct port_row row = port_for(&earlier, sandbox, sandbox->settings.ports.numbers[i]);
        if (row_insert(transaction->db, &port_table, &row, e) < 0)
            return err_code(e);
    }
    return 0;
}

const char *port_url(char out[static PORT_URL_SIZE], const struct service *service,
                     const char *subdomain)
{
    text_format(out, PORT_URL_SIZE, "%s://%s.%s", service->config.preview_scheme, subdomain,
                service->config.preview_host);
    return out;
}
