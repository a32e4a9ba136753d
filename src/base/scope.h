/*
 * scope.h: resources that are released when their variable goes out of scope.
 *
 * Initialise at the declaration, hand ownership over with fd_take or TAKE, and never jump past
 * such a variable. A release whose failure matters (fsync, a commit) is an explicit call.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define AUTO(release) __attribute__((cleanup(release)))

static inline void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_take(int *fd)
{
    int owned = *fd;
    *fd = -1;
    return owned;
}

static inline void memory_drop(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO_FD AUTO(fd_drop)
#define AUTO_FREE AUTO(memory_drop)

#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

/* Defines release_drop, for use as `AUTO(release_drop) struct thing *t = NULL`. */
#define DEFINE_DROP(type, release)                                                                 \
    static inline void release##_drop(__typeof__(type) *owner)                                     \
    {                                                                                              \
        if (*owner)                                                                                \
            release(*owner);                                                                       \
    }

DEFINE_DROP(FILE *, fclose)
#define AUTO_FILE AUTO(fclose_drop)

static inline pthread_mutex_t *mutex_hold(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_drop(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define SCOPE_JOIN_(a, b) a##b
#define SCOPE_JOIN(a, b) SCOPE_JOIN_(a, b)

/* Holds the mutex until the end of the enclosing block. */
#define LOCKED(mutex)                                                                              \
    AUTO(mutex_drop)                                                                               \
    __attribute__((unused)) pthread_mutex_t *SCOPE_JOIN(held_, __LINE__) = mutex_hold(mutex)
