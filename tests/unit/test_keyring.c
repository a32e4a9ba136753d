#include "base/text.h"
#include "scratch.h"
#include "snapshot/keyring.h"

#define AUTO_KEYRING AUTO(keyring_close_drop)

static struct keyring *open_keyring(void **state, const char *folder)
{
    struct keyring *keyring = NULL;
    assert_succeeds(keyring_open(scratch_folder(*state, folder), true, &keyring, &e));
    return keyring;
}

static struct signature sign(struct keyring *keyring, const char *text)
{
    struct signature signature;
    TEXT_COPY(signature.key_id, keyring_current_key(keyring));
    assert_succeeds(keyring_sign(keyring, text, strlen(text), &signature, &e));
    return signature;
}

static void keys_are_made_once_and_only_when_allowed(void **state)
{
    struct keyring *none = NULL;
    assert_fails_with(keyring_open(scratch_folder(*state, "keys"), false, &none, &e), -ENOENT,
                      KEYRING_FILE);
    AUTO_KEYRING struct keyring *first = open_keyring(state, "keys");
    AUTO_KEYRING struct keyring *again = open_keyring(state, "keys");
    AUTO_KEYRING struct keyring *other = open_keyring(state, "other");
    assert_string_equal(keyring_identity(first), keyring_identity(again));
    assert_string_not_equal(keyring_identity(first), keyring_identity(other));
    assert_int_equal(scratch_shell(*state, "test $(stat -c %a keys/keyring.json) = 600"), 0);
}

static void a_damaged_file_is_named_and_never_replaced(void **state)
{
    const char *damage[] = {"truncate -s 100 k/*", ": > k/keyring.json",
                            "sed -i 's/\"version\": 1/\"version\": 2/' k/*",
                            "sed -i 's/masterKey\": \"./masterKey\": \"/' k/*"};
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        struct keyring *keyring = NULL;
        keyring_close(open_keyring(state, "k"));
        assert_int_equal(scratch_shell(*state, damage[i]), 0);
        assert_int_equal(scratch_shell(*state, "cp k/keyring.json damaged"), 0);
        assert_fails_with(keyring_open(scratch_folder(*state, "k"), true, &keyring, &e), -EBADMSG,
                          KEYRING_FILE);
        assert_int_equal(scratch_shell(*state, "cmp k/keyring.json damaged; rm -r k"), 0);
    }
}

static void data_keys_unwrap_only_whole_and_for_their_owner(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_KEYRING struct keyring *other = open_keyring(state, "other");
    AUTO_BUF struct buf wrapped = {0};
    struct data_keys keys;
    assert_succeeds(keyring_add_data_key(keyring, "a", NULL, &wrapped, &e));
    assert_succeeds(keyring_unwrap(keyring, "a", wrapped.bytes, &keys, &e));
    assert_int_equal(keys.count, 1);
    assert_fails_with(keyring_unwrap(keyring, "b", wrapped.bytes, &keys, &e), -EBADMSG, "owner");
    assert_fails_with(keyring_unwrap(other, "a", wrapped.bytes, &keys, &e), -EBADMSG, "not in");
    for (size_t i = 0; i < wrapped.length; i++) {
        char was = wrapped.bytes[i];
        wrapped.bytes[i] = was == 'a' ? 'b' : 'a';
        assert_fails_with(keyring_unwrap(keyring, "a", wrapped.bytes, &keys, &e), -EBADMSG, "of a");
        wrapped.bytes[i] = '\0';
        assert_fails_with(keyring_unwrap(keyring, "a", wrapped.bytes, &keys, &e), -EBADMSG, "of a");
        wrapped.bytes[i] = was;
    }
}

static void data_keys_keep_every_version_up_to_the_limit(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_BUF struct buf wrapped = {0};
    struct data_keys before = {0}, after = {0};
    for (uint32_t count = 1; count <= DATA_KEY_VERSIONS_MAX; count++, before = after) {
        struct buf next = {0};
        assert_succeeds(keyring_add_data_key(keyring, "a", wrapped.bytes, &next, &e));
        buf_free(&wrapped);
        wrapped = next;
        assert_succeeds(keyring_unwrap(keyring, "a", wrapped.bytes, &after, &e));
        assert_int_equal(after.count, count);
        assert_memory_equal(after.key, before.key, before.count * KEY_BYTES);
        if (count > 1)
            assert_memory_not_equal(after.key[count - 1], after.key[count - 2], KEY_BYTES);
    }
    AUTO_BUF struct buf more = {0};
    assert_fails_with(keyring_add_data_key(keyring, "a", wrapped.bytes, &more, &e), -E2BIG, "64");
}

