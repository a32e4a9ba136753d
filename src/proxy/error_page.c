#include "proxy/error_page.h"

#include "base/log.h"

#define UNAVAILABLE "503 Service Unavailable"
#define RETRY "Retry-After: 5\r\n"

/* The first that fits is taken. A code or a reason of 0 fits any. */
static const struct error_page {
    int code;
    enum refusal reason;
    const char *status, *fields, *text;
} pages[] = {
    {-EBADMSG, 0, "400 Bad Request", "", "The request is malformed, or its head is over 64 KiB."},
    {0, REFUSED_UNAUTHORIZED, "401 Unauthorized", "WWW-Authenticate: Firsthand-Port-Token\r\n",
     "This port is private. Send its token in the header Firsthand-Port-Token, or add "
     "?firsthand_port_token=TOKEN to the address."},
    {0, REFUSED_FORBIDDEN, "403 Forbidden", "",
     "A private port serves no service worker, no page of another origin that has only the "
     "cookie, and no request that repeats its token where that cannot be taken out."},
    {-EAGAIN, REFUSED_START_FAILED, UNAVAILABLE, RETRY,
     "The sandbox failed to start a moment ago, and is not tried again yet."},
    {0, REFUSED_START_FAILED, "502 Bad Gateway", "", "The sandbox failed to start."},
    {-ENOENT, 0, "404 Not Found", "", "No sandbox is at this address."},
    {-ESTALE, 0, "410 Gone", "", "The sandbox is stopped."},
    {-EBUSY, 0, UNAVAILABLE, "", "The sandbox is stopping."},
    {-EMFILE, 0, UNAVAILABLE, RETRY, "The sandbox has too many connections."},
    {-EDQUOT, REFUSED_TOO_MANY_STREAMS, UNAVAILABLE, RETRY,
     "The sandbox's project has too many connections."},
    {-EDQUOT, 0, UNAVAILABLE, RETRY, "There is no room to start the sandbox just now."},
    {-EAGAIN, 0, UNAVAILABLE, RETRY, "The sandbox cannot be started just now."},
    {-ETIMEDOUT, 0, "504 Gateway Timeout", "", "The port did not answer."},
    {0, 0, "502 Bad Gateway", "", "Nothing in the sandbox answers in HTTP on this port."},
};

static bool fits(const struct error_page *page, const struct err *e)
{
    return (!page->code || (page->code == e->code && e->reason)) &&
           (!page->reason || page->reason == e->reason);
}

void error_page_queue(struct preview_response *response, const struct err *e)
{
    const struct error_page *page = pages;
    while (!fits(page, e))
        page++;
    if (!e->reason)
        log_error("serving an exposed port: %s", e->text);
    preview_response_answer(response, page->status, page->fields, page->text);
}
