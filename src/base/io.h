/*
 * io.h: whole reads and writes on a blocking descriptor, through short counts and EINTR.
 *
 * Each returns 0 or a negative errno, and leaves errno set for err_sys. An early end of input
 * is -ENODATA.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

int io_read(int fd, void *out, size_t length);
int io_write(int fd, const void *bytes, size_t length);
int io_read_at(int fd, void *out, size_t length, uint64_t offset);
int io_write_at(int fd, const void *bytes, size_t length, uint64_t offset);

/* Polls for `events` until a steady-clock deadline; -ETIMEDOUT after it. */
int io_wait(int fd, short events, int64_t deadline);
