/*
 * build_tasks.h: what the host and the agent agree on about the built-ins that builds use.
 *
 *   extract KIND DESTINATION OWNER MODE  writes the archive on its input; the last two may be "".
 *                                        KIND is layer, archive, copy or mount.
 *   extract upload DESTINATION OWNER MODE SOURCE  a copy of SOURCE, out of a client's own archive
 *   export PATTERN...                    in a reader: gives those sources as an archive
 *   is-archive                           fails unless its input begins as an archive
 *   cover TARGET                         these four set up the mounts of a RUN
 *   cover-secret TARGET OWNER MODE
 *   cover-link TARGET PATH
 *   cover-memory TARGET
 *   own-directory PATH OWNER MODE        for a cache's mount; it is made if it is missing
 *   make-directories USER PATH...        those that are missing become that user's, or root's
 *   check-user USER                      fails if the image has no such account
 *   end-step                             ends all processes, and undoes the mounts
 *   connect HOST PORT                    joins its input and output to a TCP connection
 */
#pragma once

/*
 * In the archive of a copy, each name has one of these prefixes. The first is for a copy whose only
 * source is a file: the destination then names that file, unless it is a directory.
 */
#define COPY_SINGLE_FILE "f/"
#define COPY_WITHIN "d/"
