#include <openssl/sha.h>

#include "base/file.h"
#include "base/text.h"
#include "scratch.h"
#include "snapshot/envelope.h"
#include "snapshot/record.h"

#define AUTO_KEYRING AUTO(keyring_close_drop)
#define DIGITS "0123456789abcdef0123456789abcdef"
#define PROJECT "prj_" DIGITS
#define SNAPSHOT "snap_" DIGITS
#define URL "firsthand://projects/" PROJECT "/snapshots/" SNAPSHOT

static struct keyring *open_keyring(void **state, const char *folder)
{
    struct keyring *keyring = NULL;
    assert_succeeds(keyring_open(scratch_folder(*state, folder), true, &keyring, &e));
    return keyring;
}

static struct snapshot_record example(void)
{
    struct snapshot_record record = {
        .owner = PROJECT,
        .id = SNAPSHOT,
        .sandbox_name = "builder",
        .root = {.disk_size = UINT64_C(1) << 42,
                 .own_bytes = 3 * BLOCK_BYTES,
                 .locator = {.origin = ORIGIN_OWN, .entry = UINT32_MAX}},
        .writer = WRITER_GUEST_KERNEL,
        .frozen = true,
        .created_at = 1700000000123};
    id_mint(record.parent, ID_SNAPSHOT);
    id_mint(record.sandbox_id, ID_SANDBOX);
    id_mint(record.session, ID_SESSION);
    id_mint(record.image, ID_IMAGE);
    record_checksum(record.image_checksum, &record.root);
    random_fill(record.root.hash, sizeof record.root.hash);
    random_fill(&record.root.locator.pack, sizeof record.root.locator.pack);
    return record;
}

static void assert_round_trip(struct keyring *keyring, const struct snapshot_record *record)
{
    AUTO_BUF struct buf envelope = {0};
    struct snapshot_record got = {0};
    assert_succeeds(record_sign(keyring, record, &envelope, &e));
    assert_succeeds(record_open(keyring, envelope.bytes, record->owner, record->id, &got, &e));
    assert_memory_equal(&got, record, offsetof(struct snapshot_record, image_checksum));
    assert_string_equal(got.image_checksum, record->image_checksum);
    assert_memory_equal(&got.root, &record->root, sizeof got.root);
    assert_int_equal(got.writer, record->writer);
    assert_int_equal(got.frozen, record->frozen);
    assert_int_equal(got.created_at, record->created_at);
}

static void every_field_of_a_snapshot_and_an_image_comes_back(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    struct snapshot_record snapshot = example();
    struct snapshot_record image = {.owner = "img_" DIGITS,
                                    .id = "img_" DIGITS,
                                    .image = "img_" DIGITS,
                                    .root = {.disk_size = 1, .locator.origin = ORIGIN_BASE}};
    assert_round_trip(keyring, &snapshot);
    assert_round_trip(keyring, &image);
}

static void a_record_opens_only_as_what_it_was_signed_for(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_KEYRING struct keyring *other = open_keyring(state, "other");
    AUTO_BUF struct buf text = {0};
    struct snapshot_record record = example(), got;
    char project[ID_SIZE];
    id_mint(project, ID_PROJECT);
    assert_succeeds(record_sign(keyring, &record, &text, &e));
    assert_fails_with(record_open(keyring, text.bytes, project, SNAPSHOT, &got, &e), -EBADMSG,
                      "something else");
    assert_fails_with(record_open(keyring, text.bytes, PROJECT, record.parent, &got, &e), -EBADMSG,
                      record.parent);
    assert_fails_with(record_open(other, text.bytes, PROJECT, SNAPSHOT, &got, &e), -EBADMSG,
                      SNAPSHOT);
    for (size_t i = 0; i < text.length; i++) {
        text.bytes[i] ^= 1;
        assert_fails_with(record_open(keyring, text.bytes, PROJECT, SNAPSHOT, &got, &e), -EBADMSG,
                          SNAPSHOT);
        text.bytes[i] ^= 1;
    }
}

