# fish completion for togguf

# Completes the last of several values joined by commas.
function __togguf_list
    set -l earlier (commandline -ct | string replace -r -- '^(--[^=]*=|-.)?(.*,)?.*' '$2')
    printf '%s\n' "$earlier"$argv
end

@FISH_COMMANDS@

@FISH_OPTIONS@
