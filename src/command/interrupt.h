/* interrupt.h: catches SIGINT, SIGTERM and SIGHUP, so that a command can clean up first. */
#pragma once

enum { EXIT_SIGNALLED = 128 }; /* plus the signal's number */

/* From now on these signals are only counted. The third one ends the program. */
void interrupt_catch(void);
int interrupt_count(void);
/* Returns the exit status for the first signal, or 0 if none has come. */
int interrupt_status(void);
