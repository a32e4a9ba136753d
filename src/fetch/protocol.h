/*
 * protocol.h: between the daemon and firsthand-fetch, which makes one GET and ends.
 *
 * Its input is {"url", "headers": [...], "verify"}. Its output is one line, {"status", "location",
 * "challenge"}, and then the body if the status is 200. If it fails, it exits with 1 and says why
 * on its standard error.
 */
#pragma once

#define FETCHER_PROGRAM "firsthand-fetch"
/* This is already connected to the server. The fetcher can open no socket of its own. */
#define FETCHER_SOCKET_FD 3
#define FETCHER_MAX_REQUEST (1u << 20)
#define FETCHER_MAX_HEAD (64u << 10)
