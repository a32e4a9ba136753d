/* flags.h: which flags each instruction has, and which of Docker's we cannot honour. */
#pragma once

#include "dockerfile/dockerfile.h"

/* Moves the flags at the start of `instruction->rest` into its list, and refuses the unknown. */
int flags_read(struct instruction *instruction, char escape, struct err *e);