static void a_signed_statement_must_still_be_well_formed(void **state)
{
    const struct {
        const char *field, *value, *complaint;
    } changes[] = {{"formatVersion", "3", "version"},
                   {"formatVersion", "2", "disagree"},
                   {"storageUrl", "\"s3://b/k\"", "storage URL"},
                   {"owner", "\"prj_other\"", "disagree"},
                   {"checksum", "\"\"", "disagree"},
                   {"writer", "\"nobody\"", "disagree"},
                   {"keyId", "\"\"", "disagree"},
                   {"unknown", "1", "disagree"},
                   {"image", "{\"id\": \"../x\"}", "valid id"}};
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_BUF struct buf honest = {0};
    struct snapshot_record record = example();
    assert_succeeds(record_sign(keyring, &record, &honest, &e));
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        AUTO_BUF struct buf payload = {0};
        AUTO_BUF struct buf altered = {0};
        char key_id[KEY_ID_SIZE];
        assert_succeeds(envelope_open(keyring, honest.bytes, key_id, &payload, &e));
        AUTO_JSON json_t *statement = json_loads(payload.bytes, 0, NULL);
        json_object_set_new(json_object_get(statement, "predicate"), changes[i].field,
                            json_loads(changes[i].value, JSON_DECODE_ANY, NULL));
        buf_truncate(&payload, 0);
        json_append(&payload, statement);
        assert_succeeds(envelope_sign(keyring, key_id, &payload, &altered, &e));
        assert_fails_with(record_open(keyring, altered.bytes, PROJECT, SNAPSHOT, &record, &e),
                          -EBADMSG, changes[i].complaint);
    }
}

/* What a pause stored in format 2, but for the key's id. It is a fixture, and never changes. */
static const char released_statement_2[] =
    "{\"_type\":\"https://in-toto.io/Statement/v1\",\"subject\":[{\"name\":\"firsthand:"
    "//projects/prj_0123456789abcdef0123456789abcdef/snapshots/snap_0123456"
    "789abcdef0123456789abcdef\",\"digest\":{\"fsverity-sha256\":"
    "\"adf116d6d915ec55fa38cb09b19b5ae62268c22ebdbc9bfb79faf5c918f1fc1d\"}},{\"name\":"
    "\"firsthand:"
    "//projects/prj_0123456789abcdef0123456789abcdef/snapshots/snap_0123456"
    "789abcdef0123456789abcdef#memory\",\"digest\":{\"fsverity-sha256\":"
    "\"d51945df980e3196981120a08a799d4d711fa75b6d67575061d4c0e7e7eeddad\"}}],\"predicateType\":"
    "\"urn:firsthand:snapshot-record\",\"predicate\":{\"formatVersion\":2,\"owner\":"
    "\"prj_0123456789abcdef0123456789abcdef\",\"id\":\"snap_0123456789abcdef0123456789abcdef\","
    "\"storageUrl\":\"firsthand:"
    "//projects/prj_0123456789abcdef0123456789abcdef/snapshots/snap_0123456"
    "789abcdef0123456789abcdef\",\"sizeBytes\":262144,\"checksum\":\"fsverity-sha256:"
    "adf116d6d915ec55fa38cb09b19b5ae62268c22ebdbc9bfb79faf5c918f1fc1d\",\"diskBytes\":4294967296,"
    "\"parent\":null,\"source\":{\"sandboxId\":\"box_b3d10383e61f2d4eb5a20b15a0702e2c\","
    "\"sandboxName\":\"sandbox-3ce7b7b33721\",\"sessionId\":"
    "\"sbx_f184dc0815dcea7febe04083fbdc66c1\"},\"image\":{\"id\":"
    "\"img_357cff746870157bb3750654b6fc7b68\",\"checksum\":\"fsverity-sha256:"
    "8dc0b0dddc4568b205712d44efa116f82a1e9669f0d7876fc5dc6aea4dc47334\"},\"root\":{\"hash\":"
    "\"3040f26967797ccf8a247a173e117ca0f18eb0c12e0856d74a481962a26a7fa8\",\"origin\":\"project\","
    "\"pack\":\"c17a7f4656441500583dec85107c0f360c7ce046a3ee3b30\",\"entry\":6},\"writer\":"
    "\"guest-kernel\",\"consistency\":\"crash\",\"createdAt\":1799058416520,\"keyId\":\"%s\","
    "\"memory\":{\"sizeBytes\":101384192,\"checksum\":\"fsverity-sha256:"
    "d51945df980e3196981120a08a799d4d711fa75b6d67575061d4c0e7e7eeddad\",\"volumeBytes\":"
    "301989888,\"root\":{\"hash\":"
    "\"84d17ae9fe48b11394cdcbecb056b6d57f6c5f5a065d1520a9c84ed0437a3214\",\"origin\":\"project\","
    "\"pack\":\"3e7a7f4656441500718c02bbeae0a638449da800126323c2\",\"entry\":507}},\"machine\":{"
    "\"vmm\":\"qemu 7.2.22, devices 1\",\"cpu\":\"emulated 61c52b641de70e90957fc914e57f46c2\","
    "\"channelVersion\":3,\"vcpus\":1,\"memoryMb\":256,\"network\":false,\"noSudo\":false}}}";

