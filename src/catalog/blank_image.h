/*
 * blank_image.h: an empty filesystem that the host has formatted, for tenants to fill.
 *
 * A tenant's own image or drive never begins with a filesystem that the tenant supplied. There is
 * one blank image for each use and size. It is made when first needed, has a name that no request
 * can spell, and is in no list.
 */
#pragma once

#include "service/service.h"

/* `size` is a power of two, so that tenants can cause only a few. */
int blank_image_find(struct service *service, uint64_t size, struct image_row *out, struct err *e);
/* The same for a drive, without a root's directories. It may be up to 1/16 less than `size`. */
int blank_drive_find(struct service *service, uint64_t size, struct image_row *out, struct err *e);
