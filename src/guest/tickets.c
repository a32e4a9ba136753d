#include "guest/tickets.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define TICKET_PREFIX "shell"
#define LIFETIME_MS (5 * MINUTE_MS)

void ticket_issue(struct tickets *tickets, const char *holder, char out[static ID_SIZE])
{
    id_mint(out, TICKET_PREFIX);
    LOCKED(&tickets->lock);
    size_t slot = tickets->issued++ % TICKETS_PER_SESSION;
    TEXT_COPY(tickets->slots[slot].text, out);
    TEXT_COPY(tickets->slots[slot].holder, holder);
    tickets->slots[slot].expires_at = clock_steady_ms() + LIFETIME_MS;
}

bool ticket_redeem(struct tickets *tickets, const char *text, char holder[static ID_SIZE])
{
    if (!id_is_valid(text, TICKET_PREFIX))
        return false;
    LOCKED(&tickets->lock);
    for (size_t slot = 0; slot < TICKETS_PER_SESSION; slot++) {
        if (CRYPTO_memcmp(tickets->slots[slot].text, text, strlen(text)) == 0 &&
            clock_steady_ms() < tickets->slots[slot].expires_at) {
            tickets->slots[slot].expires_at = 0;
            text_copy(holder, ID_SIZE, tickets->slots[slot].holder);
            return true;
        }
    }
    return false;
}
