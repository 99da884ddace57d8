#include "support/diagnostic.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define IGNORE_LEAKS __lsan_disable
#define REPORT_LEAKS __lsan_enable
#else
#define IGNORE_LEAKS() ((void)0)
#define REPORT_LEAKS() ((void)0)
#endif

/* Messages are built without allocating, since one of them reports that memory ran out. */
enum { MESSAGE_BYTES = 1 << 14, EXCERPT_BEFORE_CARET = 80, EXCERPT_WIDTH = 120 };

typedef struct {
    char text[MESSAGE_BYTES];
    size_t length;
} Message;

static Arena kept_origins;
static jmp_buf *catcher;
static Message rejection;

static const char *copy_into(Arena *arena, const char *string)
{
    return string ? arena_copy(arena, string, strlen(string) + 1, 1) : NULL;
}

const Origin *origin_copy(Arena *arena, Origin origin)
{
    origin.file = copy_into(arena, origin.file);
    origin.node = copy_into(arena, origin.node);
    origin.op = copy_into(arena, origin.op);
    origin.source_line = NULL;
    return arena_copy(arena, &origin, 1, sizeof origin);
}

const Origin *origin_keep(Origin origin)
{
    return origin_copy(&kept_origins, origin);
}

PRINTF_LIKE(2, 0) static void add_v(Message *m, const char *format, va_list args)
{
    (void)vsnprintf(m->text + m->length, sizeof m->text - m->length, format, args);
    m->length += strlen(m->text + m->length);
}

PRINTF_LIKE(2, 3) static void add(Message *m, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_v(m, format, args);
    va_end(args);
}

static void add_caret(Message *m, const char *line, int column)
{
    int skipped = column > EXCERPT_BEFORE_CARET ? column - EXCERPT_BEFORE_CARET : 0;

    for (int i = 0; i < skipped && *line; i++)
        line++;
    add(m, "\n    ");
    for (int i = 0; i < EXCERPT_WIDTH && !strchr("\r\n", line[i]); i++)
        add(m, "%c", line[i] == '\t' ? ' ' : line[i]);
    add(m, "\n    %*s", column - skipped, "^");
}

PRINTF_LIKE(4, 0)
static void compose(Message *m, const Origin *at, const char *kind, const char *format,
                    va_list args)
{
    m->length = 0;
    add(m, "%s", at && at->file ? at->file : "nnc");
    if (at && at->line)
        add(m, ":%d:%d", at->line, at->column ? at->column : 1);
    add(m, ": %s: ", kind);
    if (at && at->node)
        add(m, "node '%s' (%s): ", at->node, at->op ? at->op : "?");
    add_v(m, format, args);
    if (at && at->source_line && at->column)
        add_caret(m, at->source_line, at->column);

    /* A name from a model must not steer the terminal. */
    for (char *c = m->text; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\n')
            *c = '?';
}

void reject(const Origin *origin, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(&rejection, origin, "error", format, args);
    va_end(args);
    if (catcher)
        longjmp(*catcher, 1);
    (void)fprintf(stderr, "%s\n", rejection.text);
    exit(1);
}

PRINTF_LIKE(3, 0)
static void tell(const Origin *origin, const char *kind, const char *format, va_list args)
{
    Message message;

    compose(&message, origin, kind, format, args);
    (void)fprintf(stderr, "%s\n", message.text);
}

void warn(const Origin *origin, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tell(origin, "warning", format, args);
    va_end(args);
}

void note(const Origin *origin, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tell(origin, "note", format, args);
    va_end(args);
}

const char *catch_rejection(void (*action)(void *), void *argument)
{
    jmp_buf here, *outer = catcher;
    const char *volatile message = rejection.text;

    IGNORE_LEAKS();
    catcher = &here;
    if (!setjmp(here)) {
        action(argument);
        message = NULL;
    }
    catcher = outer;
    REPORT_LEAKS();
    return message;
}
