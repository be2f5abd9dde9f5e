/* The NICs that only libfabric can drive, as the kernel shows them. Looking needs no libfabric. */
#pragma once

/* "efa" or "cxi", which is libfabric's provider for them, or NULL if this host has none. */
const char *ofi_native_provider(void);
