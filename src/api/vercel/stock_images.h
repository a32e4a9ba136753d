/* stock_images.h: the names that SDK code uses for Vercel's own images. */
#pragma once

#include "catalog/images.h"

/* Reads such as "node22" or "vercel/sandbox/python:3.14". `name` may be NULL, or any other name. */
struct image_alias stock_image_alias(const char *name);
