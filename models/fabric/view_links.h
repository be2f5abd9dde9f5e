/* A fabric's links, as <tutti/links.h> shows them to algorithms. */
#pragma once

#include "fabric.h"
#include "plan/link_source.h"

/* A digest of all that the config says but its layout. */
uint64_t fabric_config_digest(const fabric_config *config);

/* Gives the view the fabric's links and NICs. `members` has the fabric's rank for each of the
 * view's. The fabric must outlast the view. The links inside nodes and the NICs keep the fabric's
 * numbers. Two links for each trunk follow, which stand for all its cables under either routing. */
void view_set_fabric(tutti_view *view, const fabric *fabric, const int *members);
