/*
 * What is read back from a store or a disk. Where a seal or a checksum guards the parser, the
 * target applies it to the input first: the threat is someone who holds the key.
 */
#include <openssl/sha.h>
#include <sys/param.h>

#include "disk/overlay.h"
#include "snapshot/envelope.h"
#include "snapshot/layout.h"
#include "snapshot/node.h"
#include "snapshot/pack.h"
#include "snapshot/record.h"
#include "tests/fuzz/fuzz.h"

#define PROJECT SAMPLE_ID(ID_PROJECT)
#define SNAPSHOT SAMPLE_ID(ID_SNAPSHOT)

/* The input is the pack's size, then its tail. */
static bool parse_pack_index(const uint8_t *bytes, size_t length)
{
    struct reader r = rd_over(bytes, length);
    uint64_t pack_size = rd_u64(&r), end = 0;
    AUTO(pack_index_free) struct pack_index index = {0};
    if (r.failed || pack_index_parse(r.at, r.left, pack_size, &index, &fuzz_error) < 0)
        return false;
    for (const struct pack_slot *slot = index.slots; slot < index.slots + index.count; slot++) {
        EXPECT(slot->offset == end && slot->length <= ENTRY_MAX_BYTES);
        EXPECT(pack_index_find(&index, slot->entry) == slot);
        end += slot->length;
    }
    EXPECT(end + PACK_INDEX_BYTES(index.count) == pack_size);
    return true;
}

static void seed_pack_index(void)
{
    static const uint32_t words[] = {0, 100, 7, 200, /* count */ 2, 1, PACK_FORMAT_VERSION};
    AUTO_BUF struct buf seed = {0};
    buf_add_u64(&seed, 300 + PACK_INDEX_BYTES(2));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buf_add_u32(&seed, words[i]);
    buf_add_text(&seed, "FHPACK\r\n" SAMPLE_HEX);
    fuzz_seed_from(&seed);
}
FUZZ_TARGET(pack_index)

static const uint8_t known_block[BLOCK_BYTES] = "the only block that may come out";

static bool parse_pack_entry(const uint8_t *bytes, size_t length)
{
    static const struct pack_keys keys = {.owner = PROJECT};
    static uint8_t plain[BLOCK_BYTES];
    struct ref ref = {0};
    size_t sealed = length + ENTRY_TAG_BYTES;
    AUTO_FREE uint8_t *entry = malloc(sealed);
    memcpy(entry, bytes, length);
    EXPECT(entry_hash(known_block, ref.hash, &fuzz_error) == 0);
    EXPECT(entry_seal(&keys, ENTRY_BLOCK, &ref, entry, sealed, &fuzz_error) == 0);
    if (entry_open(&keys, ENTRY_BLOCK, &ref, entry, sealed, plain, &fuzz_error) < 0)
        return false;
    EXPECT(memcmp(plain, known_block, BLOCK_BYTES) == 0);
    return true;
}

static void seed_pack_entry(void)
{
    static uint8_t entry[BLOCK_BYTES + ENTRY_OVERHEAD];
    fuzz_seed(entry, entry_encode(ENTRY_BLOCK, known_block, entry) - ENTRY_TAG_BYTES);
}
FUZZ_TARGET(pack_entry)

/* A node is too large to be an input, so the input is a disk's length and edits to an empty root.
 */
static bool parse_tree_node(const uint8_t *bytes, size_t length)
{
    static uint8_t node[NODE_BYTES];
    struct reader r = rd_over(bytes, length);
    struct tree_shape shape;
    uint64_t blocks = 2 + rd_u32(&r) % (TREE_MAX_DISK_BYTES / BLOCK_BYTES - 1);
    enum origin origin = rd_u8(&r) & 1 ? ORIGIN_OWN : ORIGIN_BASE;
    EXPECT(tree_shape_init(&shape, blocks, &fuzz_error) == 0);
    struct tree_position root = {shape.root_level, 0};
    tree_shape_zero_node(&shape, root, node);
    while (r.left >= 5 && !r.failed) {
        size_t at = rd_u32(&r) % NODE_BYTES;
        node[at] = rd_u8(&r);
    }
    if (!node_is_sound(&shape, root, origin, node))
        return false;
    for (size_t slot = 0; slot < tree_shape_children(&shape, root); slot++) {
        struct ref child = node_get(node, slot);
        struct ref zero = tree_shape_zero_ref(&shape, position_of_child(root, slot));
        if (child.locator.origin == ORIGIN_ZERO)
            EXPECT(memcmp(child.hash, zero.hash, HASH_BYTES) == 0);
        else
            EXPECT(child.locator.origin == ORIGIN_BASE || child.locator.origin == origin);
    }
    return true;
}

static void seed_tree_node(void)
{
    SEED("\10\0\0\0\1"
         "\0\0\1\0\1"
         "\0\0\0\0x");
    SEED("\0\0\10\0\0"
         "\35\0\1\0\2");
}
FUZZ_TARGET(tree_node)

static bool parse_overlay_header(const uint8_t *bytes, size_t length)
{
    AUTO_FREE uint8_t *whole = malloc(length + HASH_BYTES);
    memcpy(whole, bytes, length);
    SHA256(bytes, length, whole + length);
    struct overlay_header header;
    if (overlay_header_parse(whole, length + HASH_BYTES, &header, &fuzz_error) < 0)
        return false;
    EXPECT(strnlen(header.project, ID_SIZE) < ID_SIZE && strnlen(header.parent, ID_SIZE) < ID_SIZE);
    EXPECT(header.writer <= WRITER_GUEST_KERNEL && header.disk_size <= TREE_MAX_DISK_BYTES);
    return true;
}

