/* The small parsers that everything else is built on. */
#include <sys/param.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/hex.h"
#include "base/sparse_stream.h"
#include "base/units.h"
#include "tests/fuzz/fuzz.h"

static bool parse_base64(const uint8_t *bytes, size_t length)
{
    bool accepted = false;
    for (enum base64_kind kind = BASE64_STANDARD; kind <= BASE64_URL; kind++) {
        AUTO_BUF struct buf decoded = {0}, encoded = {0};
        base64_encode(&encoded, kind, bytes, length);
        EXPECT(base64_decode(&decoded, kind, buf_text(&encoded), encoded.length));
        EXPECT(same_bytes(&decoded, bytes, length));
        buf_truncate(&decoded, 0);
        accepted |= base64_decode(&decoded, kind, (const char *)bytes, length);
    }
    return accepted;
}

static void seed_base64(void)
{
    SEED("Zm9v+/8=");
    SEED("Zm9v-_8");
}
FUZZ_TARGET(base64)

static bool parse_words(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    uint64_t size = 0, number = 0;
    int64_t ms = 0;
    uint8_t raw[16];
    bool accepted = size_parse(text, &size, &fuzz_error) == 0;
    EXPECT(!accepted || size <= INT64_MAX);
    if (duration_parse(text, &ms, &fuzz_error) == 0) {
        EXPECT(ms >= 0);
        accepted = true;
    }
    if (text_to_u64(text, &number))
        EXPECT(number == strtoull(text, NULL, 10));
    if (hex_decode(raw, sizeof raw, text))
        EXPECT(text_equal(hex_encode((char[HEX_SIZE(sizeof raw)]){0}, raw, sizeof raw), text));
    if (id_is_valid(text, ID_SNAPSHOT) || name_is_valid(text)) {
        EXPECT(*text && !strpbrk(text, "/. \n") && strlen(text) < NAME_SIZE);
        accepted = true;
    }
    return accepted;
}

static void seed_words(void)
{
    SEED("8388607TiB");
    SEED("106751991167d");
    SEED("18446744073709551615");
    SEED(SAMPLE_HEX);
    SEED(SAMPLE_ID(ID_SNAPSHOT));
}
FUZZ_TARGET(words)

static bool parse_escaping(const uint8_t *bytes, size_t length)
{
    size_t size = 8 + (length ? bytes[0] : 0);
    AUTO_FREE char *line = malloc(size);
    text_escape(line, size, bytes, length);
    for (const char *at = line; *at; at++)
        EXPECT((unsigned char)*at >= ' ' && *at != 0x7f);
    AUTO_JSON json_t *checked_by_jansson = json_string(line);
    AUTO_JSON json_t *lossy = json_string_lossy((const char *)bytes, length);
    EXPECT(checked_by_jansson && lossy);
    return true;
}

static void seed_escaping(void)
{
    SEED("a\"\n\x1b[2J\xc2\x9b\xf0\x9f\x98\x80\xed\xa0\x80");
}
FUZZ_TARGET(escaping)

static bool decode_sparse(const uint8_t *bytes, size_t length, size_t piece)
{
    AUTO_FD int fd = fuzz_file("", 0);
    struct sparse_decoder decoder = {.fd = fd, .size_limit = GIB};
    int status = 0;
    for (size_t done = 0; done < length && status == 0; done += piece)
        status = sparse_decode(&decoder, bytes + done, MIN(piece, length - done), &fuzz_error);
    struct stat disk;
    EXPECT(fstat(fd, &disk) == 0 && (uint64_t)disk.st_size <= GIB);
    if (status < 0 || sparse_decode_finish(&decoder, &fuzz_error) < 0)
        return false;
    EXPECT((uint64_t)disk.st_size == decoder.disk_size);
    return true;
}

static bool parse_sparse_stream(const uint8_t *bytes, size_t length)
{
    bool accepted = decode_sparse(bytes, length, length);
    EXPECT(decode_sparse(bytes, length, 7) == accepted);
    return accepted;
}

static void seed_sparse_stream(void)
{
    AUTO_BUF struct buf stream = {0};
    sparse_encode_header(&stream, MIB);
    sparse_encode_data(&stream, 0, "first", 5);
    sparse_encode_data(&stream, MIB - 4, "last", 4);
    sparse_encode_end(&stream, MIB);
    fuzz_seed_from(&stream);
}
FUZZ_TARGET(sparse_stream)
