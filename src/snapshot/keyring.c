/*
 * Wrapped data keys are the text "v1.<key id>.<base64url of nonce, ciphertext, tag>": every
 * version of an owner's key, sealed together with AES-256-GCM under a master key.
 */
#include "snapshot/keyring.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "snapshot/key_file.h"
#include "snapshot/sealing.h"

#define WRAPPED_PREFIX "v1."
#define WRAPPING_CONTEXT "firsthand data keys v1 for "

DEFINE_DROP(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_DROP(BIO *, BIO_free)

struct keyring {
    int dir_fd;
    const char *identity;
    pthread_mutex_t lock; /* guards the rest, but for the MAC key, which never changes */
    struct key_set keys;
    struct stat loaded; /* the file, as it was when last read */
};

static int load(struct keyring *keyring, struct err *e)
{
    if (fstatat(keyring->dir_fd, KEYRING_FILE, &keyring->loaded, 0) < 0)
        return err_sys(e, "looking for " KEYRING_FILE);
    return key_file_merge(keyring->dir_fd, &keyring->keys, e);
}

static bool file_has_changed(const struct keyring *keyring)
{
    const struct stat *then = &keyring->loaded;
    struct stat now;
    return fstatat(keyring->dir_fd, KEYRING_FILE, &now, 0) == 0 &&
           (now.st_ino != then->st_ino || now.st_size != then->st_size ||
            now.st_ctim.tv_sec != then->st_ctim.tv_sec ||
            now.st_ctim.tv_nsec != then->st_ctim.tv_nsec);
}

/* A file that is missing or half copied must not stop a host that has its keys in memory. */
static void refresh(struct keyring *keyring)
{
    struct err e;
    if (file_has_changed(keyring) && load(keyring, &e) < 0)
        log_warning("keeping the keys in memory: %s", e.text);
}

enum keyring_step { STEP_CREATE, STEP_STAGE, STEP_ROTATE };

/* The lock on the directory keeps two processes from each writing a file of their own. */
static int take_step(struct keyring *keyring, enum keyring_step step, struct err *e)
{
    AUTO_FD int lock_fd = dir_open(keyring->dir_fd, ".", e);
    if (lock_fd < 0)
        return lock_fd;
    if (TEMP_FAILURE_RETRY(flock(lock_fd, LOCK_EX)) < 0)
        return err_sys(e, "locking the key directory");
    int loaded = load(keyring, e);
    if (loaded != -ENOENT && (loaded < 0 || step == STEP_CREATE))
        return loaded;
    if (key_file_advance(keyring->dir_fd, &keyring->keys, step == STEP_STAGE, e) < 0)
        return err_code(e);
    return load(keyring, e);
}

int keyring_open(int dir_fd, bool may_create, struct keyring **out, struct err *e)
{
    AUTO_FD int fd = dir_fd;
    AUTO(keyring_close_drop) struct keyring *keyring = calloc(1, sizeof *keyring);
    if (!keyring)
        return err_no_memory(e);
    keyring->dir_fd = fd_take(&fd);
    pthread_mutex_init(&keyring->lock, NULL);
    if ((may_create ? take_step(keyring, STEP_CREATE, e) : load(keyring, e)) < 0)
        return err_code(e);
    if (keyring->loaded.st_mode & S_IRWXO)
        log_warning("other users may be able to read " KEYRING_FILE "; give it mode 0600");
    keyring->identity = keyring->keys.generations[0]->id;
    *out = TAKE(keyring);
    return 0;
}

void keyring_close(struct keyring *keyring)
{
    if (!keyring)
        return;
    key_set_wipe(&keyring->keys);
    pthread_mutex_destroy(&keyring->lock);
    fd_drop(&keyring->dir_fd);
    free(keyring);
}

int keyring_rotate(struct keyring *keyring, struct err *e)
{
    LOCKED(&keyring->lock);
    return take_step(keyring, STEP_ROTATE, e) < 0 ? err_wrap(e, "rotating the keys") : 0;
}

int keyring_stage(struct keyring *keyring, char id[static KEY_ID_SIZE], struct err *e)
{
    LOCKED(&keyring->lock);
    if (take_step(keyring, STEP_STAGE, e) < 0)
        return err_wrap(e, "staging new keys");
    text_copy(id, KEY_ID_SIZE, keyring->keys.generations[keyring->keys.count - 1]->id);
    return 0;
}

const char *keyring_identity(const struct keyring *keyring)
{
    return keyring->identity;
}

static const struct key_generation *current_generation(struct keyring *keyring)
{
    LOCKED(&keyring->lock);
    refresh(keyring);
    return keyring->keys.generations[keyring->keys.current];
}

static int find_generation(struct keyring *keyring, const char *id,
                           const struct key_generation **out, struct err *e)
{
    char shown[KEY_ID_SIZE + 8];
    LOCKED(&keyring->lock);
    if (!key_set_find(&keyring->keys, id))
        refresh(keyring);
    *out = key_set_find(&keyring->keys, id);
    if (*out)
        return 0;
    return err_set(e, -EBADMSG,
                   "key %s is not in this host's " KEYRING_FILE
                   "; if the keys were rotated on another host, copy the file from there",
                   text_escape(shown, sizeof shown, id, strlen(id)));
}

static json_t *describe_public_key(const struct key_generation *generation, bool current)
{
    char *pem = NULL;
    AUTO(BIO_free_drop) BIO *text = BIO_new(BIO_s_mem());
    if (!text || PEM_write_bio_PUBKEY(text, generation->signing) != 1)
        return NULL;
    size_t length = (size_t)BIO_get_mem_data(text, &pem);
    return json_pack("{s:s, s:s, s:s%, s:b}", "keyid", generation->id, "algorithm", "ed25519",
                     "publicKey", pem, length, "current", current);
}

json_t *keyring_public_keys(struct keyring *keyring)
{
    AUTO_JSON json_t *list = json_array();
    const struct key_set *keys = &keyring->keys;
    LOCKED(&keyring->lock);
    refresh(keyring);
    for (size_t i = 0; i < keys->count; i++) {
        json_t *key = describe_public_key(keys->generations[i], i == keys->current);
        if (json_array_append_new(list, key) < 0)
            return NULL;
    }
    return json_pack("{s:O}", "keys", list);
}

const char *keyring_current_key(struct keyring *keyring)
{
    return current_generation(keyring)->id;
}

int keyring_sign(struct keyring *keyring, const void *bytes, size_t length,
                 struct signature *signature, struct err *e)
{
    const struct key_generation *key = NULL;
    size_t size = sizeof signature->bytes;
    if (find_generation(keyring, signature->key_id, &key, e) < 0)
        return err_code(e);
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key->signing) != 1 ||
        EVP_DigestSign(context, signature->bytes, &size, bytes, length) != 1)
        return err_set(e, -EIO, "OpenSSL cannot sign");
    return 0;
}

