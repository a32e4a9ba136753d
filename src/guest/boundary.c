#include "guest/boundary.h"

static const struct crossing crossings[] = {
    {.name = "agent.started", .wire = {ANSWER_STARTED}},
    {.name = "agent.stdout", .wire = {ANSWER_STDOUT, ENCODED_AS_HEARSAY, 1, WIRE_MAX_DATA}},
    {.name = "agent.stderr", .wire = {ANSWER_STDERR, ENCODED_AS_HEARSAY, 1, WIRE_MAX_DATA}},
    {.name = "agent.credit", .wire = {ANSWER_CREDIT, ENCODED_AS_NUMBER, 1, WIRE_WINDOW}},
    {.name = "agent.input_closed", .wire = {ANSWER_INPUT_CLOSED}},
    {.name = "agent.done", .wire = {ANSWER_DONE}},
    {.name = "agent.exit_code", .wire = {ANSWER_EXITED, ENCODED_AS_HEARSAY, 1, 1}},
    {.name = "agent.fault", .wire = {ANSWER_FAILED, ENCODED_AS_NUMBER, 0, FAULT_NO_PROGRAM}},
    {.name = "agent.complaint", .wire = {ANSWER_FAILED, ENCODED_AS_HEARSAY, 0, WIRE_MAX_COMPLAINT}},
};

const struct crossing *boundary_row(size_t index)
{
    return index < COUNT_OF(crossings) ? &crossings[index] : NULL;
}
