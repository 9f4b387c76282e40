# bash completion for togguf. Where a function offers nothing, bash completes file names.

_togguf_offer() {
    local choice
    for choice; do
        [[ $choice != "$word"* ]] || COMPREPLY+=("$choice")
    done
    compopt +o default 2>/dev/null
}

# Completes the last of several values joined by commas.
_togguf_offer_list() {
    local earlier=${word%"${word##*,}"}
    _togguf_offer "${@/#/$earlier}"
}

_togguf_option_or_operand() {
    case ${COMP_WORDS[COMP_CWORD > 1 ? 1 : 0]} in
@BASH_OPTIONS@
    esac
}

_togguf() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    # bash splits --type=q8_0 into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    COMPREPLY=()
    case $previous in
@BASH_VALUES@
    *) _togguf_option_or_operand ;;
    esac
    return 0
}

complete -o default -F _togguf togguf