static void seed_overlay_header(void)
{
    static const char ids[2][ID_SIZE] = {PROJECT, SNAPSHOT};
    AUTO_BUF struct buf seed = {0};
    buf_add_text(&seed, "FHOVER\r\n");
    buf_add_u32(&seed, 1);
    buf_add_u32(&seed, WRITER_GUEST_KERNEL);
    buf_add_u64(&seed, 16 * BLOCK_BYTES);
    buf_add(&seed, ids, sizeof ids);
    fuzz_seed_from(&seed);
}
FUZZ_TARGET(overlay_header)

static struct buf genuine_envelope, genuine_statement;

static void sign_a_record(void)
{
    const struct snapshot_record record = {.owner = PROJECT,
                                           .id = SNAPSHOT,
                                           .sandbox_id = SAMPLE_ID(ID_SANDBOX),
                                           .sandbox_name = "sample",
                                           .session = SAMPLE_ID(ID_SESSION),
                                           .image = SAMPLE_ID(ID_IMAGE),
                                           .image_checksum =
                                               "fsverity-sha256:" SAMPLE_HEX SAMPLE_HEX,
                                           .root = {.disk_size = 16 * BLOCK_BYTES,
                                                    .own_bytes = BLOCK_BYTES,
                                                    .locator.origin = ORIGIN_OWN},
                                           .created_at = 1};
    char key_id[KEY_ID_SIZE];
    EXPECT(record_sign(fuzz_keyring(), &record, &genuine_envelope, &fuzz_error) == 0);
    EXPECT(envelope_open(fuzz_keyring(), genuine_envelope.bytes, key_id, &genuine_statement,
                         &fuzz_error) == 0);
}

static bool parse_envelope(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO_BUF struct buf payload = {0};
    char key_id[KEY_ID_SIZE];
    if (envelope_open(fuzz_keyring(), text, key_id, &payload, &fuzz_error) < 0)
        return false;
    EXPECT(same_bytes(&genuine_statement, payload.bytes, payload.length));
    return true;
}

static void seed_envelope(void)
{
    sign_a_record();
    fuzz_seed(genuine_envelope.bytes, genuine_envelope.length);
}
FUZZ_TARGET(envelope)

static bool parse_statement(const uint8_t *bytes, size_t length)
{
    struct keyring *keyring = fuzz_keyring();
    AUTO_BUF struct buf payload = {0}, envelope = {0}, again = {0};
    struct snapshot_record record;
    buf_add(&payload, bytes, length);
    EXPECT(envelope_sign(keyring, keyring_current_key(keyring), &payload, &envelope, &fuzz_error) ==
           0);
    if (record_open(keyring, envelope.bytes, PROJECT, SNAPSHOT, &record, &fuzz_error) < 0)
        return false;
    EXPECT(id_is_valid(record.image, ID_IMAGE) && record.root.locator.origin <= ORIGIN_BASE);
    EXPECT(record_sign(keyring, &record, &again, &fuzz_error) == 0);
    return true;
}

static void seed_statement(void)
{
    sign_a_record();
    fuzz_seed(genuine_statement.bytes, genuine_statement.length);
}
FUZZ_TARGET(statement)

/* Each object has exactly one spelling. */
static bool parse_storage_url(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    char owner[ID_SIZE], id[ID_SIZE], url[STORAGE_URL_SIZE], key[STORE_KEY_SIZE];
    struct pack_id pack;
    if (layout_parse_pack_key(text, PROJECT, &pack)) {
        EXPECT(text_equal(layout_pack_key(key, PROJECT, &pack), text));
        return true;
    }
    if (!record_parse_storage_url(text, owner, id))
        return false;
    EXPECT(text_equal(record_storage_url(url, owner, id), text));
    EXPECT(!strpbrk(owner, "/.") && !strpbrk(id, "/."));
    return true;
}

static void seed_storage_url(void)
{
    char text[MAX(STORAGE_URL_SIZE, STORE_KEY_SIZE)];
    fuzz_seed(text, strlen(record_storage_url(text, PROJECT, SNAPSHOT)));
    fuzz_seed(text, strlen(record_storage_url(text, SAMPLE_ID(ID_IMAGE), SAMPLE_ID(ID_IMAGE))));
    fuzz_seed(text, strlen(layout_pack_key(text, PROJECT, &(struct pack_id){0})));
}
FUZZ_TARGET(storage_url)

static bool parse_wrapped_keys(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct data_keys keys;
    EXPECT(keyring_unwrap(fuzz_keyring(), SAMPLE_ID(ID_IMAGE), text, &keys, &fuzz_error) < 0);
    if (keyring_unwrap(fuzz_keyring(), PROJECT, text, &keys, &fuzz_error) < 0)
        return false;
    EXPECT(keys.count == 1);
    return true;
}

static void seed_wrapped_keys(void)
{
    AUTO_BUF struct buf wrapped = {0};
    EXPECT(keyring_add_data_key(fuzz_keyring(), PROJECT, NULL, &wrapped, &fuzz_error) == 0);
    fuzz_seed_from(&wrapped);
}
FUZZ_TARGET(wrapped_keys)