int keyring_verify(struct keyring *keyring, const void *bytes, size_t length,
                   const struct signature *signature, struct err *e)
{
    const struct key_generation *key = NULL;
    if (find_generation(keyring, signature->key_id, &key, e) < 0)
        return err_code(e);
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestVerifyInit(context, NULL, NULL, NULL, key->signing) != 1)
        return err_set(e, -EIO, "OpenSSL cannot verify");
    if (EVP_DigestVerify(context, signature->bytes, sizeof signature->bytes, bytes, length) != 1)
        return err_set(e, -EBADMSG, "its signature is not valid");
    return 0;
}

int keyring_mac(struct keyring *keyring, const char *purpose, const void *bytes, size_t length,
                uint8_t out[static HASH_BYTES], struct err *e)
{
    uint8_t key[HASH_BYTES];
    bool done = HMAC(EVP_sha256(), keyring->keys.mac_key, KEY_BYTES, (const uint8_t *)purpose,
                     strlen(purpose), key, NULL) &&
                HMAC(EVP_sha256(), key, sizeof key, bytes, length, out, NULL);
    explicit_bzero(key, sizeof key);
    return done ? 0 : err_set(e, -EIO, "OpenSSL cannot compute a MAC");
}

static int wrap(const struct key_generation *key, const char *owner, const struct data_keys *keys,
                struct buf *out, struct err *e)
{
    char context[sizeof WRAPPING_CONTEXT + ID_SIZE];
    TEXT_FORMAT(context, WRAPPING_CONTEXT "%s", owner);
    buf_format(out, WRAPPED_PREFIX "%s.", key->id);
    return seal_to_text(key->master, context, keys->key, keys->count * KEY_BYTES, out, e);
}

void data_keys_wipe(struct data_keys *keys)
{
    explicit_bzero(keys, sizeof *keys);
}

static int unwrap(const struct key_generation *key, const char *owner, const char *sealed,
                  struct data_keys *out, struct err *e)
{
    AUTO(buf_wipe) struct buf keys = {0};
    char context[sizeof WRAPPING_CONTEXT + ID_SIZE];
    TEXT_FORMAT(context, WRAPPING_CONTEXT "%s", owner);
    if (unseal_text(key->master, context, sealed, &keys, e) < 0)
        return err_code(e);
    if (keys.length % KEY_BYTES != 0 || keys.length > sizeof out->key)
        return err_set(e, -EBADMSG, "they are malformed");
    *out = (struct data_keys){.count = (uint32_t)(keys.length / KEY_BYTES)};
    memcpy(out->key, keys.bytes, keys.length);
    return 0;
}

int keyring_unwrap(struct keyring *keyring, const char *owner, const char *wrapped,
                   struct data_keys *out, struct err *e)
{
    const struct key_generation *key = NULL;
    char key_id[KEY_ID_SIZE];
    const char *rest = text_after(wrapped, WRAPPED_PREFIX);
    const char *dot = rest ? strchr(rest, '.') : NULL;
    if (!dot || !TEXT_FORMAT(key_id, "%.*s", (int)(dot - rest), rest))
        return err_set(e, -EBADMSG, "the data keys of %s are malformed", owner);
    if (find_generation(keyring, key_id, &key, e) < 0 || unwrap(key, owner, dot + 1, out, e) < 0)
        return err_wrap(e, "unwrapping the data keys of %s", owner);
    return 0;
}

int keyring_add_data_key(struct keyring *keyring, const char *owner, const char *wrapped,
                         struct buf *out, struct err *e)
{
    AUTO(data_keys_wipe) struct data_keys keys = {0};
    if (wrapped && keyring_unwrap(keyring, owner, wrapped, &keys, e) < 0)
        return err_code(e);
    if (keys.count == DATA_KEY_VERSIONS_MAX)
        return err_set(e, -E2BIG, "%s has reached the limit of %d data keys", owner,
                       DATA_KEY_VERSIONS_MAX);
    random_fill(keys.key[keys.count++], KEY_BYTES);
    return wrap(current_generation(keyring), owner, &keys, out, e);
}
