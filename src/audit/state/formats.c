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
    {"gzip inside base64", MAGIC("H4sIA"), PACKING_CLOSED, 0},
    {"encrypted by age", MAGIC("age-encryption.org/"), PACKING_CLOSED, 0},
    {"encrypted by OpenSSL", MAGIC("Salted__"), PACKING_CLOSED, 0},
    {"encrypted by OpenPGP", MAGIC("-----BEGIN PGP MESSAGE"), PACKING_CLOSED, 0},
};

/* These three have no magic of their own at the start. */
static const struct stored_format zlib = {"zlib", .packing = PACKING_DEFLATE};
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
    const char *extension = name && length ? strrchr(name, '.') : NULL;
    if (text_equal(extension, ".ldb") || text_equal(extension, ".sst"))
        return &sorted_table;
    return text_equal(extension, ".br") ? &brotli : NULL;
}
