/* image_private.h: image import, pull, ls and rm, as they work in a project. */
#pragma once

#include "client/client.h"
#include "image/build.h"

/* Whether the call is for the token's project, and not for the operator's images. */
bool image_call_is_private(const struct call *call);

/* Sends an image that was made for a project. Takes its file. */
int private_image_import(const struct call *call, struct client *client, struct built_image *image,
                         struct err *e);
int private_image_pull(const struct call *call, const struct image_recipe *recipe, struct err *e);
int private_images_list(const struct call *call, struct err *e);
int private_images_remove(const struct call *call, struct err *e);
