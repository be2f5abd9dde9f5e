/* Lines on standard error, as TUTTI_LOG and TUTTI_LOG_RISE ask. */
#pragma once

#include "status.h"

typedef enum log_level { LOG_NONE, LOG_WARN, LOG_INFO, LOG_DEBUG } log_level;

const char *log_level_name(int level);

/* For the whole process. With `rises`, the first warning raises the level to LOG_INFO. */
void log_configure(log_level level, bool rises);

/* `rank` may be TUTTI_NOBODY. A line of LOG_NONE is always printed. */
__attribute__((format(printf, 3, 4))) void log_line(log_level level, int rank, const char *format,
                                                    ...);