static void a_released_record_of_processes_still_opens(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_BUF struct buf envelope = {0};
    AUTO_BUF struct buf payload = {0};
    struct snapshot_record record = example();
    char key_id[KEY_ID_SIZE];
    assert_succeeds(record_sign(keyring, &record, &envelope, &e));
    assert_succeeds(envelope_open(keyring, envelope.bytes, key_id, &payload, &e));
    buf_truncate(&envelope, 0);
    buf_truncate(&payload, 0);
    buf_format(&payload, released_statement_2, key_id);
    assert_succeeds(envelope_sign(keyring, key_id, &payload, &envelope, &e));
    assert_succeeds(record_open(keyring, envelope.bytes, PROJECT, SNAPSHOT, &record, &e));
    assert_int_equal(record.memory.root.disk_size, 301989888);
    assert_int_equal(record.memory.root.locator.entry, 507);
    assert_int_equal(record.memory.machine.memory_mb, 256);
    assert_string_equal(record.memory.machine.vmm, "qemu 7.2.22, devices 1");
}

static void a_record_that_could_not_be_opened_is_not_signed(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_BUF struct buf envelope = {0};
    struct snapshot_record record = example();
    TEXT_COPY(record.owner, "../elsewhere");
    assert_fails_with(record_sign(keyring, &record, &envelope, &e), -EBADMSG, "storage URL");
    assert_int_equal(envelope.length, 0);
}

static void a_storage_url_has_one_spelling(void **state)
{
    const char *refused[] = {"",
                             URL "/",
                             URL "?a",
                             URL "#a",
                             URL "0",
                             URL "/../" SNAPSHOT,
                             " " URL,
                             "FIRSTHAND://projects/" PROJECT "/snapshots/" SNAPSHOT,
                             "firsthand://projects/" PROJECT "//snapshots/" SNAPSHOT,
                             "firsthand://projects/" PROJECT "%2fsnapshots/" SNAPSHOT,
                             "firsthand://projects/" SNAPSHOT "/snapshots/" PROJECT,
                             "firsthand://images/" PROJECT};
    char owner[ID_SIZE], id[ID_SIZE], url[STORAGE_URL_SIZE];
    assert_true(record_parse_storage_url(URL, owner, id));
    assert_string_equal(record_storage_url(url, owner, id), URL);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(record_parse_storage_url(refused[i], owner, id));
}

static void save(void **state, const char *name, const void *bytes, size_t length)
{
    const struct scratch *scratch = *state;
    assert_succeeds(file_replace(scratch->fd, name, bytes, length, 0600, &e));
}

/* The commands of docs/snapshot-record.md, on a disk of one block. */
static void standard_tools_confirm_the_signature_and_the_checksum(void **state)
{
    static uint8_t disk[BLOCK_BYTES];
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_JSON json_t *published = keyring_public_keys(keyring);
    AUTO_BUF struct buf envelope = {0};
    AUTO_BUF struct buf keys = {0};
    struct snapshot_record record = example();
    random_fill(disk, sizeof disk);
    record.root.disk_size = sizeof disk;
    SHA256(disk, sizeof disk, record.root.hash);
    assert_succeeds(record_sign(keyring, &record, &envelope, &e));
    json_append(&keys, published);
    save(state, "disk.img", disk, sizeof disk);
    save(state, "envelope.json", envelope.bytes, envelope.length);
    save(state, "keys.json", keys.bytes, keys.length);

    const char *script =
        "id=$(jq -r '.signatures[0].keyid' envelope.json)\n"
        "jq -r --arg id $id '.keys[] | select(.keyid == $id).publicKey' keys.json > key.pem\n"
        "jq -r .payload envelope.json | openssl base64 -d -A > statement.json\n"
        "jq -r '.signatures[0].sig' envelope.json | openssl base64 -d -A > signature\n"
        "printf 'DSSEv1 28 application/vnd.in-toto+json %d ' $(wc -c < statement.json) |"
        " cat - statement.json > signed\n"
        "openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in signed -sigfile signature\n"
        "openssl pkey -pubin -in key.pem -outform DER | sha256sum | grep -q $id\n"
        "test $(fsverity digest --block-size=65536 --compact disk.img) ="
        " $(jq -r '.subject[0].digest[\"fsverity-sha256\"]' statement.json)";
    assert_int_equal(scratch_shell(*state, script), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_field_of_a_snapshot_and_an_image_comes_back),
        scratch_test(a_record_opens_only_as_what_it_was_signed_for),
        scratch_test(a_signed_statement_must_still_be_well_formed),
        scratch_test(a_released_record_of_processes_still_opens),
        scratch_test(a_record_that_could_not_be_opened_is_not_signed),
        cmocka_unit_test(a_storage_url_has_one_spelling),
        scratch_test(standard_tools_confirm_the_signature_and_the_checksum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
