/*
 * activity.h: the append-only log of who did what to which object.
 *
 * Durability: entries are written four times a second, so that a command costs no fsync. Repeats
 *             within one such batch share an entry and are counted. No entry is ever changed.
 */
#pragma once

#include "service/service.h"

/* Other actors are tokens, by their ids. */
#define ACTOR_OPERATOR "operator"
#define ACTOR_ADMIN "admin"
#define ACTOR_HOST "host"
#define ACTOR_HOLDER "holder"   /* of a token for one sandbox or drive, or of a signed URL */
#define ACTOR_VISITOR "visitor" /* of an exposed port */

int activity_open(struct service *service, struct err *e);
void activity_close(struct service *service);

void activity_note(struct service *service, const char *project, const char *actor,
                   const char *verb, const char *object);
/*
 * For a read that a console may repeat every few seconds. On each host, one actor's looks at one
 * object make at most one entry in ten minutes.
 */
void activity_note_look(struct service *service, const char *project, const char *actor,
                        const char *verb, const char *object);
/* Writes what is waiting, so that a reader sees it. */
int activity_flush(struct service *service, struct err *e);
