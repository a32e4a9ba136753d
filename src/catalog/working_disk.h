/*
 * working_disk.h: a session's disk while a server holds it, and its way into a snapshot.
 *
 * Trust:      every field of the record comes from the parent's signed record, from the session's
 *             row, or from the tree in the store once the daemon has checked it. The guest is not
 *             asked.
 * Durability: packs, then the record in the store, then the row. A crash between any two leaves
 *             the overlays as they were, and objects that collection will take.
 * Fencing:    the row commits only while the disk's row still holds this server's tag. That is
 *             no longer so for a host that has lost its lease.
 */
#pragma once

#include "catalog/disk_servers.h"
#include "catalog/source.h"

struct working_disk {
    struct disk *server;
    struct disk_server *listed;   /* the same server, as the host lists it */
    struct content_source parent; /* of the overlays; it follows each snapshot */
    bool has_stored;              /* a store has been asked for since the last snapshot */
    /* All that the next snapshot's record inherits. */
    struct snapshot_record next;
    struct disk_row row; /* as of the last snapshot */
    /* A commit's outcome is unknown, so only a new server with a new tag may go on. */
    atomic_bool in_doubt;
    struct disk_counters reported; /* the lost writes that a failed snapshot has made known */
};

struct working_disk_spec {
    const struct source *parent;
    const struct disk_row *row;
    const struct session_row *session;
    const char *drive_name; /* if the row is of a drive */
    /* A reader's disk has neither row nor session. Its overlays go here, under disks/. */
    const char *scratch_folder;
    bool stores_ahead; /* a snapshot is likely, so it pays to store blocks before it is asked for */
};

/* Takes up the disk's overlays, or new ones. `fuse_fd` is -1 to store without serving. */
int working_disk_open(struct service *service, const struct working_disk_spec *spec, int fuse_fd,
                      struct working_disk *out, struct err *e);
/* The same for a server that outlived its daemon. Call working_disk_close after a failure too. */
int working_disk_take_over(struct service *service, const struct working_disk_spec *spec,
                           const struct disk_loan *loan, struct message_fds *fds,
                           struct working_disk *out, struct err *e);
/* Gives up the content, so that a server that holds up the stop is killed. It never blocks. */
void working_disk_abandon(struct working_disk *disk);
/* Ends the server, and removes the packs that it stored for no snapshot. The overlays stay. */
void working_disk_close(struct working_disk *disk);

struct capture {
    enum snapshot_method method;
    int64_t lifetime; /* LIFETIME_UNSET leaves it to the sandbox's settings */
    bool frozen;
    /* If it has memory, these are that one's part of the record and what its packs cost. */
    struct memory_record memory;
    int64_t memory_cost;
};

#define CAPTURE_BY(how) ((struct capture){.method = (how), .lifetime = LIFETIME_UNSET})

/* Returns whether its session must stop. It does not block, and needs no lock. */
bool working_disk_has_failed(struct working_disk *disk);

/* Fixes the snapshot's content. It clears `capture->frozen` if writes have been refused. */
int working_disk_cut(struct working_disk *disk, struct capture *capture, struct err *e);

/* Stores everything up to the last cut, and commits it as a snapshot or as its drive's state. */
int working_disk_commit(struct service *service, struct working_disk *disk,
                        const struct capture *capture, struct snapshot_row *out, struct err *e);

/* Notes a failed attempt in the catalogue, and turns `e` into what the tenant is told. */
int snapshot_report_failure(struct service *service, const struct session_row *session,
                            enum snapshot_method method, struct err *e);
/* The same for a drive, of whose failures the catalogue keeps no note. */
int drive_report_failure(struct service *service, const char *session_id, const char *name,
                         struct err *e);
