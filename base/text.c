/* Matching names, suggesting the nearest one, and cleaning and appending text. */
#include "text.h"

#include "numbers.h"

#include <ctype.h>
#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_BYTES = 64,        /* longer than any valid name */
    MAX_TO_LIST = 8,        /* a longer list of valid names would bury the suggestion */
    MAX_TO_LIST_ALONE = 40, /* where there is no suggestion */
    MAX_TYPING_ERRORS = 3,  /* in one name, and in no more than half of its letters */
    MAX_SUGGESTIONS = 4,    /* of names that are equally near */
    LEAST_PART = 3,         /* fewer letters are inside some name by chance */
};

static bool is_separator(char letter)
{
    return letter == '-' || letter == '_';
}

static int fold(const char *name, char folded[NAME_BYTES])
{
    int length = 0;
    for (; *name && length < NAME_BYTES - 1; name++)
        if (!is_separator(*name))
            folded[length++] = (char)tolower((unsigned char)*name);
    folded[length] = '\0';
    return length;
}

/* How many letters must be added, dropped or changed to turn one folded name into the other. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int row[NAME_BYTES];
    for (int j = 0; j < NAME_BYTES; j++)
        row[j] = j;
    for (int i = 1; i <= a_length; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            const int changed = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

/* How far what was typed is from the name, or INT_MAX if it is too far to have meant it. One typing
 * error is nearest, then the name's start, another part of it, a text that holds it, and then more
 * errors. */
static int remoteness(const char *typed, const char *name)
{
    enum { START = 2, PART, WHOLE_INSIDE };
    char a[NAME_BYTES], b[NAME_BYTES];
    const int a_length = fold(typed, a), b_length = fold(name, b);
    const int distance = edit_distance(a, a_length, b, b_length);
    if (distance <= 1)
        return distance;
    if (a_length > 0 && strncmp(a, b, (size_t)a_length) == 0)
        return START;
    if (a_length >= LEAST_PART && strstr(b, a))
        return PART;
    if (b_length >= LEAST_PART && strstr(a, b))
        return WHOLE_INSIDE + distance;
    return distance <= MIN(MAX_TYPING_ERRORS, MAX(a_length, b_length) / 2)
               ? WHOLE_INSIDE + NAME_BYTES + distance
               : INT_MAX;
}

bool name_matches(const char *typed, const char *name)
{
    for (;; typed++, name++) {
        while (is_separator(*typed))
            typed++;
        while (is_separator(*name))
            name++;
        if (!*typed || tolower((unsigned char)*typed) != tolower((unsigned char)*name))
            return *typed == *name;
    }
}

int name_index(const char *typed, name_list *names)
{
    for (int i = 0; names(i); i++)
        if (name_matches(typed, names(i)))
            return i;
    return -1;
}

bool name_find(const char *kind, const char *typed, name_list *names, int *index, status *status)
{
    *index = name_index(typed, names);
    if (*index >= 0)
        return true;

    int count = 0, nearest[MAX_SUGGESTIONS], suggestions = 0, least = INT_MAX;
    for (; names(count); count++) {
        const int distance = remoteness(typed, names(count));
        suggestions = distance < least ? 0 : suggestions;
        least = MIN(least, distance);
        if (distance == least && least < INT_MAX && suggestions < MAX_SUGGESTIONS)
            nearest[suggestions++] = count;
    }
    status_set(status, STATUS_BAD_INPUT, "unknown %s '%s'", kind, typed);
    for (int i = 0; i < suggestions; i++) {
        const bool is_last = i == suggestions - 1;
        text_append(status->message, sizeof status->message, "%s'%s'%s",
                    i == 0    ? "; did you mean "
                    : is_last ? " or "
                              : ", ",
                    names(nearest[i]), is_last ? "?" : "");
    }
    if (suggestions ? count > 1 && count <= MAX_TO_LIST : count <= MAX_TO_LIST_ALONE)
        for (int i = 0; i < count; i++)
            text_append(status->message, sizeof status->message, "%s%s%s",
                        i ? ", " : " (one of: ", names(i), i == count - 1 ? ")" : "");
    return false;
}

static bool has_spelling(const alias *alias, const char *typed)
{
    for (const char *next = alias->spellings; *next; next += strspn(next, " ")) {
        char spelling[NAME_BYTES];
        const int length = (int)strcspn(next, " ");
        snprintf(spelling, sizeof spelling, "%.*s", length, next);
        if (name_matches(typed, spelling))
            return true;
        next += length;
    }
    return false;
}

const alias *alias_find(const char *typed, const alias *aliases)
{
    for (; aliases && aliases->spellings; aliases++)
        if (has_spelling(aliases, typed))
            return aliases;
    return NULL;
}

bool alias_resolve(const char **typed, const alias *aliases, status *status)
{
    const alias *alias = alias_find(*typed, aliases);
    if (alias && !alias->name)
        return reject(status, "'%s' %s", *typed, alias->advice);
    *typed = alias ? alias->name : *typed;
    return true;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

char *text_after_mark(char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
}

/* The length of the character that `text` starts with, or 0 if that is not UTF-8. */
static int decode(const char *text, wchar_t *code)
{
    const wchar_t last_code_point = 0x10ffff;
    *code = (unsigned char)*text;
    if (isascii(*code))
        return 1;
    char *in = (char *)text, *out = (char *)code;
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        return 0;
    iconv(decoder, &in, &(size_t){strnlen(text, MB_LEN_MAX)}, &out, &(size_t){sizeof *code});
    iconv_close(decoder);
    return *code <= last_code_point ? (int)(in - text) : 0;
}

int text_line_not_utf8(const char *text)
{
    wchar_t code;
    for (int line = 1, bytes; *text; text += bytes, line += code == '\n')
        if (!(bytes = decode(text, &code)))
            return line;
    return 0;
}

void text_make_printable(char *text)
{
    for (int bytes; *text; text += MAX(bytes, 1)) {
        wchar_t code;
        bytes = decode(text, &code);
        if (!bytes || (code < ' ' && code != '\n') || (code > '~' && code < 0xa0))
            memset(text, code == '\t' && bytes ? ' ' : '?', (size_t)MAX(bytes, 1));
    }
}

int text_width(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += !text_is_continuation(*text);
    return width;
}

/* Overwrites the three bytes before `end` with dots, and the rest of any character that they split.
 */
static void mark_omission(char *text, size_t end)
{
    size_t first = end - MIN(end, strlen("..."));
    while (first > 0 && text_is_continuation(text[first]))
        first--;
    while (text_is_continuation(text[end]))
        end++;
    memset(text + first, '.', end - first);
}

void text_vformat(char *text, size_t size, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *whole = NULL;
    const int bytes = vsnprintf(text, size, format, arguments);
    if (bytes >= (int)size && vasprintf(&whole, format, again) == bytes) {
        const size_t start_bytes = size / 2, end_bytes = size - 1 - start_bytes;
        memcpy(text + start_bytes, whole + bytes - end_bytes, end_bytes);
        mark_omission(text, start_bytes);
        free(whole);
    }
    va_end(again);
}

void text_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, size, format, arguments);
    va_end(arguments);
}

void text_append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(text + used, size - used, format, arguments) >= (int)(size - used))
        mark_omission(text, size - 1);
    va_end(arguments);
}
