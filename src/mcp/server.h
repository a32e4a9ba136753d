/*
 * server.h: serves the Model Context Protocol on standard input and output, one message a line.
 *
 * Threads: the caller's thread reads, and answers all but the calls of tools. Each of those has a
 *          thread of its own, so a long one holds up nothing.
 */
#pragma once

#include "client/client.h"

/* Runs until the input ends or a signal comes, and then cancels the calls in progress. */
int mcp_serve(const struct client *client, struct err *e);
