#include "snapshot/record.h"

#include <endian.h>
#include <linux/fsverity.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/hex.h"
#include "base/text.h"
#include "snapshot/envelope.h"

/* A record without memory keeps the first version, which every verifier knows. */
enum { VERSION_OF_DISK = 1, VERSION_WITH_MEMORY = 2 };

#define PREDICATE_TYPE "urn:firsthand:snapshot-record"
#define PROJECT_URL "firsthand://projects/"
#define SNAPSHOT_FOLDER "/snapshots/"
#define IMAGE_URL "firsthand://images/"

static const char *const writer_names[] = {
    [WRITER_HOST_KERNEL] = "host-kernel", [WRITER_GUEST_KERNEL] = "guest-kernel"};
static const char *const origin_names[] = {
    [ORIGIN_ZERO] = "zero", [ORIGIN_OWN] = "project", [ORIGIN_BASE] = "image"};

const char *writer_name(enum writer writer)
{
    return writer_names[writer];
}

const char *record_checksum(char out[static CHECKSUM_SIZE], const struct tree_root *root)
{
    struct fsverity_descriptor descriptor = {.version = 1,
                                             .hash_algorithm = FS_VERITY_HASH_ALG_SHA256,
                                             .log_blocksize = __builtin_ctz(BLOCK_BYTES),
                                             .data_size = htole64(root->disk_size)};
    uint8_t digest[HASH_BYTES];
    char digits[HEX_SIZE(HASH_BYTES)] = ""; /* if hashing fails: a checksum that no record has */
    memcpy(descriptor.root_hash, root->hash, sizeof root->hash);
    if (SHA256((const uint8_t *)&descriptor, sizeof descriptor, digest))
        hex_encode(digits, digest, sizeof digest);
    text_format(out, CHECKSUM_SIZE, DIGEST_NAME ":%s", digits);
    return out;
}

const char *record_storage_url(char out[static STORAGE_URL_SIZE], const char *project,
                               const char *snapshot)
{
    if (id_is_valid(project, ID_IMAGE))
        text_format(out, STORAGE_URL_SIZE, IMAGE_URL "%s", snapshot);
    else
        text_format(out, STORAGE_URL_SIZE, PROJECT_URL "%s" SNAPSHOT_FOLDER "%s", project,
                    snapshot);
    return out;
}

bool record_parse_storage_url(const char *url, char owner[static ID_SIZE], char id[static ID_SIZE])
{
    const char *image = text_after(url, IMAGE_URL);
    if (image)
        return id_is_valid(image, ID_IMAGE) && text_copy(owner, ID_SIZE, image) &&
               text_copy(id, ID_SIZE, image);

    const char *project = text_after(url, PROJECT_URL);
    const char *folder = project ? strstr(project, SNAPSHOT_FOLDER) : NULL;
    return folder && text_format(owner, ID_SIZE, "%.*s", (int)(folder - project), project) &&
           text_copy(id, ID_SIZE, folder + strlen(SNAPSHOT_FOLDER)) &&
           id_is_valid(owner, ID_PROJECT) && id_is_valid(id, ID_SNAPSHOT);
}

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

static json_t *describe_root(const struct tree_root *root)
{
    char hash[HEX_SIZE(HASH_BYTES)], pack[HEX_SIZE(sizeof(struct pack_id))];
    const struct locator *at = &root->locator;
    return json_pack("{s:s, s:s, s:s, s:I}", "hash", hex_encode(hash, root->hash, HASH_BYTES),
                     "origin", origin_names[at->origin], "pack",
                     hex_encode(pack, &at->pack, sizeof at->pack), "entry", (json_int_t)at->entry);
}

static json_t *describe_subject(const char *url, const char *suffix, const char *checksum)
{
    return json_pack("{s:s+, s:{s:s}}", "name", url, suffix, "digest", DIGEST_NAME,
                     text_after(checksum, DIGEST_NAME ":"));
}

