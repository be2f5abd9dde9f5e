#include "store.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    APPLICATION_ID = 0x54757474, /* "Tutt" */
    SCHEMA_VERSION = 1,
};

/* People and scripts read the view, which leaves the tables free to change. */
static const char schema[] =
    "CREATE TABLE points (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),\n"
    "  experiment TEXT NOT NULL, backend TEXT NOT NULL, machine TEXT,\n"
    "  nodes INTEGER, gpus_per_node INTEGER, ranks INTEGER, racks INTEGER,\n"
    "  nodes_per_rack INTEGER, layout TEXT, topology TEXT,\n"
    "  fabric TEXT, placement TEXT, routing TEXT, oversubscription REAL, seed INTEGER,\n"
    "  overrides TEXT, net TEXT,\n"
    "  collective TEXT NOT NULL, root INTEGER, in_place INTEGER, registered INTEGER,\n"
    "  algo TEXT, chosen_by TEXT, params TEXT, proto TEXT, dtype TEXT, op TEXT,\n"
    "  bytes INTEGER NOT NULL, count INTEGER, chunk_bytes INTEGER, channels INTEGER,\n"
    "  iters INTEGER,\n"
    "  time_us REAL, time_min_us REAL, time_median_us REAL, time_max_us REAL,\n"
    "  algbw_gbs REAL, busbw_gbs REAL, bound_us REAL, cross_rack_bytes INTEGER,\n"
    "  engine TEXT, wrong INTEGER, status TEXT NOT NULL, detail TEXT,\n"
    "  hosts TEXT, hardware TEXT, gpus INTEGER, driver TEXT, nics TEXT,\n"
    "  machine_parameters TEXT, command TEXT, version TEXT NOT NULL\n"
    ");\n"
    "CREATE VIEW results AS SELECT * FROM points;\n";

static const char not_a_database[] = "not a Tutti store, nor any SQLite database; it is untouched";

struct store {
    sqlite3 *database;
    const char *path;
};

static bool execute(sqlite3 *database, const char *sql)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

typedef struct identity {
    int application, version, objects;
} identity;

static bool read_identity(sqlite3 *database, identity *identity)
{
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(database,
                       "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                       "FROM pragma_application_id, pragma_user_version",
                       -1, &query, NULL);
    const bool read = query && sqlite3_step(query) == SQLITE_ROW;
    if (read)
        *identity = (struct identity){sqlite3_column_int(query, 0), sqlite3_column_int(query, 1),
                                      sqlite3_column_int(query, 2)};
    sqlite3_finalize(query);
    return read;
}

static bool create_schema(sqlite3 *database)
{
    char *stamp = sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;",
                                  APPLICATION_ID, SCHEMA_VERSION);
    const bool created = stamp && execute(database, schema) && execute(database, stamp);
    sqlite3_free(stamp);
    return created;
}

static bool unusable(sqlite3 *database, status *status)
{
    if (sqlite3_errcode(database) == SQLITE_NOTADB)
        return reject(status, "%s", not_a_database);
    return reject(status, "%s", sqlite3_errmsg(database));
}

/* Holds the write lock throughout, so that two processes cannot both create the schema. */
static bool adopt(sqlite3 *database, status *status)
{
    identity found;
    /* SQLite takes a file of one byte for an empty one. */
    struct stat file;
    if (stat(sqlite3_db_filename(database, "main"), &file) == 0 && file.st_size == 1)
        return reject(status, "%s", not_a_database);
    if (sqlite3_db_readonly(database, "main") == 1)
        return reject(status, "the file is read-only");
    if (!execute(database, "BEGIN IMMEDIATE") || !read_identity(database, &found))
        return unusable(database, status);

    if (found.application == 0 && found.version == 0 && found.objects == 0)
        return (create_schema(database) && execute(database, "COMMIT")) ||
               unusable(database, status);
    if (found.application != APPLICATION_ID)
        return reject(status, "not a Tutti store, but another program's database; it is untouched");
    if (found.version != SCHEMA_VERSION)
        return reject(
            status,
            "the store has schema version %d, and this Tutti knows only %d; it is untouched",
            found.version, SCHEMA_VERSION);
    return execute(database, "COMMIT") || unusable(database, status);
}

/* Other writers hold the lock for one row at a time, but a reader can hold it for as long as it
 * likes. */
static int wait_for_lock(void *context, int waits)
{
    enum { WAIT_MS = 10, QUIET_WAITS = 200, MOST_WAITS = 60000 };
    if (waits == QUIET_WAITS)
        fprintf(stderr, "tutti: waiting up to ten minutes for another program to let go of %s\n",
                ((store *)context)->path);
    sqlite3_sleep(WAIT_MS);
    return waits < MOST_WAITS;
}

store *store_open(const char *path, status *status)
{
    store *store = calloc(1, sizeof *store);
    if (!store) {
        (void)out_of_memory(status);
        return NULL;
    }
    store->path = path;
    const bool opened = sqlite3_open(path, &store->database) == SQLITE_OK &&
                        sqlite3_busy_handler(store->database, wait_for_lock, store) == SQLITE_OK;
    if (opened ? adopt(store->database, status) : unusable(store->database, status))
        return store;
    status_prefix(status, "%s", path);
    store_close(store);
    return NULL;
}

static sqlite3_stmt *prepare_insert(sqlite3 *database, json_t *row)
{
    sqlite3_str *sql = sqlite3_str_new(database);
    const char *separator = "INSERT INTO points (";
    for (void *cell = json_object_iter(row); cell; cell = json_object_iter_next(row, cell)) {
        sqlite3_str_appendf(sql, "%s%s", separator, json_object_iter_key(cell));
        separator = ", ";
    }
    for (size_t i = 0; i < json_object_size(row); i++)
        sqlite3_str_appendall(sql, i ? ", ?" : ") VALUES (?");
    sqlite3_str_appendall(sql, ")");

    char *text = sqlite3_str_finish(sql);
    sqlite3_stmt *insert = NULL;
    sqlite3_prepare_v2(database, text, -1, &insert, NULL);
    sqlite3_free(text);
    return insert;
}

bool store_add(store *store, json_t *row, status *status)
{
    sqlite3_stmt *insert = prepare_insert(store->database, row);
    int column = 1;
    for (void *cell = json_object_iter(row); insert && cell;
         cell = json_object_iter_next(row, cell), column++) {
        const json_t *value = json_object_iter_value(cell);
        if (json_is_string(value))
            sqlite3_bind_text(insert, column, json_string_value(value), -1, SQLITE_STATIC);
        else if (json_is_integer(value))
            sqlite3_bind_int64(insert, column, json_integer_value(value));
        else if (json_is_real(value))
            sqlite3_bind_double(insert, column, json_real_value(value));
    }
    const bool added =
        (insert && sqlite3_step(insert) == SQLITE_DONE) ||
        fail(status, "%s: cannot add a row: %s", store->path, sqlite3_errmsg(store->database));
    sqlite3_finalize(insert);
    return added;
}

void store_close(store *store)
{
    if (store)
        sqlite3_close(store->database);
    free(store);
}
