#include "api/console_origin.h"

#include <microhttpd.h>

#include "api/call.h"
#include "base/fields.h"
#include "base/text.h"

static bool has_console(const struct api_listener *listener)
{
    return listener->audience == AUDIENCE_TENANTS || listener->audience == AUDIENCE_ADMIN;
}

static int socket_of(const struct request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request_connection(request), MHD_CONNECTION_INFO_CONNECTION_FD);
    return info ? info->connect_fd : -1;
}

/* A tunnel may lead here from any port, and nobody else can make a browser mean us by an address.
 */
static bool find_origin(const struct request *request, struct web_origin *out)
{
    const struct api_listener *listener = listener_of(request);
    const struct console_site *site = &listener->consoles[listener->audience];
    const char *host = request_header(request, "Host");
    if (!host || !has_console(listener))
        return false;
    for (const struct web_origin *known = site->origins; known < site->origins + site->count;
         known++) {
        if (origin_parse_host(host, known->is_secure, out) && origin_equal(out, known))
            return true;
    }
    return origin_parse_host(host, listener->uses_tls, out) &&
           (origin_is_loopback(out) || origin_names_socket(out, socket_of(request)));
}

bool console_serves_host(const struct request *request)
{
    struct web_origin origin;
    return find_origin(request, &origin);
}

static int refuse_host(bool for_admin, struct err *e)
{
    return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                      "the console is not served under this host name; the operator can name it "
                      "with --%sconsole-url",
                      for_admin ? "admin-" : "");
}

static bool comes_from(const struct request *request, const char *own)
{
    const char *origin = request_header(request, "Origin");
    const char *site = request_header(request, "Sec-Fetch-Site");
    return (!origin || text_equal(origin, own)) &&
           (!site || text_equal(site, "same-origin") || text_equal(site, "none"));
}

int console_check_origin(struct request *request, struct err *e)
{
    struct web_origin origin;
    char own[ORIGIN_TEXT_SIZE];
    /* The host that the browser reached has checked already, under names that only it knows. */
    if (call_of(request)->from_peer)
        return 0;
    if (!has_console(listener_of(request)))
        return err_not_found(e, "the console is not on this listener");
    if (!find_origin(request, &origin))
        return refuse_host(request_is_on_admin_listener(request), e);
    if (!comes_from(request, origin_format(own, &origin)))
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "the console takes no request from another site; if you followed a "
                          "link, paste it into a new tab instead");
    TEXT_COPY(call_of(request)->origin, own);
    return 0;
}

int console_link_origin(const struct request *request, bool for_admin,
                        char out[static ORIGIN_TEXT_SIZE], struct err *e)
{
    const struct api_listener *listener = listener_of(request);
    const struct console_site *site =
        &listener->consoles[for_admin ? AUDIENCE_ADMIN : AUDIENCE_TENANTS];
    struct web_origin origin = site->origins[0];
    bool goes_by_request = !site->has_public_url && listener->audience != AUDIENCE_OPERATOR;
    if (goes_by_request ? !find_origin(request, &origin) : site->count == 0)
        return refuse_host(for_admin, e);
    origin_format(out, &origin);
    return 0;
}
