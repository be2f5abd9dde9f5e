#include "gnuplot.h"

#include "drawing.h"

#include <ctype.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Even digits are escaped, since gnuplot would take one into the escape before it. */
void gnuplot_put_text(FILE *script, const char *text)
{
    fputc('"', script);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        fprintf(script, isalpha(*at) ? "%c" : "\\%03o", iscntrl(*at) ? ' ' : *at);
        /* gnuplot lets these pairs through to the SVG as they are, so a word joiner parts them. */
        if ((at[0] == '&' && at[1] == '#') || (at[0] == ']' && at[1] == '>'))
            fputs("\u2060", script);
    }
    fputc('"', script);
}

static void write_script(FILE *script, const figures *figures)
{
    const double pixels_per_inch = 120; /* which makes a figure as wide as a page's text */
    fputs("set encoding utf8\n", script);
    for (const figure *figure = figures->items; figure < figures->items + figures->count;
         figure++) {
        const int height = drawing_height(figure);
        fprintf(script,
                "reset\nset terminal svg size %d,%d dynamic noenhanced font 'Arial,%d' background "
                "'white'\n"
                "set output '%s.svg'\ndot = 1.0\nlift = 0.35\n",
                DRAWING_WIDTH, height, DRAWING_FONT, figure->file);
        drawing_write(figure, script);
        fprintf(script,
                "reset\nset terminal pdfcairo size %g,%g noenhanced font 'Arial,%d' fontscale 0.45 "
                "background 'white'\n"
                "set output '%s.pdf'\ndot = 0.9\nlift = 0\n",
                DRAWING_WIDTH / pixels_per_inch, height / pixels_per_inch, DRAWING_FONT,
                figure->file);
        drawing_write(figure, script);
    }
    fputs("unset output\n", script);
}

/* It runs in the folder, so that no path of the user's is in the script. */
static bool run(FILE *script, const char *folder, status *status)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_adddup2(&actions, fileno(script), STDIN_FILENO);
    setenv("LC_ALL", "C.UTF-8", true); /* or it complains that it has no degree sign */
    pid_t child;
    int how = 0;
    const int error =
        posix_spawnp(&child, "gnuplot", &actions, NULL,
                     (char *[]){"gnuplot", "--default-settings", "/dev/stdin", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return decline(status, "cannot run gnuplot: %s; install gnuplot-nox", strerror(error));
    return (waitpid(child, &how, 0) == child && how == 0) ||
           fail(status, "gnuplot could not draw the figures in %s", folder);
}

bool gnuplot_draw(const figures *figures, const char *folder, status *status)
{
    char inside[4200];
    snprintf(inside, sizeof inside, "%s/.", folder);
    if ((mkdir(folder, 0777) != 0 && errno != EEXIST) || access(inside, W_OK) != 0)
        return reject(status, "%s: %s", folder, strerror(errno));
    FILE *script = tmpfile();
    if (script)
        write_script(script, figures);
    const bool drawn = ((script && !ferror(script) && fseek(script, 0, SEEK_SET) == 0) ||
                        fail(status, "cannot write gnuplot's script: %s", strerror(errno))) &&
                       run(script, folder, status);
    if (script)
        fclose(script);
    return drawn;
}
