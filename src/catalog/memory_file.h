/*
 * memory_file.h: a snapshot's memory as a read-only file, which its VMs map privately.
 *
 * A disk server fetches and checks each block when a VM first touches it. All of this host's VMs
 * from one snapshot have the same file, and so share its clean pages in the host's cache.
 *
 * Trust:   its server is driven by guests of the snapshot's own project, and by no others.
 * Threads: safe to share.
 */
#pragma once

#include "catalog/disk_servers.h"
#include "catalog/source.h"

struct memory_file;

int memory_files_open(struct service *service, struct err *e);

/* The caller has checked that the snapshot is its project's, and keeps collection from it. */
int memory_file_open(struct service *service, const struct source *snapshot,
                     struct memory_file **out, struct err *e);
void memory_file_release(struct memory_file *file);
DEFINE_DROP(struct memory_file *, memory_file_release)

int memory_file_fd(const struct memory_file *file);
const char *memory_file_snapshot(const struct memory_file *file);
const struct tree_root *memory_file_root(const struct memory_file *file);
/* Whether a read has failed, or the server has gone. Its VMs cannot go on then. */
bool memory_file_has_failed(const struct memory_file *file);

struct memory_file_loan {
    char snapshot[ID_SIZE];
    struct tree_root root;
    struct disk_loan server;
};

/* These are as for a disk server. Each session that has the file lends it, and takes it over. */
struct message_fds memory_file_lend(const struct memory_file *file, struct memory_file_loan *out);
int memory_file_take_over(struct service *service, const struct memory_file_loan *loan,
                          struct message_fds *fds, struct memory_file **out, struct err *e);
