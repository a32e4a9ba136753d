/* copy.h: the instructions that put files or directories on the disk without running a program. */
#pragma once

#include "build/stage.h"

/* The first is for ADD as well as COPY. */
instruction_handler copy_files, make_volumes, make_workdir;

/* `args` holds the owner and then the paths. */
int make_directories(struct stage *stage, json_t *args, struct err *e);
