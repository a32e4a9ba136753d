/* pull.h: builds an image from a registry's, which skopeo fetches. */
#pragma once

#include "image/build.h"

/*
 * The recipe's source is a reference such as "registry.example/team/app:1". Its `reading` watcher
 * is also asked, with 0 bytes, several times a second during the download. `insecure` allows plain
 * HTTP and unverified certificates.
 */
int image_pull(const struct image_recipe *recipe, bool insecure, struct built_image *out,
               struct err *e);
