// Shell completion. Each shell's script passes the words so far to `baton completion --`, which prints those
// that may follow, and offers files if there are none. So the scripts know no command and no key.
#include "base/log.h"
#include "orchestrator/cli/commands.h"
#include "orchestrator/cli/usage.h"
#include "orchestrator/spec/settings.h"

#include <string.h>

static const char *const scripts[][2] = {
    {"bash", "_baton() {\n"
             "    local line=${COMP_LINE:0:COMP_POINT} words\n"
             "    read -ra words <<<\"$line\"\n"
             "    [[ $line != *' ' ]] || words+=('')\n"
             "    mapfile -t COMPREPLY < <(\"$1\" completion -- \"${words[@]:1}\" 2>/dev/null)\n"
             "    if [[ ${words[-1]} == *=* ]]; then\n"
             "        COMPREPLY=(\"${COMPREPLY[@]#*=}\")\n"
             "    elif [[ ${COMPREPLY[0]:-} == *= ]]; then\n"
             "        compopt -o nospace 2>/dev/null\n"
             "    fi\n"
             "}\n"
             "complete -o default -F _baton baton\n"},
    {"zsh",
     "#compdef baton\n"
     "_baton() {\n"
     "    local -a found=(${(f)\"$($words[1] completion -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
     "    (($#found)) || { compset -P '*='; _files; return }\n"
     "    compadd -S '' -- ${(M)found:#*=}\n"
     "    compadd -- ${found:#*=}\n"
     "}\n"
     "if [[ $funcstack[1] == _baton ]]; then _baton \"$@\"; else compdef _baton baton; fi\n"},
    {"fish", "function __baton_words\n"
             "    set -l words (commandline -opc)\n"
             "    set -l last (commandline -ct)\n"
             "    $words[1] completion -- $words[2..] \"$last\" 2>/dev/null | string match -r '.+'\n"
             "end\n"
             "complete -c baton -n '__baton_words >/dev/null' -f -a '(__baton_words)'\n"},
};

static void offer(const char *typed, const char *word, size_t length) {
    if (strlen(typed) <= length && strncmp(typed, word, strlen(typed)) == 0)
        printf("%.*s\n", (int)length, word);
}

// The words of "a|b|c", which a space or a bracket ends. Capitals stand for any value, and are not offered.
static void offer_alternatives(const char *typed, const char *text) {
    for (bool goes_on = *text >= 'a' && *text <= 'z'; goes_on; text++) {
        size_t length = strcspn(text, "| ]");
        offer(typed, text, length);
        text += length;
        goes_on = *text == '|';
    }
}

static void offer_value(const char *typed, const char *key, const char *value) {
    char *word = string_format("%s=%s", key, value);
    offer(typed, word, strlen(word));
    free(word);
}

static void offer_setting(const char *typed, const Setting *setting) {
    if (!strchr(typed, '=')) {
        offer_value(typed, setting->key, "");
        return;
    }
    for (const char *const *choice = setting->choices; choice && *choice; choice++)
        offer_value(typed, setting->key, *choice);
    if (setting->type == SETTING_FLAG || setting->type == SETTING_SWITCH) {
        offer_value(typed, setting->key, "true");
        offer_value(typed, setting->key, "false");
    }
    if (setting->word || setting->type == SETTING_SWITCH)
        offer_value(typed, setting->key, setting->word ? setting->word : "auto");
}

// What follows an option in a command's synopsis, if it takes a value.
static const char *value_of(const char *synopsis, const char *option) {
    const char *found = strncmp(option, "--", 2) == 0 ? strstr(synopsis, option) : NULL;
    return found && found[strlen(option)] == ' ' ? found + strlen(option) + 1 : NULL;
}

// `words` begins with the command's name, and ends with the word that is being typed.
static void offer_arguments(const CommandRow *command, char **words, int count) {
    const char *typed = words[count - 1], *synopsis = command->arguments;
    const char *value = value_of(synopsis, words[count - 2]);
    if (value)
        offer_alternatives(typed, value);
    else if (*typed == '-')
        for (const char *option = synopsis; (option = strstr(option, "--")); option += 2)
            offer(typed, option, strcspn(option, " ]"));
    else if (count == 2)
        offer_alternatives(typed, synopsis);
    else if (count - 2 >= command->least_arguments && strstr(synopsis, "key=value"))
        for (size_t i = 0; i < job_settings.count; i++)
            offer_setting(typed, &job_settings.rows[i]);
}

static void offer_next(char **words, int count) {
    const CommandRow *named = count > 1 ? usage_find(words[0]) : NULL;
    if (named)
        offer_arguments(named, words, count);
    else if (count == 1 || (count == 2 && strcmp(words[0], "help") == 0))
        for (const CommandRow *command = command_table; command->name; command++)
            offer(words[count - 1], command->name, strlen(command->name));
}

int command_completion(int argc, char **argv) {
    if (strcmp(argv[2], "--") == 0) {
        offer_next(argv + 3, argc - 3);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < LENGTH(scripts); i++) {
        if (strcmp(argv[2], scripts[i][0]) == 0) {
            fputs(scripts[i][1], stdout);
            return EXIT_DONE;
        }
    }
    log_info("baton: there is no completion for \"%s\": choose bash, zsh or fish", argv[2]);
    return EXIT_BAD_INPUT;
}