static json_t *describe_disk(const struct snapshot_record *record, const char *key_id)
{
    char url[STORAGE_URL_SIZE], checksum[CHECKSUM_SIZE];
    record_storage_url(url, record->owner, record->id);
    record_checksum(checksum, &record->root);
    /* clang-format off */
    json_t *predicate = json_pack(
        "{s:i, s:s, s:s, s:s, s:I, s:s, s:I, s:s?, s:{s:s?, s:s?, s:s?}, s:{s:s, s:s?}, s:o,"
        " s:s, s:s, s:I, s:s}",
        "formatVersion", record_has_memory(record) ? VERSION_WITH_MEMORY : VERSION_OF_DISK,
        "owner", record->owner,
        "id", record->id,
        "storageUrl", url,
        "sizeBytes", (json_int_t)record->root.own_bytes,
        "checksum", checksum,
        "diskBytes", (json_int_t)record->root.disk_size,
        "parent", or_null(record->parent),
        "source", "sandboxId", or_null(record->sandbox_id),
                  "sandboxName", or_null(record->sandbox_name),
                  "sessionId", or_null(record->session),
        "image", "id", record->image, "checksum", or_null(record->image_checksum),
        "root", describe_root(&record->root),
        "writer", writer_name(record->writer),
        "consistency", record->frozen ? "frozen" : "crash",
        "createdAt", (json_int_t)record->created_at,
        "keyId", key_id);
    return json_pack("{s:s, s:[o], s:s, s:o}",
        "_type", STATEMENT_TYPE,
        "subject", describe_subject(url, "", checksum),
        "predicateType", PREDICATE_TYPE,
        "predicate", predicate);
    /* clang-format on */
}

/* Returns false if memory ran out. */
static bool add_memory(json_t *statement, const struct memory_record *memory)
{
    const struct machine_record *machine = &memory->machine;
    json_t *predicate = json_object_get(statement, "predicate");
    char checksum[CHECKSUM_SIZE];
    record_checksum(checksum, &memory->root);
    /* clang-format off */
    json_t *fields = json_pack("{s:{s:I, s:s, s:I, s:o}, s:{s:s, s:s, s:I, s:I, s:I, s:b, s:b}}",
        "memory", "sizeBytes", (json_int_t)memory->root.own_bytes,
                  "checksum", checksum,
                  "volumeBytes", (json_int_t)memory->root.disk_size,
                  "root", describe_root(&memory->root),
        "machine", "vmm", machine->vmm,
                   "cpu", machine->cpu,
                   "channelVersion", (json_int_t)machine->channel_version,
                   "vcpus", (json_int_t)machine->vcpus,
                   "memoryMb", (json_int_t)machine->memory_mb,
                   "network", machine->network,
                   "noSudo", machine->no_sudo);
    /* clang-format on */
    return json_object_update_new(predicate, fields) == 0 &&
           json_array_append_new(
               json_object_get(statement, "subject"),
               describe_subject(json_text(predicate, "storageUrl"), "#memory", checksum)) == 0;
}

static json_t *describe(const struct snapshot_record *record, const char *key_id)
{
    json_t *statement = describe_disk(record, key_id);
    if (statement && record_has_memory(record) && !add_memory(statement, &record->memory))
        json_decref(TAKE(statement));
    return statement;
}

static const char *member(const json_t *object, const char *key)
{
    const char *text = json_text(object, key);
    return text ? text : "";
}

static void read_root(const json_t *volume, const char *size_key, struct tree_root *out)
{
    const json_t *root = json_object_get(volume, "root");
    out->disk_size = (uint64_t)json_int(volume, size_key);
    out->own_bytes = (uint64_t)json_int(volume, "sizeBytes");
    hex_decode(out->hash, sizeof out->hash, member(root, "hash"));
    hex_decode(&out->locator.pack, sizeof out->locator.pack, member(root, "pack"));
    out->locator.entry = (uint32_t)json_int(root, "entry");
    for (size_t i = 0; i < COUNT_OF(origin_names); i++) {
        if (text_equal(member(root, "origin"), origin_names[i]))
            out->locator.origin = (enum origin)i;
    }
}

static void read_machine(const json_t *machine, struct machine_record *out)
{
    *out = (struct machine_record){.channel_version = json_int(machine, "channelVersion"),
                                   .vcpus = json_int(machine, "vcpus"),
                                   .memory_mb = json_int(machine, "memoryMb"),
                                   .network = json_flag(machine, "network"),
                                   .no_sudo = json_flag(machine, "noSudo")};
    TEXT_COPY(out->vmm, member(machine, "vmm"));
    TEXT_COPY(out->cpu, member(machine, "cpu"));
}

