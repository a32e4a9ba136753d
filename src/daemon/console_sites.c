#include "daemon/console_sites.h"

#include <string.h>

#include "api/e2b/address.h"
#include "base/text.h"

static bool belongs_to_sandboxes(const struct web_origin *origin, const char *preview_domain)
{
    struct e2b_address address;
    const char *dot = strchr(origin->name, '.');
    return (dot && text_equal(dot + 1, preview_domain)) ||
           e2b_address_parse(origin->name, NULL, NULL, &address);
}

int console_site_plan(struct console_site *site, const struct call *call, const char *flag,
                      const char *preview_domain, struct err *e)
{
    const char *url = call_value(call, flag);
    if (!url)
        return 0;
    if (!origin_parse(url, &site->origins[0]))
        return err_wrong_call(e, "--%s is a URL with no path, such as https://console.example",
                              flag);
    if (belongs_to_sandboxes(&site->origins[0], preview_domain))
        return err_wrong_call(e,
                              "--%s: sandboxes' ports are served under names like that one; choose "
                              "one outside *.%s and E2B's PORT-ID names",
                              flag, preview_domain);
    site->count = 1;
    site->has_public_url = true;
    return 0;
}

void console_site_add_url(struct console_site *site, const char *url, const char *preview_domain)
{
    struct web_origin origin;
    if (url && site->count < COUNT_OF(site->origins) && origin_parse(url, &origin) &&
        !belongs_to_sandboxes(&origin, preview_domain))
        site->origins[site->count++] = origin;
}

/* A browser cannot go to the address that stands for all addresses. */
void console_site_add_listener(struct console_site *site, const struct listener *listener,
                               bool uses_tls, const char *preview_domain)
{
    char url[2 * ORIGIN_TEXT_SIZE];
    const char *host = text_equal(listener->host, "0.0.0.0") ? "127.0.0.1"
                       : text_equal(listener->host, "[::]")  ? "[::1]"
                                                             : listener->host;
    TEXT_FORMAT(url, "%s://%s:%u", uses_tls ? "https" : "http", host, listener->port);
    console_site_add_url(site, url, preview_domain);
}
