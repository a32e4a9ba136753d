/*
 * processes.h: finds the processes of one command, or of the whole sandbox, and signals them.
 *
 * This reads only /proc, so it never waits for the disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Marks the calling process, and all that descend from it, as those of a stream's command. The
 * mark is the limit on file locks, which Linux passes on and has not enforced since 2.4.25. Unlike
 * a parent or a session it survives a daemon's double fork, and unlike a cgroup it can be set in a
 * container.
 */
void processes_mark(uint32_t stream);

/*
 * SIGKILL reaches all that the command has started. Any other signal reaches the process groups of
 * its session, so a daemon that has left on purpose does not get it. `leader` is its first process.
 */
void processes_signal_command(pid_t leader, uint32_t stream, int number);

/* Returns how many processes run besides the caller and the agent. */
size_t processes_count_others(void);

/*
 * Lets processes_signal_others work. Only a sandbox's process 1 may call this: a child cannot tell
 * from its parent's id, since an orphan of an agent under test has the host's init for one.
 */
void processes_own_all(void);
/* Signals all that the caller can see, but the agent. Returns false if that is not allowed. */
bool processes_signal_others(int number);
