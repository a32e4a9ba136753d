/* kernel_elf.h: the kernel itself, out of the compressed image that a distribution ships. */
#pragma once

#include "base/buf.h"

/* Appends the ELF file that a bzImage holds. Firecracker boots nothing else. */
int kernel_elf_unpack(const struct buf *image, struct buf *out, struct err *e);
