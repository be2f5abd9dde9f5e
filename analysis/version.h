#pragma once

/* The release number and, in a build from a git checkout, the commit. */
extern const char tutti_version[];