static void a_rotation_leaves_everything_older_usable(void **state)
{
    AUTO_KEYRING struct keyring *keyring = open_keyring(state, "keys");
    AUTO_BUF struct buf wrapped = {0};
    struct data_keys keys;
    uint8_t before[HASH_BYTES], after[HASH_BYTES];
    struct signature old = sign(keyring, "text");
    assert_succeeds(keyring_add_data_key(keyring, "a", NULL, &wrapped, &e));
    assert_succeeds(keyring_mac(keyring, "token", "x", 1, before, &e));
    assert_succeeds(keyring_rotate(keyring, &e));

    AUTO_KEYRING struct keyring *restarted = open_keyring(state, "keys");
    assert_string_equal(keyring_identity(restarted), old.key_id);
    assert_string_not_equal(keyring_current_key(restarted), old.key_id);
    assert_succeeds(keyring_verify(restarted, "text", 4, &old, &e));
    assert_fails_with(keyring_verify(restarted, "test", 4, &old, &e), -EBADMSG, "signature");
    assert_succeeds(keyring_unwrap(restarted, "a", wrapped.bytes, &keys, &e));
    assert_succeeds(keyring_mac(restarted, "token", "x", 1, after, &e));
    assert_memory_equal(before, after, sizeof after);
    assert_succeeds(keyring_mac(restarted, "cursor", "x", 1, after, &e));
    assert_memory_not_equal(before, after, sizeof after);

    AUTO_JSON json_t *published = keyring_public_keys(restarted);
    const json_t *list = json_object_get(published, "keys");
    assert_int_equal(json_array_size(list), 2);
    assert_false(json_flag(json_array_get(list, 0), "current"));
    assert_true(json_flag(json_array_get(list, 1), "current"));
}

static void a_copied_file_carries_a_rotation_to_a_running_host(void **state)
{
    AUTO_KEYRING struct keyring *here = open_keyring(state, "here");
    assert_int_equal(scratch_shell(*state, "cp -a here there"), 0);
    AUTO_KEYRING struct keyring *there = open_keyring(state, "there");
    assert_succeeds(keyring_rotate(here, &e));
    struct signature fresh = sign(here, "text");
    assert_fails_with(keyring_verify(there, "text", 4, &fresh, &e), -EBADMSG, "copy the file");

    assert_int_equal(scratch_shell(*state, "cp here/keyring.json there"), 0);
    assert_succeeds(keyring_verify(there, "text", 4, &fresh, &e));
    assert_string_equal(keyring_current_key(there), fresh.key_id);
}

static void staged_keys_are_known_everywhere_before_they_are_used(void **state)
{
    AUTO_KEYRING struct keyring *here = open_keyring(state, "here");
    char staged[KEY_ID_SIZE], again[KEY_ID_SIZE];
    assert_succeeds(keyring_stage(here, staged, &e));
    assert_succeeds(keyring_stage(here, again, &e));
    assert_string_equal(staged, again);
    assert_int_equal(scratch_shell(*state, "cp -a here there"), 0);
    AUTO_KEYRING struct keyring *there = open_keyring(state, "there");
    assert_string_equal(keyring_current_key(here), keyring_identity(here));
    assert_string_equal(keyring_current_key(there), keyring_identity(here));

    assert_succeeds(keyring_rotate(here, &e));
    struct signature fresh = sign(here, "text");
    assert_string_equal(fresh.key_id, staged);
    assert_succeeds(keyring_verify(there, "text", 4, &fresh, &e));
    assert_int_equal(scratch_shell(*state, "cp there/keyring.json old; mv old here/keyring.json"),
                     0);
    assert_string_equal(keyring_current_key(here), staged);
}

static void a_running_host_ignores_the_file_of_another_installation(void **state)
{
    AUTO_KEYRING struct keyring *ours = open_keyring(state, "ours");
    AUTO_KEYRING struct keyring *theirs = open_keyring(state, "theirs");
    struct signature foreign = sign(theirs, "text");
    assert_int_equal(scratch_shell(*state, "mv theirs/keyring.json ours"), 0);
    assert_fails_with(keyring_verify(ours, "text", 4, &foreign, &e), -EBADMSG, "not in");
    assert_string_equal(keyring_current_key(ours), keyring_identity(ours));
    assert_fails_with(keyring_rotate(ours, &e), -EBADMSG, "another installation");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keys_are_made_once_and_only_when_allowed),
        scratch_test(a_damaged_file_is_named_and_never_replaced),
        scratch_test(data_keys_unwrap_only_whole_and_for_their_owner),
        scratch_test(data_keys_keep_every_version_up_to_the_limit),
        scratch_test(a_rotation_leaves_everything_older_usable),
        scratch_test(a_copied_file_carries_a_rotation_to_a_running_host),
        scratch_test(staged_keys_are_known_everywhere_before_they_are_used),
        scratch_test(a_running_host_ignores_the_file_of_another_installation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
