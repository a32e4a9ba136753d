/*
 * blank_image.h: an empty root filesystem that the host has formatted, for tenants to fill.
 *
 * A tenant's own image never begins with a filesystem that the tenant supplied. There is one blank
 * image for each size. It is made when first needed, has a name that no request can spell, and is
 * in no list.
 */
#pragma once

#include "service/service.h"

/* `size` is a power of two, so that tenants can cause only a few. */
int blank_image_find(struct service *service, uint64_t size, struct image_row *out, struct err *e);
