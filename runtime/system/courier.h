/* Hands a descriptor to another process on this host. Nothing here blocks. */
#pragma once

#include "status.h"

#include <stdint.h>

/* Returns a descriptor that can receive and send, or -1 with errno set. `name` is random. */
int courier_open(uint64_t *name);

bool courier_send(int courier, uint64_t to, int descriptor);

/* Returns a descriptor that the courier named `from` has sent, or -1. */
int courier_receive(int courier, uint64_t from);
