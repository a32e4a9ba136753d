/*
 * sparse_stream.h: a mostly empty disk as a stream that leaves out its zeros.
 *
 *   header   "FHSPARSE", u32 version (1), u64 size of the disk
 *   extent   u64 offset, u32 length (not 0), that many bytes; ascending, without overlap
 *   end      u64 size of the disk, u32 0
 *
 * Integers are little-endian. The end is explicit, so a truncated stream is an error and never
 * a disk with more zeros.
 */
#pragma once

#include "base/buf.h"

#define SPARSE_CONTENT_TYPE "application/vnd.firsthand.sparse"
#define SPARSE_PAGE_BYTES 4096

/* These three append to `out`, which the caller may drain between calls. */
void sparse_encode_header(struct buf *out, uint64_t disk_size);
/* Leaves out each SPARSE_PAGE_BYTES that are all zero. Offsets must ascend from call to call. */
void sparse_encode_data(struct buf *out, uint64_t offset, const void *bytes, uint32_t length);
void sparse_encode_end(struct buf *out, uint64_t disk_size);

enum sparse_phase { SPARSE_AT_HEADER, SPARSE_AT_EXTENT, SPARSE_IN_DATA, SPARSE_ENDED };

/* Set the first two fields and zero the rest. It holds nothing that needs releasing. */
struct sparse_decoder {
    int fd; /* an empty regular file, which becomes the disk */
    uint64_t size_limit;

    enum sparse_phase phase;
    uint64_t disk_size;
    uint64_t position, extent_end;
    uint8_t pending[20];
    size_t pending_length;
};

/* Takes the stream in pieces of any size. A malformed one is a refusal. */
int sparse_decode(struct sparse_decoder *decoder, const void *bytes, size_t length, struct err *e);
/* Refuses a stream that has not reached its end. */
int sparse_decode_finish(const struct sparse_decoder *decoder, struct err *e);

bool bytes_are_zero(const void *bytes, size_t length);
