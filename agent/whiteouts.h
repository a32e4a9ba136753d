/* whiteouts.h: the entries by which a layer removes files of the layers below it. */
#pragma once

#include "base/err.h"

/*
 * The paths that one layer has written, which its own whiteouts leave alone. Zeroed, it is empty.
 */
struct layer_names {
    void *tree;
};

/* Applies the entry at `path` and returns 1 if it is a whiteout. Otherwise it notes the path. */
int layer_take(struct layer_names *written, const char *path, struct err *e);
void layer_names_free(struct layer_names *written);
