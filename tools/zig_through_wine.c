// Stands in for zig.exe, which needs file locks and paths that Wine lacks. It runs the zig of Linux, for Windows.
// ZIG is the path of that, and DRIVES the folder in which Wine keeps its drives.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

// A word in UTF-8. A path in it becomes that of Linux.
static char *for_linux(const wchar_t *word) {
    char text[8192], *result = malloc(sizeof text + sizeof DRIVES);
    WideCharToMultiByte(CP_UTF8, 0, word, -1, text, sizeof text, NULL, NULL);
    for (char *slash = text; (slash = strchr(slash, '\\'));) *slash = '/';
    char *colon = strstr(text, ":/");
    if (!colon) return strcpy(result, text);
    sprintf(result, "%.*s%s/%c%s", (int)(colon - 1 - text), text, DRIVES, tolower(colon[-1]), colon);
    return result;
}

int wmain(int count, wchar_t **words) {
    // A program of Linux cannot write to Wine's pipes.
    wchar_t folder[MAX_PATH], log[MAX_PATH];
    GetTempPathW(MAX_PATH, folder);
    GetTempFileNameW(folder, L"zig", 0, log);
    char **command = calloc(count + 5, sizeof *command);
    command[0] = "/bin/sh";
    command[1] = "-c";
    command[2] = "exec \"$@\" -target x86_64-windows-gnu >\"$0\" 2>&1";
    command[3] = for_linux(log);
    command[4] = ZIG;
    for (int k = 1; k < count; k++) command[k + 4] = for_linux(words[k]);
    int (*spawn)(char **, int) = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    int status = spawn(command, TRUE);
    FILE *printed = _wfopen(log, L"r");
    for (int letter; (letter = getc(printed)) != EOF;) putc(letter, status ? stderr : stdout);
    fclose(printed);
    DeleteFileW(log);
    return status;
}