/* Reads the fields leniently. The caller finds any fault by describing the result again. */
static void read_fields(const json_t *predicate, struct snapshot_record *out)
{
    const json_t *source = json_object_get(predicate, "source");
    const json_t *image = json_object_get(predicate, "image");
    TEXT_COPY(out->parent, member(predicate, "parent"));
    TEXT_COPY(out->sandbox_id, member(source, "sandboxId"));
    TEXT_COPY(out->sandbox_name, member(source, "sandboxName"));
    TEXT_COPY(out->session, member(source, "sessionId"));
    TEXT_COPY(out->image, member(image, "id"));
    TEXT_COPY(out->image_checksum, member(image, "checksum"));
    read_root(predicate, "diskBytes", &out->root);
    read_root(json_object_get(predicate, "memory"), "volumeBytes", &out->memory.root);
    read_machine(json_object_get(predicate, "machine"), &out->memory.machine);
    out->writer = text_equal(member(predicate, "writer"), writer_name(WRITER_HOST_KERNEL))
                      ? WRITER_HOST_KERNEL
                      : WRITER_GUEST_KERNEL;
    out->frozen = text_equal(member(predicate, "consistency"), "frozen");
    out->created_at = json_int(predicate, "createdAt");
}

/* A statement is accepted only if it is exactly what we would write for the record it yields. */
static int read_statement(const json_t *statement, const char *key_id, struct snapshot_record *out,
                          struct err *e)
{
    const json_t *predicate = json_object_get(statement, "predicate");
    *out = (struct snapshot_record){0};
    int64_t version = json_int(predicate, "formatVersion");
    if (version != VERSION_OF_DISK && version != VERSION_WITH_MEMORY)
        return err_set(e, -EBADMSG, "this Firsthand reads only format versions up to %d",
                       VERSION_WITH_MEMORY);
    if (!record_parse_storage_url(member(predicate, "storageUrl"), out->owner, out->id))
        return err_set(e, -EBADMSG, "its storage URL is not valid");
    read_fields(predicate, out);
    if (!id_is_valid(out->image, ID_IMAGE) ||
        (out->parent[0] && !id_is_valid(out->parent, ID_SNAPSHOT)))
        return err_set(e, -EBADMSG, "its image or its parent is not a valid id");

    AUTO_JSON json_t *expected = describe(out, key_id);
    if (!expected)
        return err_no_memory(e);
    return json_equal(statement, expected) ? 0 : err_set(e, -EBADMSG, "its fields disagree");
}

int record_sign(struct keyring *keyring, const struct snapshot_record *record, struct buf *envelope,
                struct err *e)
{
    AUTO_BUF struct buf payload = {0};
    struct snapshot_record read_back;
    const char *key_id = keyring_current_key(keyring);
    AUTO_JSON json_t *statement = describe(record, key_id);
    if (!statement)
        return err_set(e, -EINVAL, "the record of %s cannot be written as JSON", record->id);
    json_append(&payload, statement);
    /* Signing a record that could not be opened would acknowledge a snapshot that is lost. */
    if (read_statement(statement, key_id, &read_back, e) < 0 ||
        envelope_sign(keyring, key_id, &payload, envelope, e) < 0)
        return err_wrap(e, "signing the record of %s", record->id);
    return 0;
}

static int open_statement(struct keyring *keyring, const char *envelope,
                          struct snapshot_record *out, struct err *e)
{
    AUTO_BUF struct buf payload = {0};
    AUTO_JSON json_t *statement = NULL;
    char key_id[KEY_ID_SIZE];
    if (strnlen(envelope, ENVELOPE_LIMIT + 1) > ENVELOPE_LIMIT)
        return err_set(e, -EBADMSG, "it is longer than the limit of %d bytes", ENVELOPE_LIMIT);
    if (envelope_open(keyring, envelope, key_id, &payload, e) < 0)
        return err_code(e);
    if (json_parse(buf_text(&payload), payload.length, &statement, e) < 0)
        return err_set(e, -EBADMSG, "its payload is not JSON");
    return read_statement(statement, key_id, out, e);
}

int record_open(struct keyring *keyring, const char *envelope, const char *owner, const char *id,
                struct snapshot_record *out, struct err *e)
{
    struct snapshot_record record;
    if (open_statement(keyring, envelope, &record, e) < 0)
        return err_wrap(e, "the record of %s", id);
    /* The error does not name the owner, since that would reveal another project's snapshot. */
    if (!text_equal(record.owner, owner) || !text_equal(record.id, id))
        return err_set(e, -EBADMSG, "the record of %s was signed for something else", id);
    *out = record;
    return 0;
}
