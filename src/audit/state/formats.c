#include "audit/state/formats.h"

#include <archive.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/scope.h"
#include "base/text.h"

#define MAGIC(bytes) (bytes), sizeof(bytes) - 1, 0

static const struct stored_format formats[] = {
    {"gzip", MAGIC("\x1f\x8b\x08"), PACKING_DEFLATE, 0},
    {"bzip2", "1AY&SY", 6, 4, PACKING_COMPRESSED, ARCHIVE_FILTER_BZIP2},
    {"xz", MAGIC("\xfd\x37zXZ\0"), PACKING_COMPRESSED, ARCHIVE_FILTER_XZ},
    {"lzma", MAGIC("\x5d\0\0\x80\0"), PACKING_COMPRESSED, ARCHIVE_FILTER_LZMA},
    {"zstd", MAGIC("\x28\xb5\x2f\xfd"), PACKING_COMPRESSED, ARCHIVE_FILTER_ZSTD},
    {"zstd", MAGIC("\x50\x2a\x4d\x18"), PACKING_COMPRESSED, ARCHIVE_FILTER_ZSTD}, /* by pzstd */
    {"lz4", MAGIC("\x04\x22\x4d\x18"), PACKING_COMPRESSED, ARCHIVE_FILTER_LZ4},
    {"lzip", MAGIC("LZIP\x01"), PACKING_COMPRESSED, ARCHIVE_FILTER_LZIP},
    {"zip", MAGIC("PK\x03\x04"), PACKING_ARCHIVE, 0},
    {"7z", MAGIC("7z\xbc\xaf\x27\x1c"), PACKING_ARCHIVE, 0},
    {"ar", MAGIC("!<arch>\n"), PACKING_ARCHIVE, 0},
    {"tar", "ustar\0", 6, 257, PACKING_ARCHIVE, 0},
    {"tar", "ustar  \0", 8, 257, PACKING_ARCHIVE, 0},
    {"SQLite", MAGIC("SQLite format 3\0"), PACKING_SQLITE, 0},
    {"an Avro file", MAGIC("Obj\x01"), PACKING_CLOSED, 0},
    {"a git pack", MAGIC("PACK\0\0\0"), PACKING_CLOSED, 0},
    {"a Parquet file", MAGIC("PAR1\x15"), PACKING_CLOSED, 0},
    {"a RAR archive", MAGIC("Rar!\x1a\x07"), PACKING_CLOSED, 0},
    {"a Redis dump", MAGIC("REDIS00"), PACKING_CLOSED, 0},
    {"a Snappy stream", MAGIC("\xff\x06\0\0sNaPpY"), PACKING_CLOSED, 0},
    {"a SquashFS image", MAGIC("hsqs"), PACKING_CLOSED, 0},
    {"a PostgreSQL dump", MAGIC("PGDMP\x01"), PACKING_CLOSED, 0},
    {"encrypted by age", MAGIC("age-encryption.org/"), PACKING_CLOSED, 0},
    {"encrypted by OpenSSL", MAGIC("Salted__"), PACKING_CLOSED, 0},
    {"encrypted by OpenPGP", MAGIC("-----BEGIN PGP MESSAGE"), PACKING_CLOSED, 0},
};

/* These have no magic of their own at the start. */
static const struct stored_format zlib = {"zlib", .packing = PACKING_DEFLATE};
static const struct stored_format utf16 = {"UTF-16 text", .packing = PACKING_CLOSED};
static const struct stored_format prefixed_zip = {"zip", .packing = PACKING_ARCHIVE};
static const struct stored_format brotli = {"Brotli", .packing = PACKING_CLOSED};
static const struct stored_format sorted_table = {"a LevelDB or RocksDB table",
                                                  .packing = PACKING_CLOSED};

/* Some digests start with zlib's two bytes by chance, so the rest must inflate too. */
static bool starts_zlib_stream(const uint8_t *head, size_t length)
{
    enum { LONGEST_BY_CHANCE = 64 };
    if (length < 2 || (head[0] & 0x8f) != Z_DEFLATED || (head[0] << 8 | head[1]) % 31 != 0)
        return false;
    uint8_t trial[FORMAT_HEAD];
    z_stream z = {.next_in = (uint8_t *)head,
                  .avail_in = (unsigned)MIN(length, FORMAT_HEAD),
                  .next_out = trial,
                  .avail_out = sizeof trial};
    int result = inflateInit(&z) == Z_OK ? inflate(&z, Z_NO_FLUSH) : Z_MEM_ERROR;
    inflateEnd(&z);
    bool is_long = !z.avail_out || (length > LONGEST_BY_CHANCE && !text_is_utf8(head, length));
    return result == Z_STREAM_END || (result == Z_OK && is_long);
}

const struct stored_format *format_of(const uint8_t *head, size_t length, const char *name)
{
    /* A database has millions of values, so most are dismissed by a single byte. */
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const struct stored_format *format = &formats[i];
        if (length >= (size_t)format->offset + format->length &&
            head[format->offset] == (uint8_t)*format->magic &&
            memcmp(head + format->offset, format->magic, format->length) == 0)
            return format;
    }
    if (starts_zlib_stream(head, length))
        return &zlib;
    if (length >= 8 && ((*head == 0xff && head[1] == 0xfe && !head[3] && !head[5] && !head[7]) ||
                        (*head == 0xfe && head[1] == 0xff && !head[2] && !head[4] && !head[6])))
        return &utf16;
    const char *extension = name && length ? strrchr(name, '.') : NULL;
    if (text_equal(extension, ".ldb") || text_equal(extension, ".sst"))
        return &sorted_table;
    return text_equal(extension, ".br") ? &brotli : NULL;
}

const struct stored_format *format_of_tail(const uint8_t tail[static FORMAT_TAIL])
{
    return memcmp(tail, "PK\x05\x06\0\0\0\0", 8) == 0 ? &prefixed_zip : NULL;
}

/* Its flags and its system must be plausible too, or random bytes would often pass. */
static bool is_gzip_header(const uint8_t *at, size_t left)
{
    return left >= 10 && memcmp(at, "\x1f\x8b\x08", 3) == 0 && (at[3] & ~8) == 0 &&
           (at[8] & ~6) == 0 && (at[9] == 0 || at[9] == 3 || at[9] == 19 || at[9] == 255);
}

bool holds_embedded_gzip(const uint8_t *bytes, size_t length, size_t from, size_t to)
{
    for (const uint8_t *at = bytes + from; (at = memchr(at, 0x1f, to - (size_t)(at - bytes)));
         at++) {
        if (is_gzip_header(at, length - (size_t)(at - bytes)))
            return true;
    }
    /* This is how base64 spells the header, at the start of a word. */
    for (const uint8_t *at = bytes + from; (at = memchr(at, 'H', to - (size_t)(at - bytes)));
         at++) {
        size_t position = (size_t)(at - bytes);
        if (length - position >= 24 && at[1] == '4' && memcmp(at, "H4sI", 4) == 0 &&
            (at[4] == 'A' || at[4] == 'C') && (!position || strchr("\"'=:, >", at[-1])))
            return true;
    }
    return false;
}
