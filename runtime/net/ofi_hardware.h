/* The NICs that only libfabric can drive, as the kernel shows them. Looking needs no libfabric. */
#pragma once

/* "efa" or "cxi", which is libfabric's provider for them, or NULL if this host has none. */
const char *ofi_native_provider(void);

/* Sets the variables that this provider needs when it starts, unless they are set. No thread may
 * read the environment meanwhile, so this comes before Tutti starts any. */
void ofi_prepare_environment(void);
