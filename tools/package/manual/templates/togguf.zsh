#compdef togguf

local -a subcommands specs
subcommands=(
@ZSH_COMMANDS@
)
if (( CURRENT == 2 )); then
  _arguments '(- :)--help' '(- :)--version' ':command:{_describe command subcommands}'
  return
fi

case $words[2] in
@ZSH_OPTIONS@
esac
shift words
(( CURRENT-- ))
_arguments -s -S $specs '*:file:_files'
