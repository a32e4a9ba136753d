#include "snapshot/envelope.h"

#include <string.h>

#include "base/base64.h"
#include "base/text.h"

#define PAYLOAD_TYPE "application/vnd.in-toto+json"

/* Appends what DSSE signs: its pre-authentication encoding of the type and the payload. */
static int encode_for_signing(struct buf *out, const struct buf *payload, struct err *e)
{
    buf_format(out, "DSSEv1 %zu %s %zu ", strlen(PAYLOAD_TYPE), PAYLOAD_TYPE, payload->length);
    buf_add(out, payload->bytes, payload->length);
    return buf_check(payload, e) < 0 ? err_code(e) : buf_check(out, e);
}

int envelope_sign(struct keyring *keyring, const char *key_id, const struct buf *payload,
                  struct buf *out, struct err *e)
{
    AUTO_BUF struct buf message = {0};
    struct signature signature;
    TEXT_COPY(signature.key_id, key_id);
    if (encode_for_signing(&message, payload, e) < 0 ||
        keyring_sign(keyring, message.bytes, message.length, &signature, e) < 0)
        return err_code(e);
    buf_add_text(out, "{\"payloadType\":\"" PAYLOAD_TYPE "\",\"payload\":\"");
    base64_encode(out, BASE64_STANDARD, payload->bytes, payload->length);
    buf_format(out, "\",\"signatures\":[{\"keyid\":\"%s\",\"sig\":\"", signature.key_id);
    base64_encode(out, BASE64_STANDARD, signature.bytes, sizeof signature.bytes);
    buf_add_text(out, "\"}]}");
    return buf_check(out, e);
}

static bool take_apart(json_t *envelope, struct buf *payload, struct signature *signature)
{
    AUTO_BUF struct buf bytes = {0};
    const char *type = NULL, *body = NULL, *key_id = NULL, *signed_as = NULL;
    if (json_unpack(envelope, "{s:s, s:s, s:[{s:s, s:s!}!]!}", "payloadType", &type, "payload",
                    &body, "signatures", "keyid", &key_id, "sig", &signed_as) < 0 ||
        !text_equal(type, PAYLOAD_TYPE) || !TEXT_COPY(signature->key_id, key_id) ||
        !base64_decode(&bytes, BASE64_STANDARD, signed_as, strlen(signed_as)) ||
        bytes.length != sizeof signature->bytes)
        return false;
    memcpy(signature->bytes, bytes.bytes, bytes.length);
    return base64_decode(payload, BASE64_STANDARD, body, strlen(body));
}

int envelope_open(struct keyring *keyring, const char *envelope, char key_id[static KEY_ID_SIZE],
                  struct buf *out, struct err *e)
{
    AUTO_JSON json_t *parsed = NULL;
    AUTO_BUF struct buf payload = {0};
    AUTO_BUF struct buf message = {0};
    struct signature signature;
    if (json_parse(envelope, strlen(envelope), &parsed, e) < 0 ||
        !take_apart(parsed, &payload, &signature))
        return err_set(e, -EBADMSG, "it is not a DSSE envelope with one signature");
    if (encode_for_signing(&message, &payload, e) < 0 ||
        keyring_verify(keyring, message.bytes, message.length, &signature, e) < 0)
        return err_code(e);
    text_copy(key_id, KEY_ID_SIZE, signature.key_id);
    buf_add(out, payload.bytes, payload.length);
    return buf_check(out, e);
}
